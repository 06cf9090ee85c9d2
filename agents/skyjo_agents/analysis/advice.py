"""The moves of one position, ranked."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from skyjo_agents.analysis.judge import Judge, credit, load_judge, ranked, ranking_points
from skyjo_agents.analysis.positions import read_position
from skyjo_agents.loading import AgentLike
from skyjo_agents.support.files import user_path
from skyjo_env import DRAW, FLIP, TAKE, Rules, View
from skyjo_env.engine.state import LOWEST
from skyjo_env.render.words import card_ranges, move_words, slot_words


@dataclass(frozen=True)
class Move:
    action: int
    win_probability: float  # of the match
    margin: float  # the lead over the others' mean score that this round is expected to give
    words: str


@dataclass(frozen=True)
class Advice:
    view: View
    moves: tuple[Move, ...]  # every legal action, best first
    credit: str  # who judged them, and how
    decided: bool  # whether the match is all but won or lost, so that the moves are ranked by points


def advise(
    position: str | os.PathLike[str] | View,
    *,
    judge: AgentLike | None = None,
    rules: Rules | str | None = None,
    **rule_keywords: Any,
) -> Advice:
    """Rank the moves of a position: a TOML file, or the view of the player to move.

    Rules, given whole, by name or as keywords, override those in the file. The default `judge` is "perfect" where the
    rules can be solved, and otherwise "champion".
    """
    given = ({} if rules is None else {"rules": rules}) | rule_keywords
    if not isinstance(position, View):
        position = read_position(user_path(position), **given)
    elif given:
        raise ValueError(f"a view brings its own rules, so leave out {', '.join(given)}")
    if not position.legal_actions:
        raise ValueError(f"player {position.player} is not to move, so has no moves to rank")
    agent = load_judge(judge, position)
    options = ranked(agent, position)
    moves = (Move(*option, plan(agent, position, option.action)) for option in options)
    return Advice(position, tuple(moves), credit(agent), ranking_points(agent, options) is not None)


def plan(judge: Judge, view: View, action: int) -> str:
    """The action in words, and if it only picks a pile, how the turn should go on."""
    words = move_words(view, action)
    if action == TAKE:
        return f"{words}, put it in {slot_words(view, ranked(judge, view.after(TAKE))[0].action)}"
    if action == DRAW:
        cards = (LOWEST + np.flatnonzero(view.draw_odds)).tolist()
        kept = [card for card in cards if ranked(judge, view.after(DRAW, card))[0].action < FLIP]
        if kept == cards:
            return f"{words}, and keep whatever comes"
        return f"{words}, and keep it if it is {card_ranges(kept)}" if kept else f"{words}, and discard whatever comes"
    return words
