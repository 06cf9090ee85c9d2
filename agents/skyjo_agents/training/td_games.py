"""The games of `--algo td`, in compiled code: from weights to positions with the values that they should have had.

Each game leaves a trail of positions. A position's *backed-up* value is that of the next one, less the luck between
them: its expectation over every card that could have come. Its target adds the errors of those
that follow, each fading by λ. A network's noise alone would then pull every chance a little towards even at each step,
so a share of the target can take those errors unfaded.
"""

from typing import Any, TypeAlias

import numpy as np

from skyjo_agents.value.architecture import MARGIN_SCALE
from skyjo_agents.value.columns import NO_COLUMN
from skyjo_agents.value.features import FEATURES, describe
from skyjo_agents.value.inference import (
    MARGIN,
    OUTLOOK,
    SHEET,
    WIN,
    Outlook,
    Sheet,
    accumulate,
    appraise,
    begin,
    clear,
    is_frozen,
)
from skyjo_agents.value.luck import add_deal_luck, end_round_with_luck, move_with_luck
from skyjo_agents.value.moves import PLAN, choose, plan_turn
from skyjo_agents.value.network import Weights
from skyjo_agents.value.notes import up_next
from skyjo_agents.value.reveal import appraise_scored, before_first_discard
from skyjo_env.bots.uniform import random_move
from skyjo_env.engine import play
from skyjo_env.engine.chance import below, random_bits
from skyjo_env.engine.knowledge import afterstate
from skyjo_env.engine.moves import PASS
from skyjo_env.engine.rules import turns_card_up
from skyjo_env.engine.state import (
    COLUMNS,
    DRAW,
    NOBODY,
    OPENING,
    OVER,
    REVEAL,
    TABLE,
    TAKE,
    UNKNOWN,
    Array,
    GameState,
    Table,
)
from skyjo_env.jit import assign, kernel, scratch

MOST_PER_MOVE = 4  # positions: before its card shows, after, the next round, and that with its first discard
MOST_SEATS = 2  # that a position is learnt from
_REVEAL_SAMPLES = 64
_FINE = 1 << 20  # random shares are whole numbers below this

COUNTS = "turns", "rounds", "limited", "points", "turns_each"  # kept until the trainer zeroes them
POSITION = np.dtype(
    [
        ("value", OUTLOOK),
        ("backed", OUTLOOK),
        ("table", TABLE),
        ("learner", "i1"),
        ("explored", "?"),  # a random move followed, so what came next says nothing about it
    ]
)
# Beside each game.
TRAIL = np.dtype(
    [
        ("generator", "i8"),
        ("luck", OUTLOOK),  # since the last position
        ("length", "i4"),
        ("learner", "i4"),  # NOBODY in self-play
        ("table_size", "i4"),  # an index into the run's table sizes
        *[(name, "f4") for name in COUNTS],
    ]
)
SAMPLE = np.dtype([("target", "f4", (2,)), ("features", FEATURES)])
Trail: TypeAlias = Any


@kernel
def _happens(trail: Trail, share: float) -> bool:
    return below(random_bits(trail), _FINE) < share * _FINE


@kernel
def begin_match(game: GameState, trail: Trail, rules: Array, variants: float) -> None:
    """`rules` is `[table size, variant]`, the run's own variant first."""
    variant = 1 + below(random_bits(trail), rules.shape[1] - 1) if _happens(trail, variants) else 0
    assign(game.table.rules, rules[trail.table_size, variant])
    play.begin_match(game, random_bits(trail))
    if trail.learner != NOBODY:
        trail.learner = below(random_bits(trail), game.table.rules.num_players)


@kernel
def begin_matches(games: Array, trails: Array, rules: Array, variants: float) -> None:
    for row in range(len(games)):
        begin_match(games[row], trails[row], rules, variants)


@kernel
def _close(trail: Trail, positions: Array, value: Outlook) -> None:
    """`value` is what the last position led to."""
    if trail.length:
        backed = positions[trail.length - 1].backed
        assign(backed, value)
        accumulate(backed, trail.luck, -1.0)
    clear(trail.luck)


@kernel
def _add(weights: Weights, sheet: Sheet, trail: Trail, positions: Array, table: Table, follows: bool) -> None:
    position = positions[trail.length]
    assign(position.table, table)
    position.learner, position.explored = trail.learner, False
    appraise(weights, sheet, table, position.value)
    if follows:
        _close(trail, positions, position.value)
    trail.length += 1


@kernel
def _count_round(trail: Trail, scored: Table) -> None:
    players = scored.rules.num_players
    trail.rounds += 1
    trail.limited += scored.finisher == NOBODY
    trail.turns_each += scored.turns / players
    for seat in range(players):
        trail.points += scored.scores[seat] / players


@kernel
def play_on(
    weights: Weights,
    games: Array,
    trails: Array,
    positions: Array,
    rules: Array,
    variants: float,
    exploration: float,
    actions: Array,
    waiting: Array,
) -> None:
    """Play each game until its trail is full, or it is `waiting` for the frozen opponent's move in `actions`."""
    sheet, plan, after, outcome = scratch(SHEET), scratch(PLAN), scratch(TABLE), scratch(OUTLOOK)
    begin(sheet)
    for row in range(len(games)):
        game, trail, seen = games[row], trails[row], positions[row]
        table, action, waiting[row] = game.table, actions[row], False
        while trail.length <= len(seen) - MOST_PER_MOVE:  # so a trail ends only between turns
            sheet.learner = trail.learner
            if trail.length == 0:
                _add(weights, sheet, trail, seen, table, True)
            if not is_frozen(trail.learner, table.to_move):
                action = choose(weights, sheet, table, True, plan)
                if _happens(trail, exploration):
                    action, seen[trail.length - 1].explored = random_move(table, random_bits(trail)), True
            elif action == PASS:
                waiting[row] = True
                break
            elif action == DRAW:
                plan_turn(weights, sheet, table, True, plan)

            if turns_card_up(table, action):
                afterstate(table, action, UNKNOWN, after)
                _add(weights, sheet, trail, seen, after, True)
            move_with_luck(weights, sheet, game, action, plan, trail.luck)
            if action in (DRAW, TAKE):
                trail.turns += 1
            else:
                _add(weights, sheet, trail, seen, table, True)
            action = PASS

            if table.phase == REVEAL:
                end_round_with_luck(weights, sheet, game, _REVEAL_SAMPLES, trail.luck)
                appraise_scored(weights, sheet, game.scored, outcome)
                _close(trail, seen, outcome)
                _count_round(trail, game.scored)
                if table.phase == OVER:
                    begin_match(game, trail, rules, variants)
                    sheet.learner = trail.learner
                    _add(weights, sheet, trail, seen, table, False)
                else:
                    before_first_discard(game.scored, after)
                    _add(weights, sheet, trail, seen, after, False)
                    add_deal_luck(weights, sheet, table, trail.luck)
                    _add(weights, sheet, trail, seen, table, True)


@kernel
def harvest(weights: Weights, trails: Array, positions: Array, trace: float, reach: float, samples: Array) -> int:
    """Turn the trails into samples, and return how many. A trail's last position is still open, and starts the next."""
    near, far, target, count = scratch(OUTLOOK), scratch(OUTLOOK), scratch(OUTLOOK), 0
    for row in range(len(trails)):
        trail, seen = trails[row], positions[row]
        clear(near)
        clear(far)
        for index in range(trail.length - 2, -1, -1):
            position = seen[index]
            _carry_back(near, position, seen[index + 1].table)
            _carry_back(far, position, seen[index + 1].table)
            if position.explored:
                continue
            assign(target, position.backed)
            accumulate(target, near, (1 - reach) * trace)
            accumulate(target, far, reach)
            _add_error(near, position, trace)
            _add_error(far, position, 1.0)
            count = _write_samples(weights, trail, position, target, samples, count)
        trail.length = 0
    return count


@kernel
def _carry_back(errors: Outlook, position: Any, following: Table) -> None:
    """Drop those of the following positions' errors that say nothing about this one."""
    round_ends = position.table.phase == REVEAL and following.phase == OPENING
    if position.explored or (round_ends and following.round == 0):
        clear(errors)
    elif round_ends:
        for seat in range(position.table.rules.num_players):
            errors.of[seat, MARGIN] = 0  # a margin ends with its round


@kernel
def _add_error(errors: Outlook, position: Any, fading: float) -> None:
    accumulate(errors, errors, fading - 1)
    accumulate(errors, position.backed, 1.0)
    accumulate(errors, position.value, -1.0)


@kernel
def _write_samples(weights: Weights, trail: Trail, position: Any, target: Outlook, samples: Array, count: int) -> int:
    """Always for the seat that has just moved, by whose value moves are chosen; at larger tables for another too."""
    table, players = position.table, position.table.rules.num_players
    for index in range(1 if players == 2 else MOST_SEATS):
        seat = (up_next(table) + (below(random_bits(trail), players - 1) if index else players - 1)) % players
        sample = samples[count]
        describe(table, seat, is_frozen(position.learner, seat), weights.sizes[0], sample.features)
        for column in range(COLUMNS * players, len(sample.features.columns)):
            sample.features.columns[column] = NO_COLUMN
        sample.target[WIN] = target.of[seat, WIN]  # may lie outside 0 to 1; clipping would understate every lead
        sample.target[MARGIN] = target.of[seat, MARGIN] / MARGIN_SCALE
        count += 1
    return count
