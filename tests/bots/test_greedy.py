"""`greedy` is the yardstick: it follows its definition, and never changes."""

from pathlib import Path

import numpy as np
import pytest

from skyjo_env import DRAW, EMPTY, FLIP, HIDDEN, TAKE, Bot, Game, Phase, Rules

PLAYTHROUGH = Path(__file__).with_name("greedy_playthrough.txt")


def value(grid):
    columns = [grid[top : top + 3] for top in range(0, 12, 3)]
    unmatched = [column for column in columns if len(set(column)) > 1 or HIDDEN in column]
    return sum({HIDDEN: 5, EMPTY: 0}.get(card, card) for column in unmatched for card in column)


def gain(grid, card):
    drops = {
        slot: value(grid) - value([*grid[:slot], card, *grid[slot + 1 :]]) for slot in range(12) if grid[slot] != EMPTY
    }
    slot = max(drops, key=drops.get)
    return drops[slot], slot


def plain_greedy(view):
    grid = view.grids[view.player]
    if view.phase == Phase.OPENING:
        return FLIP + (0 if grid[0] == HIDDEN else 3)
    if view.phase == Phase.CHOOSING:
        return TAKE if gain(grid, view.discard)[0] >= 3 else DRAW
    drop, slot = gain(grid, view.held)
    return slot if drop > 0 or view.phase == Phase.HOLDING_TAKEN else FLIP + grid.index(HIDDEN)


@pytest.mark.parametrize("rules", [Rules(2), Rules(4, clear_rows=True), Rules(8)], ids=["2", "rows", "8"])
def test_greedy_follows_its_definition(rules):
    greedy, expert, generator, positions = Bot("greedy"), Bot("expert"), np.random.default_rng(0), 0
    while positions < 3000:
        game = Game(rules, seed=positions)
        while not game.over:
            view, positions = game.view(game.player), positions + 1
            assert greedy.act(view) == plain_greedy(view), view
            # `expert` brings about pairs and cleared columns, and chance the positions that no bot would.
            game.step(expert.act(view) if generator.random() < 0.8 else generator.choice(view.legal_actions))


def playthrough():
    game, greedy, lines, actions = Game(seed=0), Bot("greedy"), [], []
    while not game.over:
        actions.append(greedy.act(game.view(game.player)))
        if game.step(actions[-1]):
            lines += [f"round {len(game.rounds)}: {' '.join(map(str, actions))}", f"totals {game.totals}"]
            actions = []
    return lines


def test_greedy_plays_its_recorded_match():
    assert playthrough() == PLAYTHROUGH.read_text(encoding="utf-8").splitlines()
