"""`skyjo review`."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

import skyjo_agents
from skyjo_agents.analysis import Decision, Review
from skyjo_agents.analysis.reviewing import MAX_MOVES
from skyjo_agents.cli.options import Json
from skyjo_env import checks


def review(game: Path, *, top: int = 5, player: int | None = None, judge: str = "champion", json: Json = False) -> None:
    """Find the costliest moves of a recorded match, and split its result into luck and skill.

    Parameters
    ----------
    game
        A JSON record, from the table in the browser or from Game.to_json.
    top
        How many moves to list.
    player
        List only this player's moves. Players count from 1, and at the table you are player 1.
    judge
        Who values the moves: the champion, or a run or checkpoint of --algo td.
    """
    checks.integer("--top", top, 1, MAX_MOVES)
    result = skyjo_agents.review(game, judge=judge)
    seat = None if player is None else checks.integer("--player", player, 1, len(result.splits)) - 1
    costliest = result.costliest(top, seat)
    if json:
        print(dumps(_as_json(result, costliest), indent=2))
        return
    console = Console(highlight=False)
    console.print(_headline(result), "", _splits_table(result), "", sep="\n")
    console.print(_moves_table(costliest) if costliest else "No move gave up any chance of winning.")


def _headline(result: Review) -> str:
    winners = " and ".join(str(seat + 1) for seat in result.game.winners)
    if not winners:
        return "The record stops before the match ends, so each result is a chance of winning."
    return f"Player {winners} won." if len(result.game.winners) == 1 else f"Players {winners} shared the win."


def _splits_table(result: Review) -> Table:
    headings = "Player", "Total", "Start", "+ Skill", "+ Luck", "= Result", "Own mistakes"
    table = Table(*(Column(heading, justify="right") for heading in headings), box=box.SIMPLE_HEAD, show_edge=False)
    for seat, (total, split) in enumerate(zip(result.game.totals, result.splits, strict=True)):
        parts = f"{split.start:.1%}", f"{split.skill:+z.1%}", f"{split.luck:+z.1%}", f"{split.result:.1%}"
        table.add_row(str(seat + 1), str(total), *parts, f"{-split.mistakes:z.1%}")
    return table


def _moves_table(costliest: list[Decision]) -> Table:
    numbers = (Column(heading, justify="right") for heading in ("Cost", "Player", "Round"))
    table = Table(*numbers, "The costliest moves", box=box.SIMPLE_HEAD, show_edge=False)
    for move in costliest:
        place = str(move.player + 1), str(move.view.round + 1)
        table.add_row(f"{move.cost:.1%}", *place, f"played: {move.words}\n[bold]better: {move.best_words}")
    return table


def _as_json(result: Review, costliest: list[Decision]) -> dict[str, Any]:
    players = [
        {"seat": seat, "total": total, **dataclasses.asdict(split), "skill": split.skill, "luck": split.luck}
        for seat, (total, split) in enumerate(zip(result.game.totals, result.splits, strict=True))
    ]
    names = "number", "cost", "action", "words", "best_action", "best_words"
    moves = [
        {"seat": move.player, "round": move.view.round, **{name: getattr(move, name) for name in names}}
        for move in costliest
    ]
    return {"over": result.game.over, "players": players, "costliest": moves}
