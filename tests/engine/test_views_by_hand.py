"""Views that the engine did not make are checked before any kernel reads them."""

import numpy as np
import pytest

from skyjo_env import Batch, Bot, Game, Rules, View, Views
from skyjo_env.engine.state import TABLE

FIRST, SECOND = Game(seed=1).view(0), Game(seed=2).view(0)


def test_views_are_gathered_into_a_batch():
    views = Views.of(FIRST, SECOND)
    assert list(views) == [FIRST, SECOND] == list(views[::-1])[::-1]
    assert np.array_equal(views.observation(), [FIRST.observation(), SECOND.observation()])


def test_all_that_the_engine_makes_passes():
    batch, bot = Batch(Rules(num_players=8, clear_rows=True, max_turns=20), 32, seed=0), Bot("random", 0)
    batch.reset()
    tables = []
    for _ in range(400):
        tables.append(batch.views().tables)
        batch.step(bot.act_batch(batch.views()))
    assert Views(batch.rules, np.concatenate(tables)).tables["reshuffled"].any()


@pytest.mark.parametrize("part", [name for name in TABLE.names if name not in ("totals", "scores", "reshuffled")])
def test_a_damaged_part_is_named(part):
    tables = Views.of(FIRST, SECOND).tables
    tables[part][1] = -7
    with pytest.raises(ValueError, match=f"table 1 .* '{part}'"):
        Views(Rules(), tables)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Views(Rules(), [FIRST]), r"Views\.of"),
        (lambda: Views(Rules(), np.zeros((1, 196))), r"Views\.of"),
        (lambda: Views(2, FIRST.tables), "must be a Rules"),
        (lambda: Views(Rules(), Game(Rules(8)).view(0).tables), "'rules'"),
        (lambda: Views.of([FIRST, SECOND]), "a View as each argument, not list"),
        (lambda: Views.of(FIRST, Game(Rules(3)).view(0)), "same rules"),
        (lambda: Views.of(FIRST, Game().view(1)), "not to move"),
        (lambda: View(Rules(), 0, b""), r"Game\.view"),
        (lambda: View(Rules(), 2, FIRST.tables.tobytes()), r"Game\.view"),
        (lambda: View(Rules(8), 0, FIRST.tables.tobytes()), r"Game\.view"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
