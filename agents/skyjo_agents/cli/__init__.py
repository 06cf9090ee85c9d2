"""The `skyjo` command. Each subcommand is a function of the same name, whose module is imported only when it runs."""

import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter

from skyjo_agents.support.imports import import_object, missing_extra, users_frames
from skyjo_agents.support.process import interruptible
from skyjo_agents.support.terminal import keep_meaning_in_any_encoding, printable, results_apart

COMMANDS = {
    "train": ("train", "Train an agent, and save the run in a folder."),
    "evaluate": ("evaluate", "Measure an agent's win rate against opponents."),
    "report": ("report", "Summarise experiments over their seeds."),
    "benchmark": ("benchmark", "Score an agent or a trainer on fixed tasks, beside the reference results."),
    "compare": ("evaluate", "Play until it is clear which of two agents is better."),
    "tournament": ("tournament", "Play several agents against each other, and give them Elo ratings."),
    "replay": ("tournament", "Show a saved match of a tournament or an evaluation."),
    "exploit": ("exploit", "Train a best response to an agent, and measure how often it wins."),
    "collect": ("collect", "Write an agent's games as a Minari data set."),
    "export": ("export", "Write a model of yours as one ONNX file, which plays without torch."),
    "play": ("play", "Play or watch in the browser."),
    "advise": ("advise", "Rank the moves of a position."),
    "review": ("review", "Find the costliest moves of a recorded match."),
}
FAILED, MISUSED, INTERRUPTED = 1, 2, 130  # exit statuses


def build_app(tokens: Sequence[str] = ()) -> App:
    """Build the command line's parser. `tokens` are the typed arguments, on which the flags of `train` depend."""
    app = App(
        name="skyjo",
        help="Train, measure and play Skyjo agents.",
        version=lambda: version("skyjo-rl"),
        default_parameter=Parameter(negative_iterable=()),
        result_action="return_value",
        config=_accept_any_letter_case,
    )
    for position, (name, (module, summary)) in enumerate(COMMANDS.items()):
        command: Any = f"skyjo_agents.cli.{module}:{name}"
        if name == "train":  # its flags depend on the trainer
            command = import_object("skyjo_agents.cli.train:train_command")(tokens) if name in tokens[:1] else _nothing
        app.command(command, name=name, help=summary, sort_key=position)
    return app


def _accept_any_letter_case(_app: App, _commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Correct the letter case of each typed value that is one of its flag's choices."""
    from skyjo_env.checks import as_listed  # late: `skyjo --help` must not wait for numba

    for argument in arguments:
        choices = argument.get_choices() or ()
        argument.tokens[:] = [token.evolve(value=as_listed(token.value, choices)) for token in argument.tokens]


def _nothing() -> None:
    """Stand in for `train` in the list of commands, when another command runs."""


def main(arguments: Sequence[str] | None = None, *, command: str | None = None) -> None:
    """Run the command line. Bad input gives a one-line error on standard error, and only a bug gives a traceback.

    Args:
        arguments: The arguments after `skyjo`. Default: those of this process.
        command: A subcommand to put before the arguments.
    """
    tokens = [*([command] if command else []), *(sys.argv[1:] if arguments is None else arguments)]
    try:
        with interruptible(), results_apart(until_exit=arguments is None), warnings.catch_warnings():
            keep_meaning_in_any_encoding()
            warnings.showwarning = _show_warning
            build_app(tokens)(tokens, print_error=False, exit_on_error=False, verbose=False)
    except CycloptsError as error:
        _fail(" ".join(str(error).split()), MISUSED)
    except BrokenPipeError:  # the reader has closed the pipe, as `head` does
        sys.exit(FAILED)
    except OSError as error:
        _fail((f"{error.filename}: {error.strerror}" if error.filename else str(error)) + _users_lines(error))
    except ValueError as error:
        _fail(str(error) + _users_lines(error))
    except MemoryError:
        _fail("out of memory")
    except ImportError as error:
        if (advice := missing_extra(error)) is None and error.name != "numba":
            raise
        _fail(str(advice or error))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"skyjo: warning: {printable(str(message))}", file=sys.stderr)


def _fail(message: str, status: int = FAILED) -> NoReturn:
    text = "\n".join(map(printable, message.split("\n")))  # messages may quote control characters from files
    print(f"skyjo: error: {text}", file=sys.stderr)
    sys.exit(status)


def _users_lines(error: BaseException) -> str:
    """Return the part of the traceback that lies in the user's own code, or "" if there is none."""
    return "".join(["\n", *traceback.format_list(users_frames(error))]).rstrip()
