"""`advise`, which ranks the moves of one position."""

import os
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from skyjo_agents.analysis.judge import Judge, credit, load_judge, ranked, ranking_points
from skyjo_agents.analysis.positions import read_position
from skyjo_agents.loading import AgentLike
from skyjo_agents.support.files import user_path
from skyjo_env import DRAW, FLIP, TAKE, RuleKeywords, Rules, View
from skyjo_env.engine.state import LOWEST
from skyjo_env.render.words import card_ranges, move_words, slot_words


@dataclass(frozen=True)
class Move:
    """One legal action of a position, with its estimated win probability and lead in points."""

    action: int
    """The action's number, as `Game.step` takes it."""
    win_probability: float
    """The mover's chance of winning the match after this action, from 0 to 1."""
    margin: float
    """The other players' expected mean score in this round less the mover's own, in points. Higher is better."""
    words: str
    """The action in words. If it only picks a pile, the words also say how the turn should go on."""


@dataclass(frozen=True)
class Advice:
    """The ranked moves of a position, as `advise` returns them."""

    view: View
    """The position, as the player to move sees it."""
    moves: tuple[Move, ...]
    """A `Move` for each legal action, best first."""
    credit: str
    """A sentence that names the judge and its method."""
    decided: bool
    """Whether the match is all but won or lost. The moves are then ranked by points, and not by chances."""


def advise(
    position: str | os.PathLike[str] | View,
    *,
    judge: AgentLike | None = None,
    rules: Rules | str | None = None,
    **rule_keywords: Unpack[RuleKeywords],
) -> Advice:
    """Rank the legal moves of a position by the chance of winning the match.

    Args:
        position: The path of a position file in TOML, or the `View` of the player to move.
        judge: The agent that values the moves: "champion", "champion-search", "perfect", or a run or checkpoint of
            the `td` trainer. The default is "perfect" if the rules can be solved, and otherwise "champion".
        rules: A `Rules`, "standard" or "mini", which replaces the rules in the file.
        **rule_keywords: Fields of `Rules`, such as `target_score=50`, which override `rules` or those in the file.

    Returns:
        An `Advice`, whose `moves` are sorted best first.

    Raises:
        ValueError: If the file does not hold a possible position, if the view's player is not to move, if rules are
            given together with a view, or if `judge` cannot value moves under these rules.
        OSError: If the file cannot be read.

    Example:
        >>> import skyjo_agents
        >>> from skyjo_env import Game
        >>> game = Game(seed=1)
        >>> best = skyjo_agents.advise(game.view(game.player)).moves[0]
        >>> best.action in game.legal_actions()
        True
    """
    given: dict[str, Any] = {**rule_keywords} if rules is None else {"rules": rules, **rule_keywords}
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
    """Describe the action in words. For drawing or taking a card, add what the agent `judge` would do with the card."""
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
