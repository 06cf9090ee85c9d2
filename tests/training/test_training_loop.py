import json
import time
from collections import Counter, deque

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_runs import ITERATION, TINY, after, contents, resume, same_weights, train_tiny

import skyjo_agents
from skyjo_agents import runs
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.folder import spread
from skyjo_agents.training.ppo import PPO
from skyjo_agents.training.state import pack, unpack


@pytest.fixture
def clock(monkeypatch, tmp_path_factory):
    """Time passes only by hand, and by three seconds an iteration."""
    train_tiny(tmp_path_factory.mktemp("compiling"), 2)
    now, iterate = [0.0], PPO.iterate

    def slow(trainer, spent):
        now[0] += 3
        return iterate(trainer, spent)

    monkeypatch.setattr(PPO, "iterate", slow)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    return now


@pytest.mark.parametrize(("workers", "threads"), [(None, 1), (2, 2)])
def test_torch_gets_several_threads_only_on_request(tmp_path, workers, threads):
    before, seen = torch.get_num_threads(), []
    train_tiny(tmp_path, 1, lambda _: seen.append(torch.get_num_threads()), workers=workers)
    assert set(seen) == {threads}
    assert torch.get_num_threads() == before


def test_a_run_holds_its_settings_metrics_and_checkpoints(tmp_path):
    out, reports = tmp_path / "a run, é", []
    result = train_tiny(out, 3, reports.append, seed=5)
    steps = [ITERATION, 2 * ITERATION, 3 * ITERATION]
    assert (result.steps, result.finished, result.checkpoint) == (steps[-1], True, runs.latest_checkpoint(out))
    assert [line["steps"] for line in runs.read_metrics(out)] == [report.steps for report in reports] == steps
    assert list(runs.checkpoints(out)) == [0, *steps]
    assert (read_checkpoint(out).steps, read_checkpoint(out).seconds) == (result.steps, result.seconds)
    assert json.loads((out / "settings.json").read_text())["settings"]["seed"] == 5
    logged = EventAccumulator(str(out / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx([report.metrics["loss"] for report in reports])


def test_a_seed_repeats_whatever_the_global_generators_do(tmp_path):
    train_tiny(tmp_path / "first")
    before = torch.get_rng_state()
    train_tiny(tmp_path / "again", callback=lambda _: torch.rand(1) + np.random.rand() < 0)
    train_tiny(tmp_path / "other", seed=1)
    assert same_weights(tmp_path / "first", tmp_path / "again")
    assert not same_weights(tmp_path / "first", tmp_path / "other")
    assert torch.equal(before, torch.get_rng_state())


def test_minutes_count_training_alone_and_saves_are_never_late(tmp_path, clock):
    def dawdle(report):
        clock[0] += 100
        return report.seconds >= 30

    first = skyjo_agents.train(
        out=tmp_path, algo="ppo", ppo=TINY, minutes=1, workers=1, eval_every=0, callback=dawdle, progress=False
    )
    assert (first.steps, first.seconds, first.finished) == (10 * ITERATION, 30, False)
    rest = resume(tmp_path)
    assert (rest.steps, rest.seconds, rest.finished) == (20 * ITERATION, 60, True)
    assert np.diff([read_checkpoint(path).seconds for path in runs.checkpoints(tmp_path).values()]).max() <= 10


def test_a_larger_budget_extends_a_run_and_is_remembered(tmp_path):
    train_tiny(tmp_path, 2)
    assert resume(tmp_path).steps == 2 * ITERATION
    assert resume(tmp_path, steps=5 * ITERATION, callback=after(3)).steps == 3 * ITERATION
    assert resume(tmp_path).steps == 5 * ITERATION


def test_a_budget_already_spent_is_refused(tmp_path):
    train_tiny(tmp_path, 5, after(3))
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="whole run"):
        resume(tmp_path, steps=ITERATION)
    assert contents(tmp_path) == before


def test_checkpoints_are_bounded_and_stay_spread(tmp_path):
    train_tiny(tmp_path, 6, keep=3)
    assert len(runs.checkpoints(tmp_path)) == 3
    kept = []
    for steps in range(1000):
        kept = spread([*kept, steps], 20)
        assert (kept[0], kept[-1]) == (0, steps)
        assert np.diff(kept).max(initial=0) <= max(1, steps / 8)


def test_a_state_comes_back_as_it_went():
    plain = {0: (1, [2.5, None]), "$tensor": deque([b"x"], 3), (1, 2): Counter({3: 1}), "rng": 2**100, "set": {1}}
    arrays = {"number": np.int8(3), "array": np.eye(2, 3).T, "tensor": torch.eye(2, 3, dtype=torch.bfloat16).T}
    back, others = (unpack(pack(state), "cpu") for state in (plain, arrays))
    assert repr(back) == repr(plain) and repr(others) == repr(arrays)
    with pytest.raises(ValueError, match="cannot hold a Generator"):
        pack({"generator": np.random.default_rng()})


def test_training_needs_no_private_operator_of_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", object())  # as on Apple silicon
    assert train_tiny(tmp_path, 1).finished
