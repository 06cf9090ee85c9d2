"""Luck as a control variate, and the truncated rollouts that use it.

The *luck* of a chance event is the value of the outcome that came, less the expected value under the true odds. Its
mean is zero whatever the evaluator says, so subtracting it from a result keeps the expectation and lowers the variance
(Burch and others, "AIVAT", 2018). Evaluation, `td`'s targets and the rollouts here all subtract it.
"""

from typing import NamedTuple

import numpy as np

from skyjo_agents.value.evaluators.queue import EVERY_SEAT, MARGIN, WIN, Evaluator, enqueue_seats, run_stage
from skyjo_agents.value.search.expectimax import ODDS, PLAN, lots_after, playout_choices
from skyjo_agents.value.search.values import deal_values, reveal_values, scored_values, state_values, wanted
from skyjo_env.engine import play
from skyjo_env.engine.chance import derive
from skyjo_env.engine.knowledge import afterstate, draw_odds, flip_odds
from skyjo_env.engine.moves import FORFEIT
from skyjo_env.engine.rules import advance, turns_card_up
from skyjo_env.engine.state import (
    DRAW,
    GAME,
    LOWEST,
    NOBODY,
    REVEAL,
    ROWS,
    TABLE,
    UNKNOWN,
    VALUES,
    Array,
    tables_at,
)
from skyjo_env.jit import assign, kernel, scratch
from skyjo_env.records.match_log import STEP, MatchLog

_REVEAL_SAMPLES = 225  # enough to enumerate every outcome of two cards
_ROLLOUT_SAMPLES = 48  # samples of the final reveal, for a rollout that reaches a round's end
_SAMPLES_KEY = -3  # samples must be independent of the real cards, whose keys count up from 0
_MATCHES_AT_ONCE = 16


class Luck(NamedTuple):
    """Each seat's control variate in each match: what chance events added to its value, beyond their expectation.

    Both arrays are `[matches, players]`.
    """

    margin: Array  # in points, summed over the match's rounds
    win: Array  # in shares of the win


def match_luck(evaluator: Evaluator, log: MatchLog) -> Luck:
    """Return each seat's luck in each match: the sum, over chance events, of the outcome's value less its expectation.

    The events are each round's first discard, random tie-breaks for who starts, draws, flips and final reveals.

    The matches must have been dealt at random, and not from a stacked deck.
    """
    parts = [log[start : start + _MATCHES_AT_ONCE] for start in range(0, len(log), _MATCHES_AT_ONCE)]
    luck = np.concatenate([_match_luck(evaluator, part) for part in parts])
    return Luck(luck[..., MARGIN], luck[..., WIN])


def _match_luck(evaluator: Evaluator, log: MatchLog) -> Array:
    _, rounds, steps = log.replay(with_steps=True)
    by_match = np.zeros((*log.seats.shape, 2))
    np.add.at(by_match, steps["match"], step_luck(evaluator, log, rounds, steps))
    return by_match


def step_luck(evaluator: Evaluator, log: MatchLog, rounds: Array, steps: Array) -> Array:
    """Return the luck of each replayed move: the value of its chance outcome, less the expected value.

    The result is `[steps, players, 2]`, for the chance of winning and the score margin. The luck of a round's deal is
    added to its first move, and the luck of its final reveal to its last move.
    """
    players = log.seats.shape[1]
    whose = wanted(EVERY_SEAT, np.full(len(steps), NOBODY))
    plans = np.empty(len(steps), PLAN)
    plan_draws(evaluator, steps, np.flatnonzero(steps["action"] == DRAW), whose, plans)
    luck = move_luck(evaluator, steps, plans, whose, players)

    slots = ROWS * steps["table"]["rules"]["columns"].astype(np.int64)
    deals = np.flatnonzero(steps["table"]["face_down"][:, 0] == (1 << slots) - 1)
    dealt = tables_at(steps, deals), whose, players
    luck[deals] += state_values(evaluator, *dealt) - deal_values(evaluator, *dealt)

    ends = np.flatnonzero(steps["action"][rounds["step"]] != FORFEIT)
    last = rounds["step"][ends].astype(np.int64)
    unrevealed = np.empty(len(ends), TABLE)
    _afterstates(steps, last, unrevealed)
    keys = sample_keys(log, rounds["match"][ends], unrevealed)
    most = np.full(len(ends), _REVEAL_SAMPLES)
    luck[last] += scored_values(evaluator, tables_at(rounds, ends), whose, players)
    if evaluator.style.exact:
        luck[last] -= state_values(evaluator, unrevealed, whose, players)
    else:
        luck[last] -= reveal_values(evaluator, unrevealed, whose, players, most, keys)
    return luck


def sample_keys(log: MatchLog, matches: Array, tables: Array) -> Array:
    """Return a seed for each state, for sampling the face-down cards that are revealed at its round's end.

    The seed depends only on the match and the round.
    """
    pairs = zip(log.starts["secret"]["key"][matches].tolist(), tables["round"].tolist(), strict=True)
    return np.array([derive(derive(key, _SAMPLES_KEY), number) for key, number in pairs], np.int64)


def plan_draws(evaluator: Evaluator, steps: Array, rows: Array, whose: Array, plans: Array) -> None:
    """For each logged draw `steps[rows]`, search for the best move with each card that could have been drawn.

    `steps` has one record for each move played, with the game state before it. The best moves and their values are
    written into `plans[rows]`.
    """
    copy_plans(playout_choices(evaluator, tables_at(steps, rows), whose["learner"][rows].astype(np.int64)), rows, plans)


def move_luck(evaluator: Evaluator, steps: Array, plans: Array, whose: Array, players: int) -> Array:
    """Return the luck of each logged move in `steps`: the value with the card that it got, less the expected value.

    That card is the one that the move drew or turned up. The result is `[steps, players, 2]`, for the chance of winning
    and the score margin. For a draw, `plans` must hold the best move and its value with each card that could have come.
    `whose` says which seats' values are wanted.
    """
    luck = np.zeros((len(steps), players, 2))
    run_stage(evaluator, _list_outcomes, luck.reshape(-1, 2), steps, plans, whose, luck)
    return luck


@kernel
def copy_plans(choices: Array, rows: Array, plans: Array) -> None:
    """Copy each search result's best move and value for every drawable card to `plans`, at the given `rows`."""
    for index in range(len(rows)):
        assign(plans[rows[index]], choices[index].plan)


@kernel
def _afterstates(steps: Array, rows: Array, tables: Array) -> None:
    for index in range(len(rows)):
        step = steps[rows[index]]
        afterstate(step.table, step.action, step.card, tables[index])


@kernel
def _list_outcomes(
    queries: Array, start: int, steps: Array, plans: Array, whose: Array, luck: Array
) -> tuple[int, int]:
    """Queue for evaluation the afterstate of every chance outcome that each move could have had. For `run_stage`.

    The outcomes are the card that is drawn or turned up, and who starts after a tied opening. An outcome's weight is 1
    if it happened and 0 if not, less its probability. So the weighted values sum to the move's control variate.
    """
    count = 0
    odds = scratch(ODDS)
    holding = scratch(TABLE)
    after = scratch(TABLE)
    for row in range(start, len(steps)):
        step = steps[row]
        plan = plans[row]
        seats = whose[row].seats
        learner = whose[row].learner
        table = step.table
        mover = step.table.to_move
        drawn = step.action == DRAW
        if count + VALUES * table.rules.num_players**2 > len(queries):
            return count, row
        if drawn:
            draw_odds(table, odds.of)
        elif turns_card_up(table, step.action):
            flip_odds(table, odds.of)
        else:
            continue
        for index in range(VALUES):
            card = LOWEST + index
            weight = (LOWEST + index == step.card) - odds.of[index]
            if not odds.of[index]:
                continue
            if not drawn:
                lots = lots_after(table, step.action, card)
                for lot in range(lots):
                    assign(after, table)
                    advance(after, step.action, card, lot)
                    share = weight / lots
                    if lots > 1 and card == step.card and _goes_on(steps, row):
                        share += (after.starter == steps[row + 1].table.starter) - 1 / lots
                    count = enqueue_seats(queries, count, after, seats, learner, row, share)
                continue
            # The plan has the mover's values; with two players, the other's luck is the opposite.
            for part in WIN, MARGIN:
                luck[row, mover, part] += weight * plan.values[index, part]
                if table.rules.num_players == 2:
                    luck[row, 1 - mover, part] = -luck[row, mover, part]
            if table.rules.num_players > 2:
                afterstate(table, DRAW, card, holding)
                afterstate(holding, plan.actions[index], UNKNOWN, after)
                count = enqueue_seats(queries, count, after, seats & ~(1 << mover), learner, row, weight)
    return count, NOBODY


@kernel
def _goes_on(steps: Array, row: int) -> bool:
    """Return whether the logged move `steps[row]` is followed in `steps` by another move of the same match."""
    return bool(row + 1 < len(steps) and steps[row + 1].match == steps[row].match)


def rollouts(evaluator: Evaluator, tables: Array, learners: Array, first: Array, keys: Array, turns: int) -> Array:
    """Play a truncated rollout from each state, and return its value for the player who moves first in it.

    The result is `[states, 2]`: the chance of winning and the score margin. To reduce variance, the luck of the cards
    drawn and turned up is subtracted as a control variate.

    A rollout plays its action in `first`, the rest of that turn, and `turns` more turns. Its entry of `keys` seeds the
    determinization, which is the deal of the hidden cards.
    """
    count = len(tables)
    players = int(tables[0]["rules"]["num_players"])
    games = np.empty(count, GAME)
    movers = tables["to_move"].astype(np.int64)
    games["secret"]["key"] = keys
    play.begin_at_positions(games, np.arange(count), tables)
    most = count * 2 * (turns + 1)
    steps = np.empty(most, STEP)
    plans = np.empty(most, PLAN)
    made = 0
    rows = np.arange(count)
    running = count
    while running:
        choices = playout_choices(evaluator, tables_at(games, rows[:running]), learners[rows[:running]])
        if not made:
            choices["best"] = first
        moved = running
        running = _move(games, tables, turns, choices, rows, steps[made:], plans[made:])
        made += moved
    whose = wanted(1 << movers, learners)
    matches = steps["match"][:made]
    values = _leaf_values(evaluator, games, whose, players, keys)
    np.subtract.at(values, matches, move_luck(evaluator, steps[:made], plans, whose[matches], players))
    return values[np.arange(count), movers]


def _leaf_values(evaluator: Evaluator, games: Array, whose: Array, players: int, keys: Array) -> Array:
    """Return the values of the games in the states where their rollouts stopped.

    The result is `[games, players, 2]`: the chance of winning and the score margin. A rollout stops between turns, or
    after the round's last move. In the second case, the values are averaged over the cards still face down.
    """
    values = np.empty((len(games), players, 2))
    ended = games["table"]["phase"] == REVEAL
    if len(rows := np.flatnonzero(~ended)):
        values[rows] = state_values(evaluator, tables_at(games, rows), whose[rows], players)
    if len(rows := np.flatnonzero(ended)):
        most = np.full(len(rows), _ROLLOUT_SAMPLES)
        sample_keys = np.array([derive(key, -1) for key in keys[rows].tolist()])
        values[rows] = reveal_values(evaluator, tables_at(games, rows), whose[rows], players, most, sample_keys)
    return values


@kernel
def _move(games: Array, roots: Array, turns: int, choices: Array, rows: Array, steps: Array, plans: Array) -> int:
    """Play one action in each running rollout: the best one in its expectimax result in `choices`.

    The state, the action and the card that it brought are logged in `steps`. `plans` gets the search's best move with
    each card that could have been drawn. A rollout stops at the round's end, or `turns` turns after the turn of its
    starting state in `roots`.

    Returns the number of rollouts that go on, whose indices are moved to the front of `rows`.
    """
    running = 0
    for index in range(len(choices)):
        row = rows[index]
        step = steps[index]
        action = choices[index].best
        game = games[row]
        assign(step.table, game.table)
        assign(plans[index], choices[index].plan)
        step.action = action
        step.card = play.card_under(game, action)
        step.match = row
        play.move(game, action)
        if action == DRAW:
            step.card = game.table.held
        if game.table.phase != REVEAL and game.table.turns <= roots[row].turns + turns:
            rows[running] = row
            running += 1
    return running
