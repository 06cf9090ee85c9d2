"""100 million steps over all table sizes and variants, with bounds checking on and the invariants checked at each.

Every match seats its own mix of bots and of random players who nearly always draw. It takes a few minutes.
"""

import itertools
import os
import sys

import numba
import numpy as np
from rich.console import Console
from rich.progress import track

from skyjo_env import Rules, checks
from skyjo_env.bots import EXPERT, GREEDY, GUIDE, RANDOM, bot_move
from skyjo_env.engine import play
from skyjo_env.engine.chance import below, derive
from skyjo_env.engine.knowledge import information_state
from skyjo_env.engine.observation import observe
from skyjo_env.engine.rules import copies, legal_actions, matching_slots
from skyjo_env.engine.state import (
    BEST_SCORE,
    CHOOSING,
    DRAW,
    EMPTY,
    HIDDEN,
    HOLDING_DRAWN,
    HOLDING_TAKEN,
    LOWEST,
    NOBODY,
    OVER,
    SLOTS,
    TABLE,
    VALUES,
    WORST_SCORE,
)
from skyjo_env.jit import count_bits, kernel, scratch
from skyjo_env.rules import PENALTIES, new_games
from skyjo_env.spaces import observation_space

STEPS = 100_000_000
LIMITS = [{}, {"target_score": 50}, {"target_score": 200}, {"max_rounds": 1}, {"max_turns": 8, "max_rounds": 3}]
DRAWER = -1
PLAYERS = np.array([RANDOM] * 5 + [DRAWER] * 5 + [GREEDY] * 7 + [GUIDE] * 2 + [EXPERT])
COUNTS = np.dtype([("face_up", "i8", (VALUES,)), ("face_down", "i8", (VALUES,)), ("pile", "i8", (VALUES,))])
EVENTS = ["steps", "matches", "rounds", "reshuffles", "rounds at the turn limit", "scores below zero"]


@kernel
def check_grid(game, player, counts):
    table, face_down, empty = game.table, 0, 0
    for slot in range(SLOTS):
        card = table.grid[player, slot]
        face_down |= (card == HIDDEN) << slot
        empty |= (card == EMPTY) << slot
        if card == HIDDEN:
            counts.face_down[game.secret.cards[player, slot] - LOWEST] += 1
        elif card != EMPTY:
            assert card >= LOWEST, "a grid holds what is no card"
            counts.face_up[card - LOWEST] += 1
    assert face_down == table.face_down[player] and empty == table.empty[player], "the slots' bits are wrong"
    assert matching_slots(table, player) == 0, "equal cards were left standing"
    assert table.rules.clear_rows or count_bits(empty) % 3 == 0, "a part of a column left"
    assert player != table.finisher or face_down == 0, "the finisher has a face-down card"
    assert table.phase == OVER or table.totals[player] < table.rules.target_score, "the match should have ended"


@kernel
def check_cards(game):
    table, secret, counts = game.table, game.secret, scratch(COUNTS)
    for index in range(VALUES):
        counts.face_up[index] = counts.face_down[index] = counts.pile[index] = 0
    for player in range(table.rules.num_players):
        check_grid(game, player, counts)
    for position in range(secret.dealt, secret.size):
        counts.pile[secret.pile[position] - LOWEST] += 1
    assert table.pile_size == secret.size - secret.dealt, "the pile's size is wrong"
    for index in range(VALUES):
        hidden, pile, discards = counts.face_down[index], counts.pile[index], table.discards[index]
        held = table.held == LOWEST + index
        assert counts.face_up[index] + hidden + pile + discards + held == copies(table, index), (
            "a card was lost or made"
        )
        assert discards >= (table.discard == LOWEST + index) + (table.beneath == LOWEST + index), "a discard is wrong"
        assert table.unseen[index] == hidden + (0 if table.reshuffled else pile), "the unseen cards are wrong"
        assert table.pile[index] == (pile if table.reshuffled else 0), "the reshuffled pile is wrong"


@kernel
def check_turn(table):
    rules = table.rules
    assert (table.phase == OVER) == (table.to_move == NOBODY) == (legal_actions(table) == 0), "nobody can move"
    assert table.phase == OVER or table.to_move != table.finisher, "the finisher moves again"
    assert (table.held != EMPTY) == (table.phase in (HOLDING_DRAWN, HOLDING_TAKEN)), "the held card is wrong"
    assert table.turns < (rules.max_turns + 1) * rules.num_players, "the turn limit was passed"
    assert table.round < rules.max_rounds, "the round limit was passed"


@kernel
def check_observation(table, observer, observation, low, high):
    seen = scratch(TABLE)
    information_state(table, observer, seen)
    observe(seen, observer, observation)
    inside = True
    for index in range(len(observation)):
        inside &= (low[index] <= observation[index]) & (observation[index] <= high[index])
    assert inside, "an observation left its space"


@kernel
def choose(game, bits):
    table = game.table
    player = PLAYERS[below(derive(game.secret.key, -10 - table.to_move), len(PLAYERS))]
    if player == DRAWER and table.phase == CHOOSING and bits & 15:
        return DRAW
    return bot_move(max(player, RANDOM), table, bits)


@kernel
def soak(games, stream, steps, observation, low, high, events):
    game, table, matches = games[0], games[0].table, 0
    for step in range(steps):
        if step == 0 or table.phase == OVER:
            play.begin_match(game, derive(stream, matches))
            matches += 1
        action = choose(game, derive(stream, -1 - step))
        assert legal_actions(table) >> action & 1, "a bot moved illegally"
        events[3] += action == DRAW and table.pile_size == 0
        if play.step(game, action):
            events[2] += 1
            events[4] += game.scored.finisher == NOBODY
            for player in range(table.rules.num_players):
                assert BEST_SCORE <= game.scored.scores[player] <= WORST_SCORE, "a score is impossible"
                events[5] += game.scored.scores[player] < 0
        check_cards(game)
        check_turn(table)
        check_observation(table, step % table.rules.num_players, observation, low, high)
    events[0] += steps
    events[1] += matches


def run(rules, seed, steps, events, missing=0):
    space = observation_space(rules)
    observation = np.empty(len(space.low) - missing, np.float32)
    soak(new_games(rules, 1), checks.stream(seed, "soak"), steps, observation, space.low, space.high, events)


def turn_on_bounds_checks(events):
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    numba.config.reload_config()
    try:
        run(Rules(), 0, 1, events, missing=1)
    except IndexError:
        return
    sys.exit("bounds checking is off: a write past the observation's end went unnoticed")


def main():
    variants = [
        Rules(players, penalty=penalty, clear_rows=rows, **limits)
        for players, penalty, rows, limits in itertools.product(range(2, 9), PENALTIES, [False, True], LIMITS)
    ]
    events = np.zeros(len(EVENTS), np.int64)
    turn_on_bounds_checks(events.copy())
    for seed, rules in enumerate(track(variants, "Soaking", console=Console(stderr=True), transient=True)):
        try:
            run(rules, seed, -(-STEPS // len(variants)), events)
        except (AssertionError, IndexError) as error:
            sys.exit(f"{error}: seed {seed}, {rules}")
    print(f"| over {len(variants)} sets of rules | measured | target |\n|---|--:|--:|\n| broken invariants | 0 | 0 |")
    for name, count in zip(EVENTS, events, strict=True):
        print(f"| {name} | {count:,} | {f'{STEPS:,}' if name == 'steps' else ''} |")


if __name__ == "__main__":
    main()
