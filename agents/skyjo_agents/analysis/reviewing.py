"""A recorded match, judged move by move."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skyjo_agents.analysis.advice import plan
from skyjo_agents.analysis.judge import Judge, load_judge
from skyjo_agents.analysis.words import move_words
from skyjo_agents.files import user_path
from skyjo_agents.loading import AgentLike
from skyjo_env import TAKE, Game, View
from skyjo_env.agent import check_agent

MAX_BYTES = 1_000_000
MAX_MOVES = 20_000
NEGLIGIBLE_COST = 0.0005  # it would print as 0.0%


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

    @property
    def player(self) -> int:
        return self.view.player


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

    def costliest(self, count: int = 5, player: int | None = None) -> list[Decision]:
        """The worst moves, of one seat or of all, worst first."""
        mistakes = [move for move in self.decisions if move.cost >= NEGLIGIBLE_COST and player in (None, move.player)]
        return sorted(mistakes, key=lambda move: -move.cost)[:count]


def review(game: str | os.PathLike[str] | Game, *, judge: AgentLike = "champion") -> Review:
    """Judge every move of a match, or of the record in a file, by what its player knew."""
    game = game.copy() if isinstance(game, Game) else _read_file(user_path(game))
    _check_length(game)
    agent = load_judge(judge)
    check_agent(agent, game.rules)
    decisions = tuple(
        _judged(agent, number, before.view(before.player or 0), action)
        for number, (before, action) in enumerate(game.replay())
    )
    results = agent.win_chances(game.view(game.player or 0)).tolist()
    return Review(game, decisions, _splits(decisions, results))


def read_record(data: bytes) -> Game:
    """The match in a record that is small enough to review."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"a record to review has at most {MAX_BYTES:,} bytes")
    game = Game.from_json(data)
    _check_length(game)
    return game


def _read_file(path: Path) -> Game:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    try:
        return read_record(data)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _check_length(game: Game) -> None:
    if len(game.actions) > MAX_MOVES:
        raise ValueError(f"a match to review has at most {MAX_MOVES:,} moves, and this one has {len(game.actions):,}")


def _judged(judge: Judge, number: int, view: View, action: int) -> Decision:
    options = {int(move.action): float(move.win_probability) for move in judge.move_values(view)}
    best = next(iter(options))
    return Decision(
        number=number,
        view=view,
        action=action,
        words=move_words(view, action),
        best_action=best,
        best_words=plan(judge, view, best) if best == TAKE != action else move_words(view, best),
        cost=max(options[best] - options[action], 0.0),
        options=options,
        chances=tuple(judge.win_chances(view).tolist()),
    )


def _splits(decisions: tuple[Decision, ...], results: list[float]) -> tuple[Split, ...]:
    mistakes, gifts = np.zeros((2, len(results)))
    for move in decisions:
        # What the mover gives up goes to the others in proportion to their chances, which may all round to zero.
        others = np.maximum(move.chances, np.finfo(float).eps)
        others[move.player] = 0
        mistakes[move.player] += move.cost
        gifts += move.cost * others / others.sum()
    starts = decisions[0].chances if decisions else results
    return tuple(Split(*seat) for seat in zip(starts, results, mistakes.tolist(), gifts.tolist(), strict=True))
