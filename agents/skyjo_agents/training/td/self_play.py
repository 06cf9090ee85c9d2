"""The games of `--algo td`: the evaluator moves for every seat, or for one against a fixed opponent."""

from typing import Any

import numpy as np

from skyjo_agents.training.td.trajectories import DECISION, Trajectories, joined_logs, with_luck
from skyjo_agents.value.evaluators.queue import Evaluator
from skyjo_agents.value.features.shared import ROUND_POINTS, is_late
from skyjo_agents.value.search.expectimax import expectimax
from skyjo_env import Agent, Rules
from skyjo_env.engine import play
from skyjo_env.engine.chance import below, random_bits, random_move
from skyjo_env.engine.moves import PASS
from skyjo_env.engine.state import CHOOSING, HOLDING_DRAWN, NOBODY, OVER, Array, Table, tables_at, take
from skyjo_env.jit import assign, kernel
from skyjo_env.records.match_log import MatchLog
from skyjo_env.rules import new_games
from skyjo_env.runner import Runner

LEARNER, OPPONENT = range(2)
_FINE = 1 << 20  # random shares are whole numbers below this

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
        opponent: Agent | None,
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
            choices = expectimax(evaluator, tables_at(games, due), slots["learner"][due], threshold=None)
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
