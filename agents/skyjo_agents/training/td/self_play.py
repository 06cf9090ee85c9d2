"""The games of `--algo td`, in which the network moves for every seat, or for one seat against a fixed opponent.

A *stretch* is the part of one match that is played within one iteration.
"""

import dataclasses
import math
from itertools import chain, groupby
from typing import Any

import numpy as np

from skyjo_agents.training.run import Run
from skyjo_agents.training.td.settings import TDSettings
from skyjo_agents.training.td.targets import (
    DECISION,
    Trajectories,
    joined,
    joined_logs,
    restore_trajectories,
    trajectories_state,
    with_luck,
)
from skyjo_agents.value.evaluators.queue import Evaluator
from skyjo_agents.value.features.shared import ROUND_POINTS, is_late
from skyjo_agents.value.search.expectimax import playout_choices
from skyjo_env import Agent, Rules
from skyjo_env.checks import stream
from skyjo_env.copies import Copies
from skyjo_env.engine import play
from skyjo_env.engine.chance import below, derive, random_bits, random_move
from skyjo_env.engine.moves import PASS
from skyjo_env.engine.state import CHOOSING, GAME, HOLDING_DRAWN, NOBODY, OVER, Array, Table, tables_at, take
from skyjo_env.jit import assign, kernel
from skyjo_env.records.integrity import restore_array
from skyjo_env.records.match_log import MatchLog
from skyjo_env.rules import new_games
from skyjo_env.runner import Runner

LEARNER, OPPONENT = range(2)
_RESOLUTION = 1 << 20  # random events have probabilities in steps of one over this

# Row Elimination changes play the most, so it is listed twice.
VARIANTS: tuple[dict[str, Any], ...] = (
    *({"target_score": target} for target in (50, 150, 200)),
    {"penalty": "off"},
    {"penalty": "tied_or_beaten"},
    {"max_rounds": 1},
    *[{"clear_rows": True}] * 2,
    {"max_turns": 15},  # or the network would hardly ever see the turn limit come near
)
_SHARDS_A_THREAD = 2  # more shards than threads, so that the thread which also learns can play fewer of them

# What the trainer keeps for each game, beside the engine's record.
SLOT = np.dtype(
    [
        ("generator", "i8"),  # each game has its own, so that results do not depend on the number of threads
        ("learner", "i8"),  # the learner's seat, or NOBODY in self-play
        ("first", "i8"),  # the index in the runner's log at which the current stretch began
        ("moves", "i8"),  # how many moves this iteration has made in matches that have ended
        ("decisions", "i8"),  # how many moves the learner has made in this iteration
    ]
)


class ShardedGames:
    """All the games of a process, split into shards that threads can play in parallel.

    Attributes:
        count: The number of games.
        seats: The number of seats, summed over the games.
        threads: How many threads may play.
        shards: The shards, in order of their table size.
        unlearnt: The trajectories that the next iteration learns from, one entry for each table size.
    """

    def __init__(self, run: Run, settings: TDSettings) -> None:
        rules = run.rules
        sizes = settings.table_sizes or (rules.num_players,)
        if settings.opponent is not None and (tuple(sizes) != (rules.num_players,) or settings.variants):
            raise ValueError("a best response is trained under one set of rules: leave out table_sizes and variants")
        self.count = max(settings.games, len(sizes))
        size_of_game = np.resize(sizes, self.count)
        self.seats = int(size_of_game.sum())
        self.unlearnt: list[Trajectories] = []

        entrant = None if settings.opponent is None else run.entrant(settings.opponent)
        opponent = entrant.player if entrant else None
        if isinstance(opponent, Copies):
            opponent.require(self.count * (rules.num_players - 1))
        # A user's agent may have random or remembered state, which several threads would use in no fixed order.
        self.threads = run.workers if entrant is None or entrant.is_ours else 1

        wanted_shards = _SHARDS_A_THREAD * self.threads if self.threads > 1 else 1
        generators = np.array([derive(stream(run.seed, "train"), row) for row in range(self.count)])
        self._by_size: list[list[SelfPlay]] = []
        for size in sorted(set(sizes)):
            variants = [dataclasses.replace(rules, num_players=size, **change) for change in ({}, *VARIANTS)]
            games = generators[size_of_game == size]
            shards = math.ceil(wanted_shards * len(games) / self.count)
            parts = np.array_split(games, min(shards, len(games)))
            self._by_size.append(
                [SelfPlay(variants, settings.variants, part, opponent, settings.late_starts) for part in parts]
            )
        self.shards = list(chain(*self._by_size))
        for shard in self.shards:
            shard.deal(np.arange(len(shard.slots)))

    def by_size(self, played: list[Trajectories]) -> list[Trajectories]:
        """Concatenate the trajectories that the threads played into one entry for each number of players."""
        return [joined(list(parts)) for _, parts in groupby(played, lambda part: part.log.seats.shape[1])]

    def state_dict(self) -> dict[str, Any]:
        """Return the games' state for saving, grouped by number of players.

        It does not depend on how the games are split among threads, so a run can resume with another number of workers.
        """
        return {
            "layout": str(GAME),
            "generators": np.concatenate([shard.slots["generator"] for shard in self.shards]),
            "runners": [_stacked([shard.runner.state_dict() for shard in shards]) for shards in self._by_size],
            "unlearnt": list(map(trajectories_state, self.unlearnt)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the games from what `state_dict` returned.

        If the state was saved by a version whose record of a game had another dtype, only the random generators are
        restored, and each game starts a new match.
        """
        generators = np.zeros(self.count, np.int64)
        restore_array(generators, state["generators"])
        ends = np.cumsum([len(shard.slots) for shard in self.shards])
        for shard, own in zip(self.shards, np.split(generators, ends[:-1]), strict=True):
            shard.slots["generator"] = own
        if state["layout"] != str(GAME):
            for shard in self.shards:
                shard.deal(np.arange(len(shard.slots)))
            return
        for shards, arrays in zip(self._by_size, state["runners"], strict=True):
            start = 0
            for shard in shards:
                end = start + len(shard.slots)
                own_rows = {name: array[start:end] for name, array in arrays.items()}
                shard.runner.load_state_dict(own_rows | {"layout": state["layout"]}, shard.variants)
                if shard.runner.agents[OPPONENT] is not None:
                    shard.slots["learner"] = shard.runner.matches.seats.argmin(axis=1)
                start = end
        for saved, (shard, *_) in zip(state["unlearnt"], self._by_size, strict=False):
            self.unlearnt.append(restore_trajectories(saved, shard.variants, shard.runner.rules.num_players))


def _stacked(states: list[dict[str, Any]]) -> dict[str, Array]:
    """Concatenate the saved states of several batches of games, with their logs of moves padded to one length."""
    longest = max(state["moves"].shape[1] for state in states)
    for state in states:
        state["moves"] = np.pad(state["moves"], ((0, 0), (0, longest - state["moves"].shape[1])))
    return {name: np.concatenate([state[name] for state in states]) for name in states[0] if name != "layout"}


class SelfPlay:
    """A batch of training games with one number of players, which one thread plays.

    Args:
        variants: The run's rules, followed by the variants.
        variant_share: The share of matches that are played under a random one of the variants.
        generators: The state of each game's random generator.
        opponent: The agent for all seats but one, or None for self-play.
        late_share: The share of late starts. Such a match begins at a position of the game's last match in which
            someone first had two cards or fewer face down. It has new hidden cards, and totals near the target score.
            These positions decide matches, and would otherwise come only once in each.
    """

    def __init__(
        self,
        variants: list[Rules],
        variant_share: float,
        generators: Array,
        opponent: Agent | Copies | None,
        late_share: float = 0,
    ) -> None:
        self.variants = variants
        self._variant_share = variant_share
        self._late_share = late_share
        self._rules = np.concatenate([new_games(rules, 1)["table"]["rules"] for rules in variants])
        self.runner = Runner(variants[0], len(generators), [None, opponent], record=True)
        self.slots = np.zeros(len(generators), SLOT)
        self.slots["generator"] = generators
        self.slots["learner"] = NOBODY if opponent is None else 0

    def deal(self, rows: Array) -> None:
        """Start a new match in each of these games."""
        games, seats = self.runner.matches[:2]
        _deal(games, seats, self.slots, rows, self._rules, self._variant_share)
        if self._late_share and self.runner.log.lengths[rows].any():
            steps = self.runner.match_log()[rows].replay(with_steps=True).steps
            _start_late(games, self.slots, rows, steps, self._late_share)
        self.runner.begin(rows)

    def play(self, evaluator: Evaluator, horizon: int, exploration: float) -> Trajectories:
        """Make `horizon` moves in every game, and then end any turn in progress.

        Args:
            evaluator: The values by which the learner moves.
            horizon: The number of moves in each game, by all seats together.
            exploration: The share of the learner's moves that are random.

        Returns:
            The parts of matches that were played, in the order of their games, with each move's control variate for the
                cards that it drew or turned up.
        """
        runner = self.runner
        slots = self.slots
        games = runner.matches.games
        all_rows = np.arange(len(slots))
        due_rows = np.arange(len(slots))
        actions = np.full(len(slots), PASS)
        decisions = np.empty((len(slots), horizon + 1), DECISION)
        starts = take(games, all_rows)
        stretches = []
        slots["first"] = runner.log.lengths
        slots["moves"] = 0
        slots["decisions"] = 0
        while True:
            runner.run(actions)
            while len(over := (games["table"]["phase"] == OVER).nonzero()[0]):
                stretches.append(self._stretches(over, starts))
                slots["moves"][over] += runner.log.lengths[over] - slots["first"][over]
                self.deal(over)
                starts[over] = games[over]
                slots["first"][over] = 0
                runner.run()
            count = _list_due(games, slots, runner.log.lengths, horizon, due_rows)
            if not count:
                break
            due = due_rows[:count]
            choices = playout_choices(evaluator, tables_at(games, due), slots["learner"][due])
            _decide(games, slots, due, choices, exploration, decisions, actions)
        stretches.append(self._stretches(all_rows, starts))

        rows, logs, learners = zip(*stretches, strict=True)
        order = np.argsort(np.concatenate(rows), kind="stable")
        log = joined_logs(logs, order)
        made = np.flatnonzero(np.arange(horizon + 1) < slots["decisions"][:, None])
        return with_luck(evaluator, log, np.concatenate(learners)[order], take(decisions.ravel(), made))

    def _stretches(self, rows: Array, starts: Array) -> tuple[Array, MatchLog, Array]:
        """Collect the moves that the games in `rows` have made in their current matches during this iteration.

        Returns `rows`, a log of those moves from the positions in `starts`, and the learner's seat in each game.
        """
        log = self.runner.log
        first = self.slots["first"][rows]
        lengths = log.lengths[rows] - first
        moves = log.moves[rows[:, None], np.minimum(first[:, None] + np.arange(lengths.max()), log.moves.shape[1] - 1)]
        stretches = MatchLog(take(starts, rows), self.runner.matches.seats[rows], moves, lengths)
        return rows, stretches, self.slots["learner"][rows]


@kernel
def _happens(slot: Any, share: float) -> bool:
    """Return True with probability `share`. `slot` is a game's record, which holds its random generator."""
    return below(random_bits(slot), _RESOLUTION) < share * _RESOLUTION


@kernel
def _deal(games: Array, seats: Array, slots: Array, rows: Array, rules: Array, variant_share: float) -> None:
    """Begin a match in each game in `rows`, and draw its variant of the rules and the learner's seat."""
    players = seats.shape[1]
    for row in rows:
        game = games[row]
        slot = slots[row]
        variant = 1 + below(random_bits(slot), len(rules) - 1) if _happens(slot, variant_share) else 0
        assign(game.table.rules, rules[variant])
        play.begin_match(game, random_bits(slot))
        if slot.learner != NOBODY:
            slot.learner = below(random_bits(slot), players)
            for seat in range(players):
                seats[row, seat] = LEARNER if seat == slot.learner else OPPONENT


@kernel
def _start_late(games: Array, slots: Array, rows: Array, steps: Array, late_share: float) -> None:
    """Move a share of the new matches in `rows` to a position near the end of a round, with totals near the target.

    The position is taken from `steps`, the replay of the game's previous match, and its hidden cards are dealt anew.
    """
    index = 0
    for match, row in enumerate(rows):
        slot = slots[row]
        game = games[row]
        # Reservoir sampling among the first late positions of the match's rounds.
        chosen = NOBODY
        candidates = 0
        last_round = NOBODY
        while index < len(steps) and steps[index].match == match:
            table = steps[index].table
            if table.round != last_round and table.phase == CHOOSING and is_late(table):
                candidates += 1
                last_round = table.round
                chosen = index if below(random_bits(slot), candidates) == 0 else chosen
            index += 1
        if chosen != NOBODY and _happens(slot, late_share):
            assign(game.table, steps[chosen].table)
            _draw_late_totals(slot, game.table)
            play.shuffle(game)
            play.deal(game)


@kernel
def _draw_late_totals(slot: Any, table: Table) -> None:
    """Give the players random totals, as if the match were near its end, and set the round's number to fit.

    The highest total is within about two rounds' points of the target score.
    """
    rules = table.rules
    highest = max(rules.target_score - 1 - below(random_bits(slot), 2 * ROUND_POINTS), 0)
    table.round = min(highest // ROUND_POINTS + 1, rules.max_rounds - 1)
    worst = below(random_bits(slot), rules.num_players)
    for player in range(rules.num_players):
        ahead = below(random_bits(slot), 1 + below(random_bits(slot), 3 * ROUND_POINTS))
        table.totals[player] = max(highest - ahead * (player != worst), 0) * (table.round > 0)


@kernel
def _list_due(games: Array, slots: Array, lengths: Array, horizon: int, rows: Array) -> int:
    """Write into `rows` the games that must still move in this iteration, and return their number.

    Those are the games that have made fewer than `horizon` moves, or are in the middle of a turn.
    """
    count = 0
    for row in range(len(games)):
        if slots[row].moves + lengths[row] - slots[row].first < horizon or games[row].table.phase >= HOLDING_DRAWN:
            rows[count] = row
            count += 1
    return count


@kernel
def _decide(
    games: Array, slots: Array, rows: Array, choices: Array, exploration: float, decisions: Array, actions: Array
) -> None:
    """Choose an ε-greedy action for each game in `rows`, from the search results in `choices`, into `actions`.

    It also records in `decisions` whether the action was random, and the search's best move for each card that a draw
    could bring, which the control variate needs later.
    """
    for index, row in enumerate(rows):
        slot = slots[row]
        decision = decisions[row, slot.decisions]
        assign(decision.plan, choices[index].plan)
        decision.explored = _happens(slot, exploration)
        actions[row] = random_move(games[row].table, random_bits(slot)) if decision.explored else choices[index].best
        slot.decisions += 1
