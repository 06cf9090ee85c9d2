"""Luck, as a control variate: at each chance event, the value of what came less its expectation under the true odds.

Each term has a mean of zero whatever the evaluator says, so subtracting it changes no expectation, only the variance
(Burch and others, "AIVAT", 2018). Evaluation and training rest on this, and so do the truncated rollouts here.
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

_REVEAL_SAMPLES = 225  # every way that two cards can fall
_ROLLOUT_SAMPLES = 48  # for a rollout that reaches a round's end
_SAMPLES_KEY = -3  # samples must be independent of the real cards, whose keys count up from 0
_MATCHES_AT_ONCE = 16


class Luck(NamedTuple):
    """What chance gave each seat, as `[matches, players]`."""

    margin: Array  # in points, summed over the match's rounds
    win: Array  # in shares of the win


def match_luck(evaluator: Evaluator, log: MatchLog) -> Luck:
    """Each seat's luck at the first discards, lots, draws, flips and final reveals. No deck may be stacked."""
    parts = [log[start : start + _MATCHES_AT_ONCE] for start in range(0, len(log), _MATCHES_AT_ONCE)]
    luck = np.concatenate([_match_luck(evaluator, part) for part in parts])
    return Luck(luck[..., MARGIN], luck[..., WIN])


def _match_luck(evaluator: Evaluator, log: MatchLog) -> Array:
    _, rounds, steps = log.replay(with_steps=True)
    by_match = np.zeros((*log.seats.shape, 2))
    np.add.at(by_match, steps["match"], step_luck(evaluator, log, rounds, steps))
    return by_match


def step_luck(evaluator: Evaluator, log: MatchLog, rounds: Array, steps: Array) -> Array:
    """`[steps, players, 2]`: the luck of each step of the log's replay, deals and reveals included."""
    players, whose = log.seats.shape[1], wanted(EVERY_SEAT, np.full(len(steps), NOBODY))
    plans = np.empty(len(steps), PLAN)
    plan_draws(evaluator, steps, np.flatnonzero(steps["action"] == DRAW), whose, plans)
    luck = move_luck(evaluator, steps, plans, whose, players)

    slots = ROWS * steps["table"]["rules"]["columns"].astype(np.int64)
    deals = np.flatnonzero(steps["table"]["face_down"][:, 0] == (1 << slots) - 1)
    dealt = tables_at(steps, deals), whose, players
    luck[deals] += state_values(evaluator, *dealt) - deal_values(evaluator, *dealt)

    ends = np.flatnonzero(steps["action"][rounds["step"]] != FORFEIT)
    last, unrevealed = rounds["step"][ends].astype(np.int64), np.empty(len(ends), TABLE)
    _afterstates(steps, last, unrevealed)
    keys, most = sample_keys(log, rounds["match"][ends], unrevealed), np.full(len(ends), _REVEAL_SAMPLES)
    luck[last] += scored_values(evaluator, tables_at(rounds, ends), whose, players)
    if evaluator.style.exact:
        luck[last] -= state_values(evaluator, unrevealed, whose, players)
    else:
        luck[last] -= reveal_values(evaluator, unrevealed, whose, players, most, keys)
    return luck


def sample_keys(log: MatchLog, matches: Array, tables: Array) -> Array:
    """The keys by which the reveal of each table's round, in that match, is sampled."""
    pairs = zip(log.starts["secret"]["key"][matches].tolist(), tables["round"].tolist(), strict=True)
    return np.array([derive(derive(key, _SAMPLES_KEY), number) for key, number in pairs], np.int64)


def plan_draws(evaluator: Evaluator, steps: Array, rows: Array, whose: Array, plans: Array) -> None:
    """Fill these rows of `plans`, whose steps are draws, with what the evaluator would do with each card."""
    copy_plans(playout_choices(evaluator, tables_at(steps, rows), whose["learner"][rows].astype(np.int64)), rows, plans)


def move_luck(evaluator: Evaluator, steps: Array, plans: Array, whose: Array, players: int) -> Array:
    """`[steps, players, 2]`: the luck of the card that each step drew or turned up. A draw needs its plan."""
    luck = np.zeros((len(steps), players, 2))
    run_stage(evaluator, _list_outcomes, luck.reshape(-1, 2), steps, plans, whose, luck)
    return luck


@kernel
def copy_plans(choices: Array, rows: Array, plans: Array) -> None:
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
    """Each card, and each lot of a tied opening, that could have come: weighted by whether it did, less its odds."""
    count, odds, holding, after = 0, scratch(ODDS), scratch(TABLE), scratch(TABLE)
    for row in range(start, len(steps)):
        step, plan, seats, learner = steps[row], plans[row], whose[row].seats, whose[row].learner
        table, mover, drawn = step.table, step.table.to_move, step.action == DRAW
        if count + VALUES * table.rules.num_players**2 > len(queries):
            return count, row
        if drawn:
            draw_odds(table, odds.of)
        elif turns_card_up(table, step.action):
            flip_odds(table, odds.of)
        else:
            continue
        for index in range(VALUES):
            card, weight = LOWEST + index, (LOWEST + index == step.card) - odds.of[index]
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
            for part in WIN, MARGIN:  # the plan has the mover's values, and of two players the other's mirror them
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
    return bool(row + 1 < len(steps) and steps[row + 1].match == steps[row].match)


def rollouts(evaluator: Evaluator, tables: Array, learners: Array, first: Array, keys: Array, turns: int) -> Array:
    """`[n, 2]`: the mover's value, less luck, after `first` and `turns` more turns in the key's determinization."""
    count, players = len(tables), int(tables[0]["rules"]["num_players"])
    games, movers = np.empty(count, GAME), tables["to_move"].astype(np.int64)
    games["secret"]["key"] = keys
    play.begin_at_positions(games, np.arange(count), tables)
    most = count * 2 * (turns + 1)
    steps, plans, made = np.empty(most, STEP), np.empty(most, PLAN), 0
    rows, running = np.arange(count), count
    while running:
        choices = playout_choices(evaluator, tables_at(games, rows[:running]), learners[rows[:running]])
        if not made:
            choices["best"] = first
        made, running = made + running, _move(games, tables, turns, choices, rows, steps[made:], plans[made:])
    whose, matches = wanted(1 << movers, learners), steps["match"][:made]
    values = _leaf_values(evaluator, games, whose, players, keys)
    np.subtract.at(values, matches, move_luck(evaluator, steps[:made], plans, whose[matches], players))
    return values[np.arange(count), movers]


def _leaf_values(evaluator: Evaluator, games: Array, whose: Array, players: int, keys: Array) -> Array:
    values, ended = np.empty((len(games), players, 2)), games["table"]["phase"] == REVEAL
    if len(rows := np.flatnonzero(~ended)):
        values[rows] = state_values(evaluator, tables_at(games, rows), whose[rows], players)
    if len(rows := np.flatnonzero(ended)):
        most = np.full(len(rows), _ROLLOUT_SAMPLES)
        sample_keys = np.array([derive(key, -1) for key in keys[rows].tolist()])
        values[rows] = reveal_values(evaluator, tables_at(games, rows), whose[rows], players, most, sample_keys)
    return values


@kernel
def _move(games: Array, roots: Array, turns: int, choices: Array, rows: Array, steps: Array, plans: Array) -> int:
    """Make each chosen move, and note it as a step. The rows that go on move to the front, and are counted."""
    running = 0
    for index in range(len(choices)):
        row, step, action = rows[index], steps[index], choices[index].best
        game = games[row]
        assign(step.table, game.table)
        assign(plans[index], choices[index].plan)
        step.action, step.card, step.match = action, play.card_under(game, action), row
        play.move(game, action)
        if action == DRAW:
            step.card = game.table.held
        if game.table.phase != REVEAL and game.table.turns <= roots[row].turns + turns:
            rows[running], running = row, running + 1
    return running
