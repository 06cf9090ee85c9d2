"""Each example trains for its default budget, and then plays matches that it never saw. Run with -rP to see them."""

import importlib
import time

import pytest

from skyjo_agents import evaluate


def learnt(example, opponents=("greedy", "expert"), matches=2000, rules=None):
    """The example's results against each opponent."""
    started = time.process_time()
    agent = importlib.import_module(example).train()
    print(f"{example}: trained in {time.process_time() - started:.0f} CPU-seconds")
    results = evaluate(agent, opponents, matches=matches, rules=rules, luck=False, progress=False).results
    for result in results:
        wins = "{:.1%} ({:.1%} to {:.1%})".format(result.win_rate, *result.win_rate_ci)
        margin = "{:+.1f} ({:+.1f} to {:+.1f})".format(result.margin, *result.margin_ci)
        print(f"against {result.opponent}: wins {wins} of {result.matches}, margin {margin}")
    return results


@pytest.mark.parametrize("example", ["torchrl_ppo", "tianshou_ppo"])
def test_it_learns_to_beat_greedy_and_to_trouble_expert(example):
    against_greedy, against_expert = learnt(example)
    assert against_greedy.win_rate_ci.low > 0.75
    assert against_expert.win_rate_ci.low > 0.25


def test_rllib_learns_to_beat_greedy_by_self_play_without_starting_ray(monkeypatch):
    import ray

    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was about to start"))
    against_greedy, against_expert = learnt("rllib_ppo")
    assert not ray.is_initialized()
    assert against_greedy.win_rate_ci.low > 0.75
    assert against_expert.win_rate_ci.low > 0.25


def test_openspiels_dqn_learns_to_beat_random():
    against_random, _ = learnt(
        "openspiel_dqn", ["random", "greedy"], matches=500, rules=importlib.import_module("openspiel_dqn").RULES
    )
    assert against_random.win_rate_ci.low > 0.6
