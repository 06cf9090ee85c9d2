"""Frames, which are the JSON from which the page draws the table.

A frame is made only from views and public events, so it cannot leak a hidden card.
"""

import math
from collections.abc import Sequence
from typing import Any

from skyjo_agents.analysis.outcome import played_rounds
from skyjo_agents.web.events import Event, gone
from skyjo_env import EMPTY, HIDDEN, Game, Phase, Round, Rules, View
from skyjo_env.engine.rules import turns_left

Json = dict[str, Any]
SYMBOLS = {HIDDEN: "?", EMPTY: None}


def frame(view: View, last: Event | None) -> Json:
    """Return the JSON from which the page draws a view's cards and scores, with the move `last` to animate."""
    return {
        "round": view.round + 1,
        "phase": view.phase.value,
        "to_move": view.to_move,
        "finisher": view.finisher,
        "turns_left": _movers_turns_left(view),
        "grids": shown_grids(view.grids, view.rules),
        "totals": view.totals,
        "pile": None if view.rules.with_replacement else view.pile_size,
        "discard": view.discard,
        "held": view.held,
        "event": last and {"seat": last.seat, "kind": last.kind, "slot": last.slot},
        "cleared": [(last.seat, *cleared) for cleared in last.cleared] if last else [],  # seat, slot and card
        "scored": None,
    }


def _movers_turns_left(view: View) -> int | None:
    """Return how many turns the player to move has before the round's turn limit, including this one.

    Returns None while the players turn up their first two cards, and once a player has turned up all their cards.
    """
    if view.to_move is None or view.finisher is not None or view.phase is Phase.OPENING:
        return None
    return math.ceil(turns_left(view.tables[0]) / view.rules.num_players)


def round_end_frame(last: Event, scored: Round) -> Json:
    """Return the JSON from which the page draws a finished round, with its cards turned up and scored.

    It is built from `last`, the move that ended the round, because the game has already dealt the next round.
    """
    view = last.last_view
    assert view is not None
    return frame(view, last) | {
        "grids": shown_grids(scored.grids, view.rules),
        "totals": [total + score for total, score in zip(view.totals, scored.scores, strict=True)],
        "cleared": [
            (seat, *cleared) for seat, grid in enumerate(scored.grids) for cleared in gone(last.last_cards[seat], grid)
        ],
        "revealed": [[slot for slot, card in enumerate(grid) if card == HIDDEN] for grid in view.grids],
        "scored": _line(scored),
    }


def score_sheet(game: Game) -> list[Json]:
    """Return the scores and the final grids of each round that has been played."""
    rounds = enumerate(played_rounds(game), start=rounds_before(game) + 1)
    return [
        _line(scored) | {"round": number, "grids": shown_grids(scored.grids, game.rules)} for number, scored in rounds
    ]


def rounds_before(game: Game) -> int:
    """Return how many rounds came before the position at which the match was started: 0 for an ordinary match."""
    return game.view(0).round + game.over - len(game.rounds)  # the last round is not followed by another


def _line(scored: Round) -> Json:
    return {"scores": scored.scores, "finisher": scored.finisher, "doubled": scored.doubled}


def shown_grids(grids: Sequence[Sequence[int]], rules: Rules) -> list[list[int | str | None]]:
    """Return the grids as the page takes them: only the dealt columns, with "?" for face down and None for empty."""
    return [[SYMBOLS.get(card, card) for card in grid[: rules.slots]] for grid in grids]
