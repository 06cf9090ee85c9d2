"""From trajectories to afterstates with the values that they should have had.

A position's one-step target is the value of the next one, less the luck between them: in effect its expectation over
every card that could have come. With δ the TD error, that target less the position's own value, the λ-return is

    G(t) = target(t) + λ δ(t + 1) + λ² δ(t + 2) + ...

and λ = 1 gives the Monte Carlo return. A network's own noise pulls each λ-return a little towards even, which adds up
over a match. So the two are mixed: (1 − w) G(λ) + w G(1).

The values must be those of the network that is about to learn: targets from the one before it pull it back, and it
learns far less. The luck may be older, since its mean is zero whatever measured it.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skyjo_agents.value.evaluators.queue import (
    EVERY_SEAT,
    MARGIN,
    MARGIN_SCALE,
    QUERY,
    WIN,
    Evaluator,
    is_frozen,
    write_query,
)
from skyjo_agents.value.features.shared import ROUND_POINTS, up_next
from skyjo_agents.value.search.control_variates import move_luck, plan_draws, sample_keys
from skyjo_agents.value.search.expectimax import PLAN
from skyjo_agents.value.search.values import before_first_discard, deal_values, reveal_values, state_values, wanted
from skyjo_env import Rules
from skyjo_env.engine.chance import below, derive
from skyjo_env.engine.knowledge import afterstate
from skyjo_env.engine.moves import MOVE
from skyjo_env.engine.rules import turns_card_up
from skyjo_env.engine.state import DRAW, GAME, NOBODY, OVER, TABLE, UNKNOWN, Array, Table, take
from skyjo_env.jit import assign, kernel
from skyjo_env.records.integrity import as_bytes, check_games, check_indices, restore_array
from skyjo_env.records.match_log import MatchLog

MOST_SEATS = 2  # that a position is learnt from
_REVEAL_SAMPLES = 128
_LAST_SPREAD, _VARIANCE_A_POINT = 4.0, 7.0  # of a lead, at the target and for each point short of it
_SEATS_KEY = -4  # under a match's key

# What follows a position: moves; the last cards turned up; a round's first discard; or nothing in this trajectory.
MOVES, REVEAL, DEAL, NOTHING = range(4)
LINK = np.dtype(
    [
        ("match", "i4"),
        ("follows", "i1"),
        ("explored", "?"),  # a random move followed, so what came next says nothing about it
    ],
    align=True,
)


DECISION = np.dtype([("plan", PLAN), ("explored", "?")], align=True)


class Trajectories(NamedTuple):
    """Stretches of matches at one table size, with the luck of each move."""

    log: MatchLog
    learners: Array  # [stretches]: the seat, or NOBODY in self-play
    luck: Array  # [moves, players, 2]
    explored: Array  # [moves]: whether it was random


def with_luck(evaluator: Evaluator, log: MatchLog, learners: Array, decisions: Array) -> Trajectories:
    """`decisions` has one for each of the learner's moves."""
    steps = log.replay(with_steps=True).steps
    whose, plans = wanted(EVERY_SEAT, learners[steps["match"]]), np.empty(len(steps), PLAN)
    explored, unplanned = np.zeros(len(steps), bool), np.zeros(len(steps), bool)
    _spread_decisions(steps, whose, decisions, plans, explored, unplanned)
    plan_draws(evaluator, steps, np.flatnonzero(unplanned), whose, plans)
    return Trajectories(log, learners, move_luck(evaluator, steps, plans, whose, log.seats.shape[1]), explored)


def joined_logs(logs: Sequence[MatchLog], order: Array) -> MatchLog:
    starts = np.concatenate([log.starts.view(np.uint8) for log in logs]).view(GAME)
    moves, done = np.zeros((len(order), max(log.moves.shape[1] for log in logs)), MOVE), 0
    for log in logs:
        moves[done : done + len(log), : log.moves.shape[1]], done = log.moves, done + len(log)
    seats, lengths = np.concatenate([log.seats for log in logs]), np.concatenate([log.lengths for log in logs])
    return MatchLog(take(starts, order), seats[order], moves[order], lengths[order])


def joined(parts: Sequence[Trajectories]) -> Trajectories:
    logs, *arrays = zip(*parts, strict=True)
    return Trajectories(joined_logs(logs, np.arange(sum(map(len, logs)))), *map(np.concatenate, arrays))


def trajectories_state(trajectories: Trajectories) -> dict[str, Any]:
    return trajectories._asdict() | {"log": vars(trajectories.log) | {"starts": as_bytes(trajectories.log.starts)}}


def restore_trajectories(saved: dict[str, Any], allowed: Iterable[Rules], players: int) -> Trajectories:
    lengths, moves = saved["log"]["lengths"].astype(np.int64), saved["log"]["moves"].astype(MOVE)
    check_indices(lengths, 0, moves.shape[1])
    count, steps = len(moves), int(lengths.sum())
    log = MatchLog(np.zeros(count, GAME), np.zeros((count, players), np.int64), moves, np.zeros(count, np.int64))
    restored = Trajectories(log, np.zeros(count, np.int64), np.zeros((steps, players, 2)), np.zeros(steps, bool))
    for name, array in [*vars(log).items(), *list(restored._asdict().items())[1:]]:
        restore_array(array, (saved | saved["log"])[name])
    check_games(log.starts, allowed)
    check_indices(restored.learners, NOBODY, players - 1)
    return restored


@kernel
def _spread_decisions(
    steps: Array, whose: Array, decisions: Array, plans: Array, explored: Array, unplanned: Array
) -> None:
    """The learner planned its own draws as it chose them. An opponent's are still to be planned."""
    made = 0
    for index in range(len(steps)):
        if is_frozen(whose[index].learner, steps[index].table.to_move):
            unplanned[index] = steps[index].action == DRAW
        else:
            assign(plans[index], decisions[made].plan)
            explored[index], made = decisions[made].explored, made + 1


class Experience(NamedTuple):
    queries: Array  # a position and a seat in each
    targets: Array  # [n, 2] float32, in the units of a network's outputs, but with a chance for its logit
    turns: int
    rounds: Array  # the scored tables


def experience(
    evaluator: Evaluator, played: Trajectories, trace: float, monte_carlo_weight: float, prior_weight: float = 0.0
) -> Experience:
    log, players = played.log, played.log.seats.shape[1]
    finals, rounds, steps = log.replay(with_steps=True)
    luck, explored = played.luck, played.explored
    most = len(log) + 2 * (len(steps) + len(rounds))
    tables, links, one_step = np.empty(most, TABLE), np.zeros(most, LINK), np.zeros((most, players, 2))
    count = _list_positions(log.starts, log.lengths, finals, rounds, steps, explored, luck, tables, links, one_step)
    tables, links, one_step = tables[:count], links[:count], one_step[:count]
    whose = wanted(EVERY_SEAT, played.learners[links["match"]])
    values = state_values(evaluator, tables, whose, players)
    one_step[:-1] += values[1:]
    rows = np.flatnonzero(links["follows"] == DEAL)
    one_step[rows] = deal_values(evaluator, take(tables, rows), whose[rows], players)
    rows = np.flatnonzero(links["follows"] == REVEAL)
    ended, samples = take(tables, rows), np.full(len(rows), _REVEAL_SAMPLES)
    keys = sample_keys(log, links["match"][rows], ended)
    one_step[rows] = reveal_values(evaluator, ended, whose[rows], players, samples, keys)

    returns = lambda_returns(links, values, one_step, trace, monte_carlo_weight)
    queries, targets = np.empty(MOST_SEATS * count, QUERY), np.empty((MOST_SEATS * count, 2), np.float32)
    count = _write_samples(log.starts, tables, links, whose, returns, prior_weight, queries, targets)
    return Experience(queries[:count], targets[:count], int((steps["action"] >= DRAW).sum()), rounds["table"])


def lambda_returns(links: Array, values: Array, one_step: Array, trace: float, monte_carlo_weight: float) -> Array:
    """`[positions, players, 2]`, from each position's own value and its one-step target."""
    returns = one_step.copy()
    for fading, weight in (trace, 1 - monte_carlo_weight), (1.0, monte_carlo_weight):
        if weight:
            _add_later_errors(links, values, one_step, fading, weight, returns)
    return returns


@kernel
def _add_later_errors(
    links: Array, values: Array, one_step: Array, trace: float, weight: float, returns: Array
) -> None:
    for seat in range(values.shape[1]):
        for part in WIN, MARGIN:
            later = 0.0
            for index in range(len(links) - 1, -1, -1):
                link = links[index]
                if link.follows == NOTHING or link.explored:
                    later = 0.0
                    continue
                # A margin ends with its round, and a chance of winning with its match.
                if link.follows == REVEAL and (part == MARGIN or not _goes_on(links, index)):
                    later = 0.0
                returns[index, seat, part] += weight * trace * later
                later = one_step[index, seat, part] - values[index, seat, part] + trace * later


@kernel
def _goes_on(links: Array, index: int) -> bool:
    return bool(index + 1 < len(links) and links[index + 1].match == links[index].match)


@kernel
def _list_positions(
    starts: Array,
    lengths: Array,
    finals: Array,
    rounds: Array,
    steps: Array,
    explored: Array,
    luck: Array,
    tables: Array,
    links: Array,
    one_step: Array,
) -> int:
    """The afterstates along each trajectory, before a card shows and after. Each target loses its luck here."""
    at, index, scored = -1, 0, 0
    for match in range(len(starts)):
        at = _add(links, at, match, MOVES)
        assign(tables[at], starts[match].table)
        for left in range(lengths[match] - 1, -1, -1):
            step, following = steps[index], steps[index + 1].table if left else finals[match].table
            links[at].explored |= explored[index]
            if turns_card_up(step.table, step.action):
                at = _add(links, at, match, MOVES)
                afterstate(step.table, step.action, UNKNOWN, tables[at])
            for seat in range(luck.shape[1]):
                for part in WIN, MARGIN:
                    one_step[at, seat, part] -= luck[index, seat, part]
            if scored < len(rounds) and rounds[scored].step == index:
                at, scored = _add_round_end(step, rounds[scored].table, match, tables, links, at), scored + 1
            if step.action < DRAW and following.phase != OVER:
                at = _add(links, at, match, MOVES)
                assign(tables[at], following)
            index += 1
        if links[at].follows == MOVES:
            links[at].follows = NOTHING
    return at + 1


@kernel
def _add(links: Array, at: int, match: int, follows: int) -> int:
    links[at + 1].match, links[at + 1].follows = match, follows
    return at + 1


@kernel
def _add_round_end(last: Any, scored: Any, match: int, tables: Array, links: Array, at: int) -> int:
    at = _add(links, at, match, REVEAL)
    afterstate(last.table, last.action, last.card, tables[at])
    if scored.phase != OVER:
        at = _add(links, at, match, DEAL)
        before_first_discard(scored, tables[at])
    return at


@kernel
def _write_samples(
    starts: Array,
    tables: Array,
    links: Array,
    whose: Array,
    returns: Array,
    prior_weight: float,
    queries: Array,
    targets: Array,
) -> int:
    """Always for the seat that has just moved, by whose value moves are chosen; at larger tables for another too."""
    count = 0
    for index in range(len(tables)):
        table, link, players = tables[index], links[index], returns.shape[1]
        if link.follows == NOTHING or link.explored:
            continue
        lot = derive(derive(derive(starts[link.match].secret.key, _SEATS_KEY), table.round), table.turns)
        for sample in range(1 if players == 2 else MOST_SEATS):
            seat = (up_next(table) + (below(lot, players - 1) if sample else players - 1)) % players
            write_query(queries[count], table, seat, whose[index].learner)
            win = returns[index, seat, WIN]  # may lie outside 0 to 1; clipping would understate leads
            targets[count, WIN] = win + prior_weight * (_prior(table, seat, returns[index, :, MARGIN]) - win)
            targets[count, MARGIN] = returns[index, seat, MARGIN] / MARGIN_SCALE
            count += 1
    return count


@kernel
def _prior(table: Table, seat: int, margins: Array) -> float:
    """A rough chance of winning, by a softmax over the totals that these margins would lead to."""
    players, worst = table.rules.num_players, 0
    for player in range(players):
        worst = max(worst, table.totals[player])
    room = min(table.rules.target_score - worst, ROUND_POINTS * (table.rules.max_rounds - table.round))
    spread, odds = math.sqrt(_LAST_SPREAD**2 + _VARIANCE_A_POINT * room), 0.0
    for player in range(players):
        gained = (margins[player] - margins[seat]) * (players - 1) / players
        odds += math.exp(min((table.totals[seat] - table.totals[player] + gained) / spread, 30.0))
    return 1 / odds
