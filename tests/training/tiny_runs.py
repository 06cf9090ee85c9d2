"""Runs whose iterations take milliseconds."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import skyjo_agents
from skyjo_agents.loading import read_checkpoint
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.managed_run import ManagedRun
from skyjo_agents.training.settings import given_settings, parse_settings, set_objects_aside

TINY = {"games": 8, "horizon": 32, "minibatches": 2, "pool_share": 0.5, "pool_every": 2, "pool_size": 2}
TINY |= {"network": "symmetric", "width": 8}  # which plays without torch, and soonest
ITERATION = TINY["games"] * TINY["horizon"]
TINY_FLAGS = [
    "--algo",
    "ppo",
    "--workers",
    "1",
    "--eval-every",
    "0",
    *(f"--ppo.{k.replace('_', '-')}={v}" for k, v in TINY.items()),
]
SMALL = {
    "ppo": {name: value for name, value in TINY.items() if name not in ("network", "width")},
    "sarsa": {"games": 16, "horizon": 16, "minibatches": 2},
    "td": {"games": 8, "minibatch": 64},
    "sb3": {"games": 8, "horizon": 32, "minibatches": 2, "width": 8},
}


def train_small(out, algo, model, own=None, callback=None, **named):
    settings = {
        "steps": 300 if algo == "td" else 1024,
        "workers": 1,
        "report_seconds": 0,
        "eval_every": 0,
        algo: SMALL[algo] | (own or {}),
    }
    return skyjo_agents.train(settings | named, callback, out=out, algo=algo, model=model, progress=False)


def train_tiny(out, iterations=4, callback=None, **named):
    """Reports and saves after every iteration."""
    settings = {"algo": "ppo", "ppo": TINY, "workers": 1, "report_seconds": 0, "save_seconds": 0, "eval_every": 0}
    return skyjo_agents.train(settings | {"steps": iterations * ITERATION}, callback, out=out, progress=False, **named)


@contextlib.contextmanager
def seeds_in_this_process():
    """An experiment's seeds take turns on a thread, which saves importing torch for each."""
    with mock.patch("skyjo_agents.training.experiment.process_pool", lambda _: ThreadPoolExecutor(1)):
        yield


def build_trainer(**named):
    given, objects = set_objects_aside(given_settings({"out": "unused"}, named))
    return ManagedRun(parse_settings(given, objects), ProcessGroup(), objects).build_trainer()


def resume(out, **named):
    return skyjo_agents.train(out=out, resume=True, progress=False, **named)


def after(iterations):
    return lambda report: report.steps >= iterations * ITERATION


def same_weights(first, second):
    ours, theirs = read_checkpoint(first).tensors, read_checkpoint(second).tensors
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}
