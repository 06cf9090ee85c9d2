"""`review`, which judges a recorded match move by move."""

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

NEGLIGIBLE_COST = 0.0005  # a smaller cost would print as 0.0%
NEGLIGIBLE_POINTS = 0.5
LARGE_COST = 0.02
LARGE_POINTS = 3.0  # in an undecided match, these points cost about as much chance as LARGE_COST
FEWEST_LISTED = 5


@dataclass(frozen=True)
class Decision:
    """One action of a reviewed match, compared with the best action according to the reviewing agent, the *judge*.

    Every chance is that of winning the match, from 0 to 1.
    """

    number: int
    """The action's index in `Game.actions`."""
    view: View
    """All that the player knew before the action."""
    action: int
    """The action that was played."""
    words: str
    """That action in words, such as "take the 8"."""
    best_action: int
    """The action that the judge prefers. It equals `action` if the judge has nothing better."""
    best_words: str
    """The best action in words."""
    cost: float
    """The chance after the best action, less the chance after the played one."""
    options: dict[int, float]
    """The player's chance after each legal action, by the action's number."""
    chances: tuple[float, ...]
    """Each seat's chance before the action."""
    points: float
    """The round's expected margin after the best action, less that after the played one."""
    ranking_points: dict[int, float] | None
    """The points by which each legal action was ranked if the match was all but decided, and otherwise None."""

    @property
    def player(self) -> int:
        """The seat that moved, from 0."""
        return self.view.player

    @property
    def decided(self) -> bool:
        """Whether the match was all but decided: the win probability of the best move was under 1% or over 99%.

        It is False if the reviewing agent's probabilities are exact and still tell the moves apart.
        """
        return self.ranking_points is not None

    @property
    def lost_points(self) -> bool:
        """Whether the match was all but won or lost, and the action gave up half a point or more against the best one.

        The points are those of the round's expected margin: the other players' mean score minus the mover's.
        """
        return self.decided and self.points >= NEGLIGIBLE_POINTS

    @property
    def mistaken(self) -> bool:
        """Whether the action is a mistake, which is one that gave up 0.05% or more of win probability.

        In a match that was all but won or lost, giving up half a point of expected lead is a mistake too.
        """
        return self.cost >= NEGLIGIBLE_COST or self.lost_points

    @property
    def large(self) -> bool:
        """Whether the action is a mistake that gave up at least 2% of win probability or 3 points of lead."""
        return self.mistaken and (self.cost >= LARGE_COST or self.points >= LARGE_POINTS)

    @property
    def severity(self) -> float:
        """The size of the mistake, for ranking: the win probability or the points given up, whichever is larger.

        Points are converted so that 3 points count as 2%. They count in every match, since a blunder hardly changes the
        win probability of a player who is far ahead or behind.
        """
        return max(self.cost, self.points * LARGE_COST / LARGE_POINTS)

    @property
    def ranked_by_points(self) -> bool:
        """Whether the mistake's `severity` comes from the points that it gave up, and not from the win probability."""
        return self.severity > self.cost


@dataclass(frozen=True)
class Split:
    """One seat's share of the win in a reviewed match, split into parts: `result = start + skill + luck`.

    All are win probabilities: `start` is the one before the first move, `skill` is the net change from all players'
    mistakes, and `luck` is the rest of the change.
    """

    start: float
    """The seat's chance of winning before the first move."""
    result: float
    """The seat's share of the win, or its chance of winning where the record stops early."""
    mistakes: float
    """The sum of the costs of the seat's own moves."""
    gifts: float
    """The chance that the seat gained from the other players' mistakes."""

    @property
    def skill(self) -> float:
        """The win probability gained from the other players' mistakes, less that lost by the seat's own."""
        return self.gifts - self.mistakes

    @property
    def luck(self) -> float:
        """The part of the change in the seat's win probability over the match that no player's mistake explains."""
        return self.result - self.start - self.skill


@dataclass(frozen=True)
class Review:
    """A match with every move judged, as `review` returns it."""

    game: Game
    """The match."""
    decisions: tuple[Decision, ...]
    """A `Decision` for each action, in the order of play."""
    splits: tuple[Split, ...]
    """A `Split` for each seat."""
    credit: str
    """A sentence that names the judge and its method."""

    def costliest(self, count: int | None = None, player: int | None = None) -> list[Decision]:
        """List the worst mistakes of the match.

        Args:
            count: The most mistakes to list. The default is the worst five, and every other large mistake.
            player: The seat whose mistakes to list, from 0. The default is every seat.

        Returns:
            The mistakes by `Decision.severity`, worst first. The list is empty if there were none.
        """
        mistakes = [move for move in self.decisions if move.mistaken and player in (None, move.player)]
        mistakes.sort(key=lambda move: -move.severity)
        if count is not None:
            return mistakes[:count]
        return [move for rank, move in enumerate(mistakes) if rank < FEWEST_LISTED or move.large]


def review(game: str | os.PathLike[str] | Game, *, judge: AgentLike | None = None) -> Review:
    """Judge every move of a match, and split each player's result into skill and luck.

    A move is judged only by what its player knew, so a sound gamble that failed is no mistake.

    Args:
        game: A `Game`, or the path of a file with a game record or one line of a tournament's `matches.jsonl`. The
            match need not be over.
        judge: The agent that values the moves, as in `advise`.

    Returns:
        A `Review`, with a `Decision` for each action and a `Split` for each seat.

    Raises:
        ValueError: If the file is not a record, is damaged or has more than 1,000,000 bytes, if the match has more than
            20,000 moves, or if `judge` cannot value moves under the match's rules.
        OSError: If the file cannot be read.

    Example:
        >>> import skyjo_agents
        >>> from skyjo_env import Game, Rules
        >>> game = Game(Rules(max_rounds=1), seed=0)
        >>> greedy = skyjo_agents.load("greedy")
        >>> while not game.over:
        ...     _ = game.step(greedy.act(game.view(game.player)))
        >>> review = skyjo_agents.review(game)
        >>> review.costliest(1)[0].cost > 0
        True
    """
    game = checked_length(game.copy()) if isinstance(game, Game) else read_record_file(user_path(game))
    agent = load_judge(judge, game.view(0))
    decisions = tuple(
        _judged(agent, number, before.view(before.player or 0), action)
        for number, (before, action) in enumerate(game.replay())
    )
    results = agent.win_chances(game.view(game.player or 0)).tolist()
    return Review(game, decisions, _splits(decisions, results), credit(agent))


def _judged(judge: Judge, number: int, view: View, action: int) -> Decision:
    """Compare the played action with the best one according to the agent `judge`, and return what it gave up."""
    options = ranked(judge, view)
    played = next(option for option in options if option.action == action)
    # The judge itself may trade a little chance for many points, so the move that it would play is never a mistake.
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
    """Split each seat's result into its starting win probability, its own mistakes, the others' mistakes, and luck.

    A mistake's size is the win probability that it gave up. The other seats gain that in proportion to their chances.
    """
    mistakes, gifts = np.zeros((2, len(results)))
    for move in decisions:
        mistakes[move.player] += move.cost
        gifts += shared_among_others(move.cost, move.chances, move.player)
    starts = decisions[0].chances if decisions else results
    return tuple(Split(*seat) for seat in zip(starts, results, mistakes.tolist(), gifts.tolist(), strict=True))
