"""`skyjo review`."""

from json import dumps
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

import skyjo_agents
from skyjo_agents.analysis import Decision, Review
from skyjo_agents.analysis.files import MAX_MOVES
from skyjo_agents.analysis.outcome import played_totals, player_names
from skyjo_agents.cli.descriptions import described_by
from skyjo_agents.cli.options import Json
from skyjo_agents.support.terminal import printable, prints_aside
from skyjo_env import Game, checks


@described_by(skyjo_agents.advise)
def review(
    game: Path, *, top: int | None = None, player: int | None = None, judge: str | None = None, json: Json = False
) -> None:
    """Find the costliest moves of a recorded match, and split its result into luck and skill.

    Flags:
        game: A file with a JSON record, from the browser table or `Game.to_json`, or with one line of a tournament's
            matches.jsonl.
        top: How many moves to list. Default: the worst five, and every large mistake.
        player: List only this player's moves. Players are numbered from 1, as in the printed table.
    """
    if top is not None:
        checks.integer("--top", top, 1, MAX_MOVES)
    with prints_aside():
        result = skyjo_agents.review(game, judge=judge)
    seat = None if player is None else checks.integer("--player", player, 1, len(result.splits)) - 1
    costliest = result.costliest(top, seat)
    if json:
        print(dumps(_as_json(result, costliest), indent=2))
        return
    console = Console(highlight=False)
    console.print(Text(printable(_headline(result.game))), "", _splits_table(result), "", sep="\n")
    console.print(_moves_table(costliest) if costliest else "No move gave up any chance of winning.")
    print(f"\n{printable(result.credit)}")
    if any(move.ranked_by_points for move in costliest):
        console.print("A move that shows points is ranked by them, with 3 points counting as 2%.")


def _headline(game: Game) -> str:
    if not game.over:
        return "The match was ended early, so each result is a chance of winning."
    names = player_names(game)
    forfeit = "" if game.forfeiter is None else f"{names[game.forfeiter]} forfeited. "
    winners = " and ".join(names[seat] for seat in game.winners)
    return f"{forfeit}{winners} {'won' if len(game.winners) == 1 else 'shared the win'}."


def _splits_table(result: Review) -> Table:
    headings = "Total", "Start", "+ Skill", "+ Luck", "= Result", "Own mistakes"
    figures = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    table = Table(Column("Player", overflow="fold"), *figures, box=box.SIMPLE_HEAD, show_edge=False)
    names = player_names(result.game)
    for seat, (total, split) in enumerate(zip(played_totals(result.game), result.splits, strict=True)):
        player = Text(f"{seat + 1} {printable(names[seat]) if result.game.names else ''}")
        parts = f"{split.start:.1%}", f"{split.skill:+z.1%}", f"{split.luck:+z.1%}", f"{split.result:.1%}"
        table.add_row(player, str(total), *parts, f"{-split.mistakes:z.1%}")
    return table


def _moves_table(costliest: list[Decision]) -> Table:
    numbers = (Column(heading, justify="right") for heading in ("Cost", "Player", "Round"))
    table = Table(*numbers, "The costliest moves", box=box.SIMPLE_HEAD, show_edge=False)
    for move in costliest:
        place = str(move.player + 1), str(move.view.round + 1)
        cost = f"{move.cost:.1%}" + (f"\n{move.points:.1f} points" if move.ranked_by_points else "")
        table.add_row(cost, *place, f"played: {move.words}\n[bold]better: {move.best_words}")
    return table


def _as_json(result: Review, costliest: list[Decision]) -> dict[str, Any]:
    seats = zip(player_names(result.game), result.game.totals, result.splits, strict=True)
    players = [
        {"seat": seat, "name": name, "total": total, **vars(split), "skill": split.skill, "luck": split.luck}
        for seat, (name, total, split) in enumerate(seats)
    ]
    names = "number", "cost", "points", "decided", "action", "words", "best_action", "best_words"
    moves = [
        {"seat": move.player, "round": move.view.round, **{name: getattr(move, name) for name in names}}
        for move in costliest
    ]
    ending = {"over": result.game.over, "forfeiter": result.game.forfeiter}
    return ending | {"players": players, "costliest": moves, "credit": result.credit}
