"""Positions, and slow plain ways to value them."""

import numpy as np

from skyjo_agents.value.architecture import ValueArchitecture
from skyjo_agents.value.evaluators.queue import EVERY_SEAT, QUERY
from skyjo_agents.value.features.encoders import ALL_SCALARS, SCALAR_NAMES, FeatureEncoder
from skyjo_agents.value.search.values import state_values, wanted
from skyjo_env import Bot, Game, Rules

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
    return ValueArchitecture((2, 3, 4, 5, 6, 7, 8), inputs, "win", 8, 128, head, gated=gated)


def query_of(tables, seat):
    queries = np.zeros(1, QUERY)
    queries["table"], queries["seat"] = tables, seat
    return queries


def features_of(view, seat, scalars=ALL_SCALARS, counts_top_discard=False):
    arrays = FeatureEncoder(8, scalars, counts_top_discard).encode(query_of(view.tables, seat))
    return dict(zip(["columns", "categories", "scalars"], (array[0] for array in arrays), strict=True))


def scalars_of(view, seat):
    return dict(zip(SCALAR_NAMES, features_of(view, seat)["scalars"].tolist(), strict=True))


def values_by_seat(evaluator, tables):
    return state_values(evaluator, tables, wanted(EVERY_SEAT, np.array([-1])), int(tables["rules"]["num_players"][0]))[
        0
    ]


def value_of(evaluator, tables, seat):
    return values_by_seat(evaluator, tables)[seat]


class Drawer:
    def act(self, view):
        return view.legal_actions[0]
