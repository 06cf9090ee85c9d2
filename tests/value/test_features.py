"""The compiled features against their plain reference. The last two sets have test files of their own."""

import random
from collections import Counter

import feature_reference as reference
import numpy as np
import pytest
from reference_table import Table
from value_helpers import features_of, query_of

from skyjo_agents.value.features.encoders import (
    CATEGORY_NAMES,
    ENDING_SCALARS,
    SCALAR_NAMES,
    SCALAR_SETS,
    FeatureEncoder,
)
from skyjo_agents.value.features.shared import DESCRIPTION_NAMES, DESCRIPTIONS
from skyjo_env import DRAW, Bot, Game, Phase, Position, Rules, View
from skyjo_env.engine import calls
from skyjo_env.engine.state import UNKNOWN

RULES = [
    Rules(),
    Rules(clear_rows=True, penalty="tied_or_beaten", target_score=300, max_rounds=12),
    Rules(num_players=3, max_rounds=1, penalty="off"),
    Rules(num_players=4, clear_rows=True, max_rounds=2),
    Rules(num_players=5, target_score=50, max_turns=9),
    Rules(num_players=6, penalty="tied_or_beaten", max_rounds=1),
    Rules(num_players=7, penalty="off", max_rounds=2),
    Rules(num_players=8, clear_rows=True, max_rounds=2),
]


def afterstate_with_its_card_unknown(view, action):
    tables = view.tables
    calls.advance_table(tables, action, UNKNOWN)
    return View(view.rules, view.player, tables.tobytes())


def views_along(rules, seed):
    """Each position of a match between players of very unlike strength, as two seats see it, and an afterstate."""
    game, choices, bots = Game(rules, seed), random.Random(seed), [Bot("expert"), Bot("random", seed), Bot("greedy")]
    while not game.over:
        view = game.view(game.player)
        action = bots[view.player % 3].act(view)
        yield from [view, game.view(choices.randrange(rules.num_players))]
        if action != DRAW:
            yield afterstate_with_its_card_unknown(view, action)
        game.step(action)
    yield game.view(0)


def circumstances(view):
    return {
        f"phase {view.phase}": True,
        "empty pile": view.pile_size == 0,
        "empty pile under an unknown discard": view.pile_size == 0 and view.discard is None,
        "reshuffled": Position.of(view).pile is not None,
        "unknown card in a grid": any(UNKNOWN in grid for grid in view.grids),
        "unknown discard": view.discard is None and view.phase is Phase.CHOOSING,
        "another's drawn card": view.held is None and view.phase is Phase.HOLDING_DRAWN,
        "last turns": view.finisher is not None and view.to_move is not None,
        "turn limit reached": view.finisher is None and view.phase is Phase.REVEAL,
        "later round": view.round > 0,
    }


def sample(rules, seed):
    """A few views of every combination of circumstances, so that the rare ones are there."""
    views, found = list(views_along(rules, seed)), Counter()
    random.Random(seed).shuffle(views)
    for view in views:
        kind = tuple(circumstances(view).items())
        found[kind] += 1
        if found[kind] <= 3:
            yield view


@pytest.fixture(scope="module")
def cases():
    """Each a view, the seat that is described and `counts_top_discard`."""
    seats = random.Random(0)
    return [
        (view, seat, counts_top_discard)
        for seed, rules in enumerate(RULES)
        for view in sample(rules, seed)
        for seat in [seats.randrange(rules.num_players)]
        for counts_top_discard in ([False, True] if view.pile_size == 0 else [seats.random() < 0.5])
    ]


def all_scalars(table, frozen=False):
    return {name: value for part in reference.scalar_sets(table, frozen).values() for name, value in part.items()}


def differences(expected, found, names=SCALAR_NAMES):
    """Compares by the source's names, so a name in the wrong place fails too."""
    found = dict(zip(names[: len(found)], found.tolist(), strict=True))
    assert found.keys() == expected.keys()
    return {name: (value, found[name]) for name, value in expected.items() if not abs(value - found[name]) < 1e-4}


def test_the_features_are_those_of_the_reference(cases):
    ties = 0
    for view, seat, counts_top_discard in cases:
        table = Table(view, seat, counts_top_discard)
        found = features_of(view, seat, ENDING_SCALARS, counts_top_discard=counts_top_discard)
        assert found["columns"].tolist() == reference.column_kinds(table), (view, seat)
        assert not differences(reference.categories(table), found["categories"], CATEGORY_NAMES), (view, seat)
        if wrong := differences(all_scalars(table), found["scalars"]):
            assert table.rounding_decides, (wrong, view, seat, counts_top_discard)
            ties += 1
    assert ties <= 2  # about one table in 2,000 has a tie that breaks the other way


def test_the_cases_meet_every_circumstance_and_move_every_scalar(cases):
    met = {name for view, *_ in cases for name, holds in circumstances(view).items() if holds}
    assert met == {*circumstances(cases[0][0]), *(f"phase {phase}" for phase in Phase)}
    scalars = np.array([features_of(view, seat, ENDING_SCALARS)["scalars"] for view, seat, _ in cases])
    names = SCALAR_NAMES[:ENDING_SCALARS]
    assert [name for name, spread in zip(names, np.ptp(scalars, axis=0), strict=True) if spread < 0.1] == ["frozen"]


def test_each_set_of_scalars_continues_the_one_before(cases):
    view, seat, _ = cases[0]
    queries, expected = query_of(view.tables, seat), {}
    queries["frozen"] = True
    for name, added in reference.scalar_sets(Table(view, seat), frozen=True).items():
        expected |= added
        assert not differences(expected, FeatureEncoder(8, SCALAR_SETS[name]).encode(queries)[2][0])
    assert len(expected) == ENDING_SCALARS == 125


def test_no_two_scalars_share_a_name_and_stored_networks_keep_their_counts():
    assert len(set(SCALAR_NAMES)) == len(SCALAR_NAMES)
    assert SCALAR_SETS == {"round": 7, "match": 55, "endings": 125, "finishing": 155, "countdown": 161}


def test_each_kind_of_column_is_described_as_in_the_reference():
    for kind, found in zip(reference.KINDS, DESCRIPTIONS, strict=True):
        assert not differences(reference.kind_description(kind), found, DESCRIPTION_NAMES), kind
