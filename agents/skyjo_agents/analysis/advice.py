"""The moves of one position, ranked."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skyjo_agents.analysis.judge import Judge, JudgeName, load_judge
from skyjo_agents.analysis.positions import read_position
from skyjo_agents.analysis.words import card_ranges, move_words, slot_words
from skyjo_env import DRAW, FLIP, TAKE, View
from skyjo_env.agent import check_agent
from skyjo_env.engine.state import LOWEST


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


def advise(position: str | os.PathLike[str] | View, *, judge: JudgeName = "champion", **rules: Any) -> Advice:
    """Rank the moves of a position: a TOML file, or the view of the player to move.

    Fields of `Rules`, given as keywords, override those in the file.
    """
    if not isinstance(position, View):
        position = read_position(Path(position), **rules)
    elif rules:
        raise ValueError(f"a view brings its own rules, so leave out {', '.join(rules)}")
    if not position.legal_actions:
        raise ValueError(f"player {position.player} is not to move, so has no moves to rank")
    agent = load_judge(judge)
    check_agent(agent, position.rules)
    moves = (
        Move(int(move.action), float(move.win_probability), float(move.margin), plan(agent, position, move.action))
        for move in agent.move_values(position)
    )
    return Advice(position, tuple(moves))


def plan(judge: Judge, view: View, action: int) -> str:
    """The action in words, and if it only picks a pile, how the turn should go on."""
    words = move_words(view, action)
    if action == TAKE:
        return f"{words}, put it in {slot_words(view, judge.move_values(view.after(TAKE))[0].action)}"
    if action == DRAW:
        cards = (LOWEST + np.flatnonzero(view.draw_odds)).tolist()
        kept = [card for card in cards if judge.move_values(view.after(DRAW, card))[0].action < FLIP]
        if kept == cards:
            return f"{words}, and keep whatever comes"
        return f"{words}, and keep it if it is {card_ranges(kept)}" if kept else f"{words}, and discard whatever comes"
    return words
