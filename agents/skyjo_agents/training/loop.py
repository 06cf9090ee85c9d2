"""`train`: the loop around every trainer. All processes run it in step; one of them is also the `Leader`."""

import dataclasses
import json
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from skyjo_agents import runs
from skyjo_agents.imports import import_object
from skyjo_agents.training.folder import RunFolder, open_folder
from skyjo_agents.training.leader import Callback, Leader, Order
from skyjo_agents.training.logs import open_logs
from skyjo_agents.training.settings import TRAINERS, Settings, given_settings, parse_settings
from skyjo_agents.training.state import pack, unpack
from skyjo_agents.training.team import Team, join_team
from skyjo_agents.training.trainer import Iteration, Trainer

# What torch, numpy and plain indexing raise when a saved state is not what its trainer expects.
_MISFITS = AttributeError, LookupError, OverflowError, RuntimeError, SafetensorError, TypeError, ValueError


@dataclass(frozen=True)
class Result:
    out: Path
    checkpoint: Path
    """The latest one."""
    steps: int
    seconds: float
    finished: bool
    """Whether the budget is spent; if not, the run can be resumed."""


def train(
    settings: Settings | Mapping[str, Any] | None = None,
    callback: Callback | None = None,
    *,
    progress: bool = True,
    **named: Any,
) -> Result:
    """Train an agent, into a run's folder.

    Settings come as a `Settings`, a dict or keywords: `train(out="runs/a", algo="ppo", minutes=3, num_players=4)`.
    `callback` gets every `Report`, and stops the run by returning True. `progress` shows it on standard error.
    Ctrl-C and SIGTERM have their usual effect, once the run is saved.
    """
    given = given_settings(settings or {}, named)
    signals: list[int] = []
    with ExitStack() as stack:
        team = stack.enter_context(join_team())
        folder = stack.enter_context(open_folder(given)) if team.leads else None
        agreed = _agree_on_settings(team, folder)
        # Networks of the default sizes learn no faster on several threads, so torch gets more only on request.
        stack.enter_context(_torch_threads(agreed.workers or 1))
        trainer = _build_trainer(agreed, team, team.scatter(_saved_states(team, folder)))
        stack.enter_context(_deferred_signals(signals))
        leader = None
        if folder:
            leader = Leader(folder, trainer, stack.enter_context(open_logs(folder, progress)), callback)
        last = _run(agreed, team, trainer, leader, signals)
    if signals:
        if progress and team.leads:
            print(f"Stopped and saved at step {last.steps:,}. To go on: --out {agreed.out} --resume", file=sys.stderr)
        signal.raise_signal(signals[0])
    finished = agreed.spent(last.steps, last.seconds) >= 1
    return Result(agreed.out, runs.checkpoint_path(agreed.out, last.steps), last.steps, last.seconds, finished)


def _run(settings: Settings, team: Team, trainer: Trainer, leader: Leader | None, signals: list[int]) -> Order:
    order = _share(team, leader.first_order() if leader else None)
    torch.manual_seed(team.seed + order.steps)  # for a trainer that draws from the global generator
    while True:
        if order.save:
            states = team.gather(pack(trainer.state()))
            if leader:
                leader.save(states)
        if order.stop:
            return order
        iteration = _iterate(trainer, team, settings.spent(order.steps, order.seconds))
        news = [json.loads(item) for item in team.gather(json.dumps([vars(iteration), bool(signals)]).encode())]
        iterations = [Iteration(**fields) for fields, _ in news]
        order = _share(team, leader.next_order(iterations, any(signalled for _, signalled in news)) if leader else None)


def _iterate(trainer: Trainer, team: Team, spent: float) -> Iteration:
    started, communicated = time.perf_counter(), team.communication_seconds
    iteration = trainer.iterate(spent)
    metrics = {name: float(value) for name, value in iteration.metrics.items()}
    if team.size > 1:
        metrics["communication_share"] = (team.communication_seconds - communicated) / (time.perf_counter() - started)
    return Iteration(int(iteration.steps), metrics)


def _share(team: Team, order: Order | None) -> Order:
    return Order(**json.loads(team.broadcast(json.dumps(order and dataclasses.asdict(order)).encode())))


def _agree_on_settings(team: Team, folder: RunFolder | None) -> Settings:
    """Everyone takes the leader's settings, so that only its host needs the folder."""
    mine = folder and folder.settings.stored() | {"out": str(folder.path)}
    settings = parse_settings(json.loads(team.broadcast(json.dumps(mine).encode())))
    team.configure(settings)
    return settings


def _saved_states(team: Team, folder: RunFolder | None) -> list[bytes]:
    if folder is None:
        return []
    states = folder.saved.states or [b""] * team.size
    if len(states) != team.size:
        raise ValueError(f"cannot resume {folder.path} with {team.size} process(es): it was trained by {len(states)}")
    folder.begin()
    return states


def _build_trainer(settings: Settings, team: Team, saved: bytes) -> Trainer:
    settings = dataclasses.replace(settings, resume=bool(saved))

    def build() -> Trainer:
        torch.manual_seed(settings.seed)
        trainer: Trainer = import_object(TRAINERS[settings.algo])(settings, team)
        return trainer

    build().iterate(0.0)  # compiles all that training needs, before the clock starts
    trainer = build()
    if saved:
        try:
            trainer.restore(unpack(saved))
        except _MISFITS as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            raise ValueError(f"{settings.out / runs.STATE} does not fit the run's settings ({cause})") from error
    return trainer


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    """Lend torch to the run, and give the caller's thread count and global generator back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _deferred_signals(received: list[int]) -> Iterator[None]:
    """Only note Ctrl-C and SIGTERM, so that the run stops between iterations, where its state is whole."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
