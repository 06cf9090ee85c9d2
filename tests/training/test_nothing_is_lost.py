import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from tiny_runs import ITERATION, TINY_FLAGS, after, contents, resume, same_weights, train_tiny

from skyjo_agents import load, runs
from skyjo_agents.cli import main
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.ppo import PPO
from skyjo_agents.training.rank_zero import Diverged

LENGTH = 6


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train_tiny(tmp_path_factory.mktemp("unbroken"), LENGTH).out


def assert_ends_like(unbroken, out):
    assert resume(out).finished
    assert same_weights(out, unbroken)
    ours, theirs = ([(line["steps"], line["loss"]) for line in runs.read_metrics(run)] for run in (out, unbroken))
    assert ours == theirs


def test_a_run_stopped_twice_ends_like_an_unbroken_one(tmp_path, unbroken):
    assert not train_tiny(tmp_path / "here", LENGTH, after(1)).finished
    assert not resume(tmp_path / "here", callback=after(3)).finished
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert_ends_like(unbroken, tmp_path / "there")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_takes_effect_after_a_save(tmp_path, unbroken, number):
    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train_tiny(tmp_path, LENGTH, lambda _: signal.raise_signal(number), save_seconds=15)
    finally:
        signal.signal(number, before)
    assert list(runs.checkpoints(tmp_path)) == [0, 2 * ITERATION]
    assert_ends_like(unbroken, tmp_path)


@pytest.mark.parametrize(("pause", "saved"), [(0, [0, ITERATION]), (3, [0])])
def test_a_later_ctrl_c_stops_an_iteration_that_hangs(tmp_path, monkeypatch, pause, saved):
    iterate, monotonic = PPO.iterate, time.monotonic

    def interrupted_twice(trainer, spent):
        signal.raise_signal(signal.SIGINT)
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + pause)
        signal.raise_signal(signal.SIGINT)
        return iterate(trainer, spent)

    monkeypatch.setattr(PPO, "iterate", interrupted_twice)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            train_tiny(tmp_path)
    finally:
        signal.signal(signal.SIGINT, before)
    assert list(runs.checkpoints(tmp_path)) == saved


@pytest.mark.parametrize("writes", range(1, 6))
def test_a_disk_that_fills_at_any_write_leaves_a_run_that_resumes(tmp_path, unbroken, monkeypatch, writes):
    count = itertools.count()

    def fsync(_):
        if next(count) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match=r"No space left.*safetensors"):
            train_tiny(tmp_path, LENGTH)
    assert not list(tmp_path.rglob("*.partial"))
    assert all(load(path) for path in runs.checkpoints(tmp_path).values())
    assert_ends_like(unbroken, tmp_path)


def test_what_a_kill_leaves_half_written_is_cleared(tmp_path, unbroken):
    train_tiny(tmp_path, LENGTH, after(2))
    (tmp_path / "checkpoints" / ".step-000000009999.safetensors.1.partial").write_bytes(b"half")
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write(f'{{"steps": {3 * ITERATION}, "seconds": 9, "loss": 0}}\n{{"steps": 99')
    assert read_checkpoint(tmp_path).steps == 2 * ITERATION
    assert_ends_like(unbroken, tmp_path)
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("when", ["before", "after"])
def test_divergence_keeps_the_last_good_checkpoint(tmp_path, unbroken, monkeypatch, when):
    learn = PPO.learn

    def poisoned(trainer, *arguments, **named):
        figures = learn(trainer, *arguments, **named) if when == "after" or trainer.updates != 3 else None
        if trainer.updates == 3:
            trainer.module.value.bias.data.fill_(torch.nan)
        return figures or learn(trainer, *arguments, **named)

    with monkeypatch.context() as patch:
        patch.setattr(PPO, "learn", poisoned)
        with pytest.raises(Diverged, match="last good checkpoint"):
            train_tiny(tmp_path, LENGTH)
    assert read_checkpoint(tmp_path).steps == 3 * ITERATION
    assert_ends_like(unbroken, tmp_path)


def test_every_checkpoint_that_a_run_ended_on_stays(tmp_path):
    ends = [
        train_tiny(tmp_path, 3, keep=2).checkpoint,
        resume(tmp_path, steps=9 * ITERATION, callback=after(5)).checkpoint,
    ]
    ends.append(resume(tmp_path).checkpoint)
    assert list(runs.checkpoints(tmp_path).values())[1:] == ends


def test_a_checkpoint_that_is_open_elsewhere_is_pruned_later(tmp_path, monkeypatch):
    unlink, held = Path.unlink, runs.checkpoint_path(tmp_path, ITERATION)

    def as_on_windows(path, **named):
        if path == held:
            raise PermissionError(errno.EACCES, "in use")
        unlink(path, **named)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", as_on_windows)
        assert train_tiny(tmp_path, 4, keep=2).finished and held.exists()
    resume(tmp_path, steps=5 * ITERATION)
    assert not held.exists()


def test_one_command_starts_a_run_continues_it_and_then_leaves_it_alone(tmp_path, unbroken, capsys):
    assert not train_tiny(tmp_path / "run", LENGTH, after(2), resume=True).finished
    for _ in range(2):
        assert train_tiny(tmp_path / "run", LENGTH, resume=True).finished
    assert same_weights(tmp_path / "run", unbroken)
    for started in True, False:
        main(["train", "--out", str(tmp_path / "new"), "--resume", "--steps", "1", *TINY_FLAGS])
        assert ("the run starts now" in capsys.readouterr().err) == started


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signal that stops a process")
def test_time_in_which_the_process_stands_still_is_not_counted():
    code = """
import os, signal, time
from skyjo_agents.support.process import Stopwatch
with Stopwatch() as clock:
    started = time.monotonic()
    os.kill(os.getpid(), signal.SIGSTOP)
    print(time.monotonic() - started - clock.seconds())
"""
    process = psutil.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE)
    while process.status() != psutil.STATUS_STOPPED:
        time.sleep(0.01)
    time.sleep(1.5)
    process.resume()
    assert float(process.communicate()[0]) > 1


def test_refusals_change_nothing(tmp_path):
    train_tiny(tmp_path, LENGTH, after(1))
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="already holds a run"):
        train_tiny(tmp_path)
    with pytest.raises(ValueError, match=r"seed is 0 there, not 1; ppo\.epochs is 1 there, not 3"):
        resume(tmp_path, seed=1, ppo={"epochs": 3}, workers=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("settings.json", lambda data: json.dumps(json.loads(data) | {"version": 9}).encode(), "version 9, newer"),
        ("settings.json", lambda data: data[:40], "damaged"),
        ("settings.json", lambda data: data.replace(b'"games": 8', b'"games": 16'), "does not fit"),
        ("state.safetensors", lambda data: data[:-9], "cut short"),
        ("state.safetensors", lambda data: data[:-9] + bytes(9 * [77]), "checksum"),
    ],
)
def test_a_damaged_run_is_not_resumed_but_still_plays(tmp_path, name, change, message):
    train_tiny(tmp_path, LENGTH, after(1))
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        resume(tmp_path)
    assert read_checkpoint(tmp_path).steps == ITERATION


def test_a_run_without_its_state_is_not_started_over(tmp_path):
    train_tiny(tmp_path, LENGTH, after(1))
    (tmp_path / "state.safetensors").unlink()
    with pytest.raises(ValueError, match="is missing"):
        resume(tmp_path)


def test_another_programs_settings_are_not_overwritten(tmp_path):
    (tmp_path / "settings.json").write_text("{}")
    with pytest.raises(ValueError, match="not a Skyjo run"):
        train_tiny(tmp_path)
    assert (tmp_path / "settings.json").read_text() == "{}"


def test_a_running_process_holds_its_folder_until_it_is_killed(tmp_path):
    out, script = tmp_path / "killed", Path(__file__).parents[2] / "train.py"
    flags = ["--out", out, "--steps", str(10**9), "--save-seconds", "0", *TINY_FLAGS]
    process = subprocess.Popen([sys.executable, script, *flags])
    try:
        deadline = time.monotonic() + 180
        while len(runs.checkpoints(out)) < 3:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        with pytest.raises(ValueError, match="another process"):
            resume(out)
    finally:
        process.kill()
        process.wait()
    end = read_checkpoint(out).steps + 3 * ITERATION
    resume(out, callback=lambda report: report.steps >= end)
    train_tiny(tmp_path / "unbroken", callback=lambda report: report.steps >= end, steps=10**9)
    assert same_weights(out, tmp_path / "unbroken")
