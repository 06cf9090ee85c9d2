"""`skyjo advise`."""

import dataclasses
from json import dumps
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

import skyjo_agents
from skyjo_agents.cli.descriptions import described_by
from skyjo_agents.cli.options import Json, RulesFlags
from skyjo_agents.support.terminal import printable, prints_aside


@described_by(skyjo_agents.advise)
def advise(
    position: Path,
    *,
    judge: str | None = None,
    json: Json = False,
    rules: RulesFlags = None,
) -> None:
    """Rank the moves of a position.

    Flags:
        position: A TOML file that lists the players in turn order, starting with the player to move.
    """
    with prints_aside():
        advice = skyjo_agents.advise(position, judge=judge, **(rules or {}))
    moves = advice.moves
    if json:
        listed = [dataclasses.asdict(move) for move in moves]
        print(dumps({"moves": listed, "decided": advice.decided, "credit": advice.credit}, indent=2))
        return
    table = Table(
        "Move, best first",
        Column("Wins", justify="right"),
        Column("Lead", justify="right"),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for move in moves:
        style = "bold" if move is moves[0] else None
        table.add_row(move.words, f"{move.win_probability:.1%}", f"{move.margin:+z.1f}", style=style)
    Console().print(table)
    print(f"\n{printable(advice.credit)}")
    if advice.decided:
        print("The match is all but decided, so the moves are ranked by points.")
