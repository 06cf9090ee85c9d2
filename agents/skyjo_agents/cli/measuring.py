"""What the commands that play matches share: their flags, their output, and their handling of an agent's failure."""

import dataclasses
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.arena import AgentFailure, Processes
from skyjo_agents.cli.descriptions import argument_help
from skyjo_agents.cli.options import Json, RulesFlags
from skyjo_agents.loading import is_chat
from skyjo_agents.support.files import write_atomically
from skyjo_agents.support.terminal import prints_aside
from skyjo_agents.text_agent import TIMEOUT_VARIABLE, checked_timeout
from skyjo_env import Rules

T = TypeVar("T")

_HELP = argument_help(skyjo_agents.evaluate)
_LUCK_NETWORK = "A value agent to measure luck with. Default: perfect if the rules can be solved, or else champion."
_PROCESSES = "Play in this many worker processes. Use it only if your agent keeps no state between matches."
_TIMEOUT = "How many seconds to wait for each reply of a chat:MODEL. Default: 600."

AgentName = Annotated[str, Parameter(help=_HELP.get("agent"))]
Concurrency = Annotated[int, Parameter(help=_HELP.get("concurrency"))]
Resume = Annotated[bool, Parameter(negative=(), help=_HELP.get("resume"))]
ShowHabits = Annotated[bool, Parameter(negative=(), help=_HELP.get("habits"))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CoreFlags:
    """The flags of every command that plays matches."""

    workers: Annotated[int | None, Parameter(help=_HELP.get("workers"))] = None
    processes: Annotated[int | None, Parameter(help=_PROCESSES)] = None
    timeout: Annotated[float | None, Parameter(help=_TIMEOUT)] = None
    json: Json = False

    def keywords(self) -> dict[str, Any]:
        """Return the flags as keyword arguments of the command's Python function."""
        if self.processes is not None and self.workers is not None:
            raise ValueError("give --workers or --processes, not both")
        return {"workers": self.workers if self.processes is None else Processes(self.processes)}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PlainFlags(CoreFlags):
    """The flags of a command that plays seeded matches: `--workers`, `--processes`, `--timeout`, `--json`, `--seed`."""

    seed: Annotated[int, Parameter(help=_HELP.get("seed"))] = 0

    def keywords(self) -> dict[str, Any]:
        """Return the keyword arguments `workers` and `seed` for the Python function that the command calls."""
        return super().keywords() | {"seed": self.seed}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Flags(PlainFlags):
    """The flags of a command that plays seeded matches, plus the flags that set the game's rules."""

    rules: RulesFlags = None

    def keywords(self) -> dict[str, Any]:
        """Return the keyword arguments `workers`, `seed` and `rules` for the Python function that the command calls.

        `rules` is one `Rules`, built from `--rules` and the flags for single rules, such as `--target-score`.
        """
        fields = dict(self.rules or {})
        named = fields.pop("rules", None)
        return super().keywords() | {"rules": Rules.from_keywords(fields, whole=named)}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LuckFlags(Flags):
    """The flags of a command that plays seeded matches under chosen rules, plus `--luck` and `--luck-network`.

    Those two say whether the luck of the cards is subtracted from the results, and which value agent measures it.
    """

    luck: Annotated[bool | None, Parameter(help=_HELP.get("luck"))] = None
    luck_network: Annotated[str | None, Parameter(help=_LUCK_NETWORK)] = None

    def keywords(self) -> dict[str, Any]:
        """Return the keyword arguments `workers`, `seed`, `rules` and `luck` for the function that the command calls.

        `luck` is the agent named by `--luck-network`, or else True for `--luck`, False for `--no-luck`, or None.
        """
        if self.luck is False and self.luck_network:
            raise ValueError("give --no-luck or --luck-network, not both")
        return super().keywords() | {"luck": self.luck_network or self.luck}


def measure(run: Callable[..., T], show: Callable[[T], None], flags: CoreFlags, agents: Iterable[str | None]) -> None:
    """Call `run` with the flags as keywords, and print its result: by `show`, or as JSON.

    If an agent fails, print the result so far, and save the match in which it failed. `agents` are the names of all the
    command's agents, by which `--timeout` is checked.
    """
    output = _print_json if flags.json else show
    try:
        with prints_aside(), _chat_timeout(flags.timeout, agents):
            result = run(**flags.keywords())
    except AgentFailure as failure:
        if failure.finished:
            output(failure.finished)
        raise ValueError(f"{failure}\n{_save_record(failure.record)}") from failure
    output(result)


@contextmanager
def _chat_timeout(seconds: float | None, agents: Iterable[str | None]) -> Iterator[None]:
    """Set the timeout of `chat:` agents as an environment variable, so that worker processes get it too."""
    if seconds is None:
        yield
        return
    if not any(name and is_chat(name) for name in agents):
        raise ValueError("--timeout is for a chat:MODEL, and none is named. In Python, use chat(..., timeout=...)")
    before = os.environ.get(TIMEOUT_VARIABLE)
    os.environ[TIMEOUT_VARIABLE] = str(checked_timeout(seconds, "--timeout"))
    try:
        yield
    finally:
        if before is None:
            del os.environ[TIMEOUT_VARIABLE]
        else:
            os.environ[TIMEOUT_VARIABLE] = before


def _save_record(record: str) -> str:
    """Save a failed match's record in the current folder, and return a sentence that says where it is."""
    path = Path(f"failed-match-{zlib.crc32(record.encode()):08x}.json")
    try:
        write_atomically(path, record.encode())
    except OSError:
        return f"Game.from_json reads this record of the match up to that move: {record}"
    return f"The match up to that move is in {path}, which Game.from_json reads."


def _print_json(result: Any) -> None:
    fields = list(map(dataclasses.asdict, result)) if isinstance(result, tuple) else dataclasses.asdict(result)
    measured = json.loads(json.dumps(fields, default=str), parse_constant=lambda _: None)  # JSON has no NaN
    print(json.dumps(measured, indent=2))
