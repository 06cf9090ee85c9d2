"""Takes each flag's `--help` text from the docstring of the Python function behind the command.

An entry under `Args:` gives its first paragraph. What concerns only Python callers belongs in a second paragraph.
"""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Command = TypeVar("Command", bound=Callable[..., None])

# Not docstring_parser, which drops the blank line after a first paragraph of one line.
_SECTION = re.compile(r"^(?:Args|Flags):\n((?: .*\n|\n)*)", re.MULTILINE)
_FIRST_PARAGRAPH = re.compile(r"^ {4}\**(\w+): (.+(?:\n {8}.+)*)", re.MULTILINE)


def argument_help(function: object) -> dict[str, str]:
    """Return the first paragraph of each entry under `Args:` or `Flags:` in the function's docstring, by name."""
    section = "".join(_SECTION.findall(f"{inspect.getdoc(function)}\n"))
    return {name: " ".join(text.split()) for name, text in _FIRST_PARAGRAPH.findall(section)}


def described_by(*functions: Callable[..., object]) -> Callable[[Command], Command]:
    """Return a decorator that adds the functions' descriptions of their arguments to a command's docstring.

    The command's own docstring lists, under `Flags:`, only the flags that no function has, or that take something else
    on the command line. Those entries win, and then those of the earlier function.
    """

    def describe(command: Command) -> Command:
        helps: dict[str, str] = {}
        for source in command, *functions:
            helps = argument_help(source) | helps
        parameters = inspect.signature(command).parameters
        flags = [name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY]
        entries = [f"    {name}: {_with_flags(text, flags)}" for name, text in helps.items() if name in parameters]
        summary = (inspect.getdoc(command) or "").partition("\n")[0]
        command.__doc__ = "\n".join([summary, "", "Args:", *entries])
        return command

    return describe


def _with_flags(text: str, flags: list[str]) -> str:
    """Return the text with each keyword in backticks written as its flag: `num_seeds` becomes `--num-seeds`."""
    return re.sub(
        r"`(\w+)`", lambda found: f"`--{found[1].replace('_', '-')}`" if found[1] in flags else found[0], text
    )
