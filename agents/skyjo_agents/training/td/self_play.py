"""The games of `--algo td`: the evaluator moves for every seat, or for one against a fixed opponent."""

import dataclasses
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
_FINE = 1 << 20  # random shares are whole numbers below this

# Row Elimination changes play the most, so it comes up the most.
VARIANTS: tuple[dict[str, Any], ...] = (
    *({"target_score": target} for target in (50, 150, 200)),
    {"penalty": "off"},
    {"penalty": "tied_or_beaten"},
    {"max_rounds": 1},
    *[{"clear_rows": True}] * 2,
    {"max_turns": 15},  # or the network would hardly ever see the turn limit come near
)
_SHARDS_A_THREAD = 2  # so that the thread which learns can take a smaller share of them

# Beside each game.
SLOT = np.dtype(
    [
        ("generator", "i8"),  # its own, so that how the games are shared out among threads changes nothing
        ("learner", "i8"),  # the seat, or NOBODY in self-play
        ("first", "i8"),  # where in the runner's log this update's stretch of the match began
        ("moves", "i8"),  # of this update, in matches that have ended
        ("decisions", "i8"),  # of this update
    ]
)


class ShardedGames:
    """All the games of a process, in shards that threads can play side by side."""

    def __init__(self, run: Run, settings: TDSettings) -> None:
        rules, sizes = run.rules, settings.table_sizes or (run.rules.num_players,)
        if settings.opponent is not None and (tuple(sizes) != (rules.num_players,) or settings.variants):
            raise ValueError("a best response is trained under one set of rules: leave out table_sizes and variants")
        entrant = None if settings.opponent is None else run.entrant(settings.opponent)
        opponent, self.count = entrant.player if entrant else None, max(settings.games, len(sizes))
        if isinstance(opponent, Copies):
            opponent.require(self.count * (rules.num_players - 1))
        self.threads = run.workers if entrant is None or entrant.is_ours else 1  # a user's agent may draw or remember

        size_of, most = np.resize(sizes, self.count), _SHARDS_A_THREAD * self.threads if self.threads > 1 else 1
        generators = np.array([derive(stream(run.seed, "train"), row) for row in range(self.count)])
        self.unlearnt: list[Trajectories] = []  # played, for the next iteration to learn from
        self._by_size: list[list[SelfPlay]] = []
        for size in sorted(set(sizes)):
            variants = [dataclasses.replace(rules, num_players=size, **change) for change in ({}, *VARIANTS)]
            games = generators[size_of == size]
            parts = np.array_split(games, min(-(-most * len(games) // self.count), len(games)))
            self._by_size.append(
                [SelfPlay(variants, settings.variants, part, opponent, settings.late_starts) for part in parts]
            )
        self.shards = list(chain(*self._by_size))
        for shard in self.shards:
            shard.deal(np.arange(len(shard.slots)))

    def by_size(self, played: list[Trajectories]) -> list[Trajectories]:
        """From those of each shard to those of each table size."""
        return [joined(list(parts)) for _, parts in groupby(played, lambda part: part.log.seats.shape[1])]

    def state_dict(self) -> dict[str, Any]:
        """By table size and not by shard, so that a run can go on with other workers."""
        return {
            "layout": str(GAME),
            "generators": np.concatenate([shard.slots["generator"] for shard in self.shards]),
            "runners": [_stacked([shard.runner.state_dict() for shard in shards]) for shards in self._by_size],
            "unlearnt": list(map(trajectories_state, self.unlearnt)),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """If a release has changed the engine's records since, each game starts a new match."""
        restore_array(generators := np.zeros(self.count, np.int64), state["generators"])
        ends = np.cumsum([len(shard.slots) for shard in self.shards])
        for shard, own in zip(self.shards, np.split(generators, ends[:-1]), strict=True):
            shard.slots["generator"] = own
            if state["layout"] != str(GAME):
                shard.deal(np.arange(len(own)))
        if state["layout"] != str(GAME):
            return
        for shards, arrays in zip(self._by_size, state["runners"], strict=True):
            for shard in shards:
                size = len(shard.slots)
                first, arrays = ({name: each[rows] for name, each in arrays.items()} for rows in np.s_[:size, size:])
                shard.runner.load_state_dict(first | {"layout": state["layout"]}, shard.variants)
                if shard.runner.agents[OPPONENT] is not None:
                    shard.slots["learner"] = shard.runner.matches.seats.argmin(axis=1)
        for saved, (shard, *_) in zip(state["unlearnt"], self._by_size, strict=False):
            self.unlearnt.append(restore_trajectories(saved, shard.variants, shard.runner.rules.num_players))


def _stacked(states: list[dict[str, Any]]) -> dict[str, Array]:
    """The arrays of several runners' states, one below the other."""
    longest = max(state["moves"].shape[1] for state in states)
    for state in states:
        state["moves"] = np.pad(state["moves"], ((0, 0), (0, longest - state["moves"].shape[1])))
    return {name: np.concatenate([state[name] for state in states]) for name in states[0] if name != "layout"}


class SelfPlay:
    """Games at one table size. A match is played under `variants[0]`, or with the chance `variant_share` another.

    With the chance `late_share` it begins instead where a round of the game's last match turned late, with new cards
    and with totals near the target. Such positions decide matches, and would otherwise come once in each.
    """

    def __init__(
        self,
        variants: list[Rules],
        variant_share: float,
        generators: Array,
        opponent: Agent | Copies | None,
        late_share: float = 0,
    ) -> None:
        self.variants, self._variant_share, self._late_share = variants, variant_share, late_share
        self._rules = np.concatenate([new_games(rules, 1)["table"]["rules"] for rules in variants])
        self.runner = Runner(variants[0], len(generators), [None, opponent], record=True)
        self.slots = np.zeros(len(generators), SLOT)
        self.slots["generator"], self.slots["learner"] = generators, NOBODY if opponent is None else 0

    def deal(self, rows: Array) -> None:
        games, seats = self.runner.matches[:2]
        _deal(games, seats, self.slots, rows, self._rules, self._variant_share)
        if self._late_share and self.runner.log.lengths[rows].any():
            steps = self.runner.match_log()[rows].replay(with_steps=True).steps
            _start_late(games, self.slots, rows, steps, self._late_share)
        self.runner.begin(rows)

    def play(self, evaluator: Evaluator, horizon: int, exploration: float) -> Trajectories:
        """Make `horizon` moves in every game, and then end the turn. The stretches come game by game."""
        runner, slots, games = self.runner, self.slots, self.runner.matches.games
        everyone, rows, actions = np.arange(len(slots)), np.arange(len(slots)), np.full(len(slots), PASS)
        decisions, starts, ended = np.empty((len(slots), horizon + 1), DECISION), take(games, everyone), []
        slots["first"], slots["moves"], slots["decisions"] = runner.log.lengths, 0, 0
        while True:
            runner.run(actions)
            while len(over := (games["table"]["phase"] == OVER).nonzero()[0]):
                ended.append(self._stretches(over, starts))
                slots["moves"][over] += runner.log.lengths[over] - slots["first"][over]
                self.deal(over)
                starts[over], slots["first"][over] = games[over], 0
                runner.run()
            if not (count := _due(games, slots, runner.log.lengths, horizon, rows)):
                break
            due = rows[:count]
            choices = playout_choices(evaluator, tables_at(games, due), slots["learner"][due])
            _decide(games, slots, due, choices, exploration, decisions, actions)
        made = np.flatnonzero(np.arange(horizon + 1) < slots["decisions"][:, None])
        owners, logs, learners = zip(*ended, self._stretches(everyone, starts), strict=True)
        order = np.argsort(np.concatenate(owners), kind="stable")
        log, seats = joined_logs(logs, order), np.concatenate(learners)[order]
        return with_luck(evaluator, log, seats, take(decisions.ravel(), made))

    def _stretches(self, rows: Array, starts: Array) -> tuple[Array, MatchLog, Array]:
        log, first = self.runner.log, self.slots["first"][rows]
        lengths = log.lengths[rows] - first
        moves = log.moves[rows[:, None], np.minimum(first[:, None] + np.arange(lengths.max()), log.moves.shape[1] - 1)]
        stretches = MatchLog(take(starts, rows), self.runner.matches.seats[rows], moves, lengths)
        return rows, stretches, self.slots["learner"][rows]


@kernel
def _happens(slot: Any, share: float) -> bool:
    return below(random_bits(slot), _FINE) < share * _FINE


@kernel
def _deal(games: Array, seats: Array, slots: Array, rows: Array, rules: Array, variant_share: float) -> None:
    for row in rows:
        game, slot, players = games[row], slots[row], seats.shape[1]
        variant = 1 + below(random_bits(slot), len(rules) - 1) if _happens(slot, variant_share) else 0
        assign(game.table.rules, rules[variant])
        play.begin_match(game, random_bits(slot))
        if slot.learner != NOBODY:
            slot.learner = below(random_bits(slot), players)
            for seat in range(players):
                seats[row, seat] = LEARNER if seat == slot.learner else OPPONENT


@kernel
def _start_late(games: Array, slots: Array, rows: Array, steps: Array, late_share: float) -> None:
    index = 0
    for match, row in enumerate(rows):
        slot, game, chosen, onsets, last_round = slots[row], games[row], NOBODY, 0, NOBODY
        while index < len(steps) and steps[index].match == match:
            table = steps[index].table
            if table.round != last_round and table.phase == CHOOSING and is_late(table):
                onsets, last_round = onsets + 1, table.round
                chosen = index if below(random_bits(slot), onsets) == 0 else chosen
            index += 1
        if chosen != NOBODY and _happens(slot, late_share):
            assign(game.table, steps[chosen].table)
            _near_the_target(slot, game.table)
            play.shuffle(game)
            play.deal(game)


@kernel
def _near_the_target(slot: Any, table: Table) -> None:
    rules = table.rules
    highest = max(rules.target_score - 1 - below(random_bits(slot), 2 * ROUND_POINTS), 0)
    table.round, worst = (
        min(highest // ROUND_POINTS + 1, rules.max_rounds - 1),
        below(random_bits(slot), rules.num_players),
    )
    for player in range(rules.num_players):
        ahead = below(random_bits(slot), 1 + below(random_bits(slot), 3 * ROUND_POINTS))
        table.totals[player] = max(highest - ahead * (player != worst), 0) * (table.round > 0)


@kernel
def _due(games: Array, slots: Array, lengths: Array, horizon: int, rows: Array) -> int:
    """List the games that have moves left to make, or a turn to end, and count them."""
    count = 0
    for row in range(len(games)):
        if slots[row].moves + lengths[row] - slots[row].first < horizon or games[row].table.phase >= HOLDING_DRAWN:
            rows[count], count = row, count + 1
    return count


@kernel
def _decide(
    games: Array, slots: Array, rows: Array, choices: Array, exploration: float, decisions: Array, actions: Array
) -> None:
    for index, row in enumerate(rows):
        slot = slots[row]
        decision = decisions[row, slot.decisions]
        assign(decision.plan, choices[index].plan)
        decision.explored = _happens(slot, exploration)
        actions[row] = random_move(games[row].table, random_bits(slot)) if decision.explored else choices[index].best
        slot.decisions += 1
