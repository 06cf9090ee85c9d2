"""Positions, and slow plain ways to value them."""

import numpy as np

from skyjo_agents.value.architecture import Architecture
from skyjo_agents.value.features import ALL_SCALARS, FEATURES, describe
from skyjo_agents.value.inference import MARGIN, SHEET, WIN, answer, ask, begin, erase
from skyjo_env import Bot, Game, Rules
from skyjo_env.jit import kernel, scratch

ALL_RULES = [
    Rules(),
    Rules(clear_rows=True, penalty="tied_or_beaten"),
    Rules(num_players=3, max_rounds=1, penalty="off"),
    Rules(num_players=5, target_score=50, max_turns=9),
    Rules(num_players=8, clear_rows=True, target_score=40),
]


def games_along(rules, seed, every=7):
    """Copies of one match as it goes, played by `greedy` with some random moves."""
    game, generator, bots = Game(rules, seed), np.random.default_rng(seed), (Bot("greedy"), Bot("random", seed))
    for move in range(10**6):
        if game.over:
            return
        if move % every == 0:
            yield game.copy()
        view = game.view(game.player)
        game.step(bots[int(view.phase != "opening" and generator.random() < 0.2)].act(view))


def architecture(inputs="match", head=(48, 16), gated=False):
    return Architecture((2, 3, 4, 5, 6, 7, 8), inputs, "win", 8, 128, head, gated=gated)


@kernel
def _describe(tables, seat, scalars, out):
    describe(tables[0], seat, False, scalars, out[0])


def features_of(view, seat, scalars=ALL_SCALARS):
    out = np.zeros(1, FEATURES)
    out["scalars"] = np.nan  # so that one which is never written shows
    _describe(view.tables, seat, scalars, out)
    return out[0]


@kernel
def compiled_value(weights, tables, seat):
    sheet = scratch(SHEET)
    begin(sheet)
    erase(sheet, 0)
    ask(weights, sheet, tables[0], seat, 0, 1.0)
    answer(weights, sheet)
    return sheet.cells[0, WIN], sheet.cells[0, MARGIN]


class Drawer:
    def act(self, view):
        return view.legal_actions[0]
