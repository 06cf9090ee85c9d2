"""What the commands that measure agents share: their flags, their output, and what they do when an agent fails."""

import dataclasses
import json
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from skyjo_agents.arena import AgentFailure, Habits
from skyjo_agents.arena.wording import habit_rows
from skyjo_agents.cli.options import STANDARD_RULES, Json, RulesFlags
from skyjo_agents.support.files import write_atomically
from skyjo_agents.support.terminal import printable, prints_aside

T = TypeVar("T")

AgentName = Annotated[str, Parameter(help="A bot, champion, a run's folder, a checkpoint, or my_module:my_agent.")]
Luck = Annotated[bool | None, Parameter(help="Take the luck out with a value network. Default: where it saves time.")]
LuckNetwork = Annotated[str | None, Parameter(help="A value checkpoint to measure luck with, instead of the champion.")]
ShowHabits = Annotated[bool, Parameter(negative=(), help="Also show how it plays: finishes, clears, time a move, ...")]

_GAP = 2  # between columns
_PIPE_WIDTH = 1000  # a file has no edge to fold names at


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PlainFlags:
    """Those of every such command."""

    seed: Annotated[int, Parameter(help="The same seed gives the same result.")] = 0
    workers: Annotated[int | None, Parameter(help="How many cores to use. Default: all.")] = None
    json: Json = False

    def keywords(self) -> dict[str, Any]:
        """For the command's Python function."""
        return {"seed": self.seed, "workers": self.workers}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Flags(PlainFlags):
    """Those of a command that is told the rules."""

    rules: RulesFlags = STANDARD_RULES

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"rules": self.rules}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LuckFlags(Flags):
    """Those of a command that can take the luck out."""

    luck: Luck = None
    luck_network: LuckNetwork = None

    def keywords(self) -> dict[str, Any]:
        if self.luck is False and self.luck_network:
            raise ValueError("give --no-luck or --luck-network, not both")
        return super().keywords() | {"luck": self.luck_network or self.luck}


def measure(run: Callable[..., T], show: Callable[[T], None], flags: PlainFlags) -> None:
    """Run with the flags, and print. If an agent fails, print what was finished, and save the match it failed in."""
    output = _print_json if flags.json else show
    try:
        with prints_aside():
            result = run(**flags.keywords())
    except AgentFailure as failure:
        if failure.finished:
            output(failure.finished)
        raise ValueError(f"{failure}\n{_save_record(failure.record)}") from failure
    output(result)


def _save_record(record: str) -> str:
    path = Path(f"failed-match-{zlib.crc32(record.encode()):08x}.json")
    try:
        write_atomically(path, record.encode())
    except OSError:
        return f"Game.from_json reads this record of the match up to that move: {record}"
    return f"The match up to that move is in {path}, which Game.from_json reads."


def _print_json(result: Any) -> None:
    print(json.dumps(_plain(result), indent=2, allow_nan=False, default=str))


def _plain(result: Any) -> Any:
    return list(map(_plain, result)) if isinstance(result, tuple) else dataclasses.asdict(result)


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Names in the first column, figures in the others. No cell is read as markup, and none is cut short."""
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, highlight=False)
    head, *body = [[Text(printable(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(head, *body, strict=True)]
    room, footnotes = max(console.width - sum(width + _GAP for width in widths[1:]), head[0].cell_len), []
    for number, row in enumerate(body, start=1):
        if row[0].cell_len > room:  # a checkpoint's path, say
            footnotes.append(f"[{number}] {row[0].plain}")
            row[0] = Text(f"[{number}]")
    columns = [Column(cell, justify="right" if index else "left", overflow="fold") for index, cell in enumerate(head)]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for row in body:
        table.add_row(*row)
    console.print("", table)
    for footnote in footnotes:
        print(footnote)


def print_habits(heading: str, habits: Mapping[str, Habits]) -> None:
    headers, rows = habit_rows(habits.values())
    print_table([heading, *headers], [[name, *row] for name, row in zip(habits, rows, strict=True)])
