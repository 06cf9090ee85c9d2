"""The training targets of `--algo td`: from trajectories to afterstates and their λ-returns.

A position's one-step target is the value of the next position, less the luck of the cards between the two. A card's
*luck* is a control variate: the value with the card that came, less the expected value. So the target is in effect the
expectation over every card that could have come. The TD error δ is that target less the position's own value, and the
λ-return is

    G(t) = target(t) + λ δ(t + 1) + λ² δ(t + 2) + ...

With λ = 1 it is the Monte Carlo return. The network's own noise biases each λ-return a little towards an even chance,
and that bias adds up over a match. So the two returns can be mixed: (1 − w) G(λ) + w G(1).

The values must come from the network that is about to learn. Values from the network of an iteration earlier undo part
of the last update, and it learns far less. The luck may come from an older network, since it has a mean of zero under
any value function.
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
from skyjo_env.engine.knowledge import afterstate, estimate, mean_face_down
from skyjo_env.engine.moves import MOVE
from skyjo_env.engine.rules import turns_card_up
from skyjo_env.engine.state import DRAW, GAME, NOBODY, OVER, SLOTS, TABLE, UNKNOWN, Array, Table, take
from skyjo_env.jit import assign, kernel
from skyjo_env.records.integrity import as_bytes, check_games, check_indices, restore_array
from skyjo_env.records.match_log import MatchLog

MOST_SEATS = 2  # a position gives a sample for this many seats at most
_REVEAL_SAMPLES = 128  # how many outcomes of a round's final reveal are sampled
_FINAL_SPREAD = 4.0  # in points: the standard deviation of a lead once a total is at the target score
_VARIANCE_A_POINT = 7.0  # what each point short of the target score adds to the variance of a lead
_SEATS_KEY = -4  # the random stream, under a match's key, that picks a position's second seat

# What follows a position: moves; the last cards turned up; a round's first discard; or nothing in this trajectory.
MOVES, REVEAL, DEAL, NOTHING = range(4)
LINK = np.dtype(
    [
        ("match", "i4"),
        ("follows", "i1"),
        ("explored", "?"),  # a random move followed, so the next position says nothing about this one's value
    ],
    align=True,
)

# A record of one of the learner's moves: its plan for each card that a draw may bring, and whether the move was random.
DECISION = np.dtype([("plan", PLAN), ("explored", "?")], align=True)


class Trajectories(NamedTuple):
    """Parts of matches with one number of players, and each move's luck.

    Luck is a control variate: the value with the card that the move drew or turned up, less the expected value.
    """

    log: MatchLog
    learners: Array  # [parts]: the learner's seat, or NOBODY in self-play
    luck: Array  # [moves, players, 2]
    explored: Array  # [moves]: whether the move was random


def with_luck(evaluator: Evaluator, log: MatchLog, learners: Array, decisions: Array) -> Trajectories:
    """Compute each move's luck: the value with the card that it drew or turned up, less the expected value.

    The TD targets subtract this as a control variate.

    Args:
        evaluator: The values by which luck is measured.
        log: Parts of matches at one table size.
        learners: For each part, the learner's seat, or NOBODY in self-play.
        decisions: For each of the learner's moves, in the log's order: whether it was random, and the search's best
            move and value for each card that a draw could bring.

    Returns:
        The log with its luck.
    """
    steps = log.replay(with_steps=True).steps
    whose = wanted(EVERY_SEAT, learners[steps["match"]])
    plans = np.empty(len(steps), PLAN)
    explored = np.zeros(len(steps), bool)
    unplanned = np.zeros(len(steps), bool)
    _spread_decisions(steps, whose, decisions, plans, explored, unplanned)
    plan_draws(evaluator, steps, np.flatnonzero(unplanned), whose, plans)
    return Trajectories(log, learners, move_luck(evaluator, steps, plans, whose, log.seats.shape[1]), explored)


def joined_logs(logs: Sequence[MatchLog], order: Array) -> MatchLog:
    """Concatenate the logs of matches into one log, whose match `i` is match `order[i]` of the concatenation."""
    starts = np.concatenate([log.starts.view(np.uint8) for log in logs]).view(GAME)
    moves = np.zeros((len(order), max(log.moves.shape[1] for log in logs)), MOVE)
    done = 0
    for log in logs:
        moves[done : done + len(log), : log.moves.shape[1]] = log.moves
        done += len(log)
    seats = np.concatenate([log.seats for log in logs])
    lengths = np.concatenate([log.lengths for log in logs])
    return MatchLog(take(starts, order), seats[order], moves[order], lengths[order])


def joined(parts: Sequence[Trajectories]) -> Trajectories:
    """Concatenate trajectories of one table size."""
    logs, *arrays = zip(*parts, strict=True)
    return Trajectories(joined_logs(logs, np.arange(sum(map(len, logs)))), *map(np.concatenate, arrays))


def trajectories_state(trajectories: Trajectories) -> dict[str, Any]:
    """Return the trajectories as plain arrays, for saving."""
    return trajectories._asdict() | {"log": vars(trajectories.log) | {"starts": as_bytes(trajectories.log.starts)}}


def restore_trajectories(saved: dict[str, Any], allowed: Iterable[Rules], players: int) -> Trajectories:
    """Rebuild what `trajectories_state` returned, and check that its games are possible under the `allowed` rules."""
    lengths = saved["log"]["lengths"].astype(np.int64)
    moves = saved["log"]["moves"].astype(MOVE)
    check_indices(lengths, 0, moves.shape[1])
    count = len(moves)
    steps = int(lengths.sum())
    log = MatchLog(np.zeros(count, GAME), np.zeros((count, players), np.int64), moves, np.zeros(count, np.int64))
    for name, array in vars(log).items():
        restore_array(array, saved["log"][name])
    restored = Trajectories(log, np.zeros(count, np.int64), np.zeros((steps, players, 2)), np.zeros(steps, bool))
    for name in "learners", "luck", "explored":
        restore_array(getattr(restored, name), saved[name])
    check_games(log.starts, allowed)
    check_indices(restored.learners, NOBODY, players - 1)
    return restored


@kernel
def _spread_decisions(
    steps: Array, whose: Array, decisions: Array, plans: Array, explored: Array, unplanned: Array
) -> None:
    """Copy what was recorded about each of the learner's moves to that move's row among all the replayed `steps`.

    `decisions` has a row only for the learner's moves. From it, `plans` gets the best move and value for each card that
    a draw could bring, and `explored` whether the move was random. A fixed opponent's draws have no such record, so
    they are marked in `unplanned` for the caller to search.
    """
    made = 0
    for index in range(len(steps)):
        if is_frozen(whose[index].learner, steps[index].table.to_move):
            unplanned[index] = steps[index].action == DRAW
        else:
            assign(plans[index], decisions[made].plan)
            explored[index] = decisions[made].explored
            made += 1


class Experience(NamedTuple):
    """The training samples that are made from trajectories: afterstates and their value targets."""

    queries: Array  # [n]: a position, and the seat whose value is learnt
    targets: Array  # [n, 2] float32: the chance of winning, and the margin / MARGIN_SCALE
    turns: int  # how many turns were played
    rounds: Array  # the scored table of each round that ended


def experience(
    evaluator: Evaluator,
    played: Trajectories,
    trace: float,
    monte_carlo_weight: float,
    win_prior_weight: float = 0.0,
    lead_weight: float = 0.0,
) -> Experience:
    """Turn trajectories into training samples.

    Args:
        evaluator: The values to bootstrap from: those of the network that is about to learn.
        played: The trajectories.
        trace: λ of the λ-return.
        monte_carlo_weight: The weight of the Monte Carlo return; the λ-return has the rest.
        win_prior_weight: The weight, in a target for the chance of winning, of a rough estimate from the margins.
        lead_weight: The weight, in a target for the margin, of the seat's current lead in expected sums.

    Returns:
        The afterstates with their targets, and figures for the log.
    """
    log = played.log
    players = log.seats.shape[1]
    finals, rounds, steps = log.replay(with_steps=True)
    most = len(log) + 2 * (len(steps) + len(rounds))
    tables = np.empty(most, TABLE)
    links = np.zeros(most, LINK)
    one_step = np.zeros((most, players, 2))
    count = _list_positions(
        log.starts, log.lengths, finals, rounds, steps, played.explored, played.luck, tables, links, one_step
    )
    tables, links, one_step = tables[:count], links[:count], one_step[:count]

    whose = wanted(EVERY_SEAT, played.learners[links["match"]])
    values = state_values(evaluator, tables, whose, players)
    one_step[:-1] += values[1:]
    deals = np.flatnonzero(links["follows"] == DEAL)
    one_step[deals] = deal_values(evaluator, take(tables, deals), whose[deals], players)
    reveals = np.flatnonzero(links["follows"] == REVEAL)
    ended = take(tables, reveals)
    keys = sample_keys(log, links["match"][reveals], ended)
    samples = np.full(len(reveals), _REVEAL_SAMPLES)
    one_step[reveals] = reveal_values(evaluator, ended, whose[reveals], players, samples, keys)

    returns = lambda_returns(links, values, one_step, trace, monte_carlo_weight)
    queries = np.empty(MOST_SEATS * count, QUERY)
    targets = np.empty((MOST_SEATS * count, 2), np.float32)
    count = _write_samples(log.starts, tables, links, whose, returns, win_prior_weight, lead_weight, queries, targets)
    turns = int((steps["action"] >= DRAW).sum())
    return Experience(queries[:count], targets[:count], turns, rounds["table"])


def lambda_returns(links: Array, values: Array, one_step: Array, trace: float, monte_carlo_weight: float) -> Array:
    """Compute each position's λ-return, mixed with its Monte Carlo return.

    Args:
        links: A `LINK` record for each position, in the order of play: its match, the kind of event that follows it,
            and whether the next move was random.
        values: The positions' own values, `[positions, players, 2]`. The last axis has the chance of winning the match
            and the round's score margin.
        one_step: The positions' one-step TD targets, of the same shape.
        trace: λ of the λ-return.
        monte_carlo_weight: The weight of the Monte Carlo return; the λ-return has the rest.

    Returns:
        The returns, of the same shape as `values`.
    """
    returns = one_step.copy()
    for fading, weight in (trace, 1 - monte_carlo_weight), (1.0, monte_carlo_weight):
        if weight:
            _add_later_errors(links, values, one_step, fading, weight, returns)
    return returns


@kernel
def _add_later_errors(
    links: Array, values: Array, one_step: Array, trace: float, weight: float, returns: Array
) -> None:
    """Add to each position's entry in `returns` the discounted sum of the later positions' TD errors, times `weight`.

    The TD error of the position k steps later is discounted by `trace` (λ) to the power k.
    """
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
    """Return whether positions `index` and `index + 1` of the trajectories are both in the same match."""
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
    """Write the positions (afterstates) of all the trajectories into `tables`, and return their number.

    A move that turns a card up gives two positions: one with the card still unknown, and one with it shown. `links`
    gets each position's match and the kind of event that follows the position. `one_step` will hold the positions' TD
    targets. This function only subtracts from it the control variate (`luck`) of the cards that came next.
    """
    at = -1  # the latest position
    index = 0  # the next step
    scored = 0  # the next round to end
    for match in range(len(starts)):
        at = _add(links, at, match, MOVES)
        assign(tables[at], starts[match].table)
        for left in range(lengths[match] - 1, -1, -1):
            step = steps[index]
            following = steps[index + 1].table if left else finals[match].table
            links[at].explored |= explored[index]
            if turns_card_up(step.table, step.action):
                at = _add(links, at, match, MOVES)
                afterstate(step.table, step.action, UNKNOWN, tables[at])
            for seat in range(luck.shape[1]):
                for part in WIN, MARGIN:
                    one_step[at, seat, part] -= luck[index, seat, part]
            if scored < len(rounds) and rounds[scored].step == index:
                at = _add_round_end(step, rounds[scored].table, match, tables, links, at)
                scored += 1
            if step.action < DRAW and following.phase != OVER:
                at = _add(links, at, match, MOVES)
                assign(tables[at], following)
            index += 1
        if links[at].follows == MOVES:
            links[at].follows = NOTHING
    return at + 1


@kernel
def _add(links: Array, at: int, match: int, follows: int) -> int:
    """Append a position to a trajectory's `links`, after the latest one at index `at`, and return the new index.

    The entry records the position's `match`, and the kind of event that `follows` it, such as moves or a new deal.
    """
    links[at + 1].match = match
    links[at + 1].follows = follows
    return at + 1


@kernel
def _add_round_end(last: Any, scored: Any, match: int, tables: Array, links: Array, at: int) -> int:
    """Append the positions at a round's end to `tables` and `links`, and return the index of the last one.

    The first is the position after the round's last move, before the remaining face-down cards are turned up. If the
    match goes on, the second is the next round's start, before its first discard is turned up.
    """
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
    win_prior_weight: float,
    lead_weight: float,
    queries: Array,
    targets: Array,
) -> int:
    """Write the training samples, as afterstates in `queries` and their `targets`, and return their number.

    Each position gives a sample for the seat that has just moved, since moves are chosen by that seat's value. With
    more than two players, it also gives a sample for a random other seat. A position gives no sample if it is followed
    by a random move, or by nothing.
    """
    players = returns.shape[1]
    count = 0
    for index in range(len(tables)):
        table = tables[index]
        link = links[index]
        if link.follows == NOTHING or link.explored:
            continue
        lot = derive(derive(derive(starts[link.match].secret.key, _SEATS_KEY), table.round), table.turns)
        for sample in range(1 if players == 2 else MOST_SEATS):
            seat = (up_next(table) + (below(lot, players - 1) if sample else players - 1)) % players
            write_query(queries[count], table, seat, whose[index].learner)
            win = returns[index, seat, WIN]  # may lie outside 0 to 1; clipping would understate leads
            margin = returns[index, seat, MARGIN]
            win += win_prior_weight * (_rough_win_chance(table, seat, returns[index, :, MARGIN]) - win)
            if lead_weight:
                margin += lead_weight * (_lead(table, seat) - margin)
            targets[count, WIN] = win
            targets[count, MARGIN] = margin / MARGIN_SCALE
            count += 1
    return count


@kernel
def _lead(table: Table, seat: int) -> float:
    """Return the mean expected sum of the opponents' cards, less that of the seat's own cards."""
    players = table.rules.num_players
    lead = 0.0
    for player in range(players):
        points = estimate(table, player)
        for slot in range(SLOTS):
            if table.grid[player, slot] == UNKNOWN:  # about to show, and so neither face up nor face down
                points += mean_face_down(table)
        lead += -points if player == seat else points / (players - 1)
    return lead


@kernel
def _rough_win_chance(table: Table, seat: int, margins: Array) -> float:
    """Estimate the seat's chance of winning the match, by a softmax over the players' projected totals.

    `margins` has each player's expected lead in this round's score, which is applied to the current totals.
    """
    players = table.rules.num_players
    worst = 0
    for player in range(players):
        worst = max(worst, table.totals[player])
    points_to_go = min(table.rules.target_score - worst, ROUND_POINTS * (table.rules.max_rounds - table.round))
    spread = math.sqrt(_FINAL_SPREAD**2 + _VARIANCE_A_POINT * points_to_go)
    odds = 0.0
    for player in range(players):
        gained = (margins[player] - margins[seat]) * (players - 1) / players
        odds += math.exp(min((table.totals[seat] - table.totals[player] + gained) / spread, 30.0))
    return 1 / odds
