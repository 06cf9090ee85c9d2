"""Each example trains for its default budget, and then plays matches that it never saw. Run with -rP to see them."""

import importlib
import time

import pytest

from skyjo_agents import evaluate


def learnt(example, matches=2000, rules=None):
    """The example's results against random and greedy."""
    started = time.process_time()
    agent = importlib.import_module(example).train()
    print(f"{example}: trained in {time.process_time() - started:.0f} CPU-seconds")
    results = evaluate(agent, ["random", "greedy"], matches=matches, rules=rules, luck=False, progress=False).results
    for result in results:
        wins = "{:.1%} ({:.1%} to {:.1%})".format(result.win_rate, *result.win_rate_ci)
        margin = "{:+.1f} ({:+.1f} to {:+.1f})".format(result.margin, *result.margin_ci)
        print(f"against {result.opponent}: wins {wins} of {result.matches}, margin {margin}")
    return results


def test_torchrl_learns_against_greedy():
    against_random, against_greedy = learnt("torchrl_ppo")
    assert against_random.win_rate > 0.98
    assert against_greedy.margin > -8  # random play is more than 50 points a round behind


def test_tianshou_learns_to_beat_greedy():
    against_random, against_greedy = learnt("tianshou_ppo")
    assert against_random.win_rate > 0.98
    assert against_greedy.win_rate_ci.low > 0.5


def test_rllib_learns_to_beat_greedy_by_self_play_without_starting_ray(monkeypatch):
    import ray

    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was about to start"))
    against_random, against_greedy = learnt("rllib_ppo")
    assert not ray.is_initialized()
    assert against_random.win_rate > 0.98
    assert against_greedy.win_rate_ci.low > 0.5


def test_openspiels_dqn_learns_to_beat_random():
    against_random, _ = learnt("openspiel_dqn", matches=500, rules=importlib.import_module("openspiel_dqn").RULES)
    assert against_random.win_rate_ci.low > 0.6
