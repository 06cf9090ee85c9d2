import runpy
from pathlib import Path

import numpy as np

from skyjo_agents import load

losses = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "yardstick.py"))["losses"]


def test_it_ranks_the_agents_and_its_kinds_add_up():
    lost = {name: losses(load(name), 2, "test") for name in ("champion", "expert", "greedy")}
    champion, expert, greedy = (each["all"].mean() for each in lost.values())
    assert 0 < 3 * champion < expert < greedy
    *kinds, _, whole = lost["expert"].values()
    np.testing.assert_allclose(sum(kinds), whole)


def test_an_agent_with_memory_is_shown_its_seats_earlier_decisions():
    class Counting:
        def reset(self, seed):
            self.moves = 0

        def act(self, view):
            assert self.moves == sum(move.player == view.player for move in view.history)
            self.moves += 1
            return expert.act(view)

    expert = load("expert")
    np.testing.assert_equal(losses(Counting(), 2, "tune"), losses(expert, 2, "tune"))
