"""A recorded match, judged move by move."""

import os
from dataclasses import dataclass

import numpy as np

from skyjo_agents.analysis.advice import plan
from skyjo_agents.analysis.files import checked_length, read_record_file
from skyjo_agents.analysis.judge import (
    Judge,
    credit,
    load_judge,
    ranked,
    ranking_points,
    seat_chances,
    shared_among_others,
)
from skyjo_agents.loading import AgentLike
from skyjo_agents.support.files import user_path
from skyjo_env import TAKE, Game, View
from skyjo_env.render.words import move_words

NEGLIGIBLE_COST = 0.0005  # it would print as 0.0%
NEGLIGIBLE_POINTS = 0.5
LARGE_COST = 0.02
LARGE_POINTS = 3.0  # in an open match, they cost about as much
FEWEST_LISTED = 5


@dataclass(frozen=True)
class Decision:
    """One action of the match. Chances are of winning the match, from 0 to 1."""

    number: int  # its place in `Game.actions`
    view: View  # all that its player knew
    action: int
    words: str
    best_action: int
    best_words: str
    cost: float  # the chance that it gave up, against the best action
    options: dict[int, float]  # the mover's chance after each legal action
    chances: tuple[float, ...]  # by seat, before the move
    points: float  # what it gave up of the round's expected margin, against the best action
    ranking_points: dict[int, float] | None  # of each legal action, if the match was all but decided

    @property
    def player(self) -> int:
        return self.view.player

    @property
    def decided(self) -> bool:
        """Whether the match was all but won or lost for its player."""
        return self.ranking_points is not None

    @property
    def lost_points(self) -> bool:
        """Whether it counts as a mistake by its points, as it does only in a decided match."""
        return self.decided and self.points >= NEGLIGIBLE_POINTS

    @property
    def mistaken(self) -> bool:
        return self.cost >= NEGLIGIBLE_COST or self.lost_points

    @property
    def large(self) -> bool:
        """Whether it is a large mistake, in chance or in points. A player far behind has little chance to lose."""
        return self.mistaken and (self.cost >= LARGE_COST or self.points >= LARGE_POINTS)

    @property
    def severity(self) -> float:
        """Its cost, or in a decided match what its points would have cost in an open one."""
        return max(self.cost, self.points * LARGE_COST / LARGE_POINTS) if self.lost_points else self.cost


@dataclass(frozen=True)
class Split:
    """How one seat's chance of winning went from `start` to `result`: `result = start + skill + luck`."""

    start: float
    result: float  # its share of the win, or its chance where the record stops early
    mistakes: float  # what its own moves gave up
    gifts: float  # what the others' moves gave it

    @property
    def skill(self) -> float:
        return self.gifts - self.mistakes

    @property
    def luck(self) -> float:
        return self.result - self.start - self.skill


@dataclass(frozen=True)
class Review:
    game: Game
    decisions: tuple[Decision, ...]
    splits: tuple[Split, ...]  # by seat
    credit: str  # who judged them, and how

    def costliest(self, count: int | None = None, player: int | None = None) -> list[Decision]:
        """The worst moves, of one seat or of all, worst first. Without a count: five, and every other large one."""
        mistakes = [move for move in self.decisions if move.mistaken and player in (None, move.player)]
        mistakes.sort(key=lambda move: -move.severity)
        if count is not None:
            return mistakes[:count]
        return [move for rank, move in enumerate(mistakes) if rank < FEWEST_LISTED or move.large]


def review(game: str | os.PathLike[str] | Game, *, judge: AgentLike | None = None) -> Review:
    """Judge every move of a match, or of the record in a file, by what its player knew. `judge` is as in `advise`."""
    game = checked_length(game.copy()) if isinstance(game, Game) else read_record_file(user_path(game))
    agent = load_judge(judge, game.view(0))
    decisions = tuple(
        _judged(agent, number, before.view(before.player or 0), action)
        for number, (before, action) in enumerate(game.replay())
    )
    results = agent.win_chances(game.view(game.player or 0)).tolist()
    return Review(game, decisions, _splits(decisions, results), credit(agent))


def _judged(judge: Judge, number: int, view: View, action: int) -> Decision:
    options = ranked(judge, view)
    played = next(option for option in options if option.action == action)
    # The judge may give a little chance for many points, and its own choice is no mistake.
    best = played if options[0].action != action == judge.act(view) else options[0]
    return Decision(
        number=number,
        view=view,
        action=action,
        words=move_words(view, action),
        best_action=best.action,
        best_words=plan(judge, view, TAKE) if best.action == TAKE != action else move_words(view, best.action),
        cost=max(best.chance - played.chance, 0.0),
        options={option.action: option.chance for option in options},
        chances=tuple(seat_chances(judge, view, best)),
        points=max(best.margin - played.margin, 0.0),
        ranking_points=ranking_points(judge, options),
    )


def _splits(decisions: tuple[Decision, ...], results: list[float]) -> tuple[Split, ...]:
    mistakes, gifts = np.zeros((2, len(results)))
    for move in decisions:
        mistakes[move.player] += move.cost
        gifts += shared_among_others(move.cost, move.chances, move.player)
    starts = decisions[0].chances if decisions else results
    return tuple(Split(*seat) for seat in zip(starts, results, mistakes.tolist(), gifts.tolist(), strict=True))
