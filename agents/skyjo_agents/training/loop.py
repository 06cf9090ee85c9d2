"""The loop around every trainer. All ranks run it in step; rank 0 also keeps the clock and the folder."""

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
from skyjo_agents.checkpoint import BadWeights
from skyjo_agents.models import ModelError
from skyjo_agents.support.imports import import_object
from skyjo_agents.support.process import Stopwatch
from skyjo_agents.training.evaluation import Validation
from skyjo_agents.training.folder import RunFolder, open_folder
from skyjo_agents.training.logs import Logs, open_progress
from skyjo_agents.training.migrations import migrated
from skyjo_agents.training.process_group import ProcessGroup, join_group
from skyjo_agents.training.rank_zero import Callback, Order, RankZero, diverged
from skyjo_agents.training.rehearsal import rehearse, unfit_for_training
from skyjo_agents.training.resources import Resources
from skyjo_agents.training.settings import TRAINERS, Given, Settings, parse_settings
from skyjo_agents.training.state import pack, unpack
from skyjo_agents.training.trainer import Iteration, Trainer
from skyjo_env import AgentError, checks
from skyjo_env.generators import borrowed_globals

# What torch, numpy and plain indexing raise when a saved state is not what its trainer expects.
_MISFITS = AttributeError, LookupError, OverflowError, RuntimeError, SafetensorError, TypeError, ValueError


@dataclass(frozen=True)
class Result:
    out: Path
    checkpoint: Path
    """The latest one. It is never pruned."""
    steps: int
    seconds: float
    finished: bool
    """Whether the budget is spent; if not, the run can be resumed."""
    best: Path | None
    """The checkpoint that did best in the evaluations while training, if there were any."""
    agent: str
    """The latest checkpoint's name as an agent, which for a user's model includes its class."""


def train_run(given: Given, objects: Mapping[str, Any], callback: Callback | None, progress: bool) -> Result:
    signals: list[int] = []
    with ExitStack() as stack:
        group = stack.enter_context(join_group())
        folder = stack.enter_context(open_folder(given)) if group.is_rank_zero else None
        agreed = _agree_on_settings(group, folder)
        if folder and progress and given.get("resume") and not folder.saved.states:
            print(f"{agreed.out} holds nothing to resume, so the run starts now.", file=sys.stderr)
        # Networks of the default sizes learn no faster on several threads, so torch gets more only on request.
        stack.enter_context(_torch_threads(agreed.workers or 1))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        resources = Resources(agreed, group, objects)
        validation = Validation(agreed, list(map(resources.examiner, agreed.eval_opponents)), group.workers)
        trainer = _build_trainer(agreed, group, resources, folder)
        stack.enter_context(deferred_signals(signals))
        rank_zero = None
        if folder:
            logs, clock = (
                Logs(folder.path, folder.saved.steps, stack.enter_context(open_progress(progress))),
                stack.enter_context(Stopwatch()),
            )
            rank_zero = RankZero(folder, trainer, resources.model, logs, clock, validation, callback)
        last = _run(agreed, group, trainer, rank_zero, signals)
    if signals:
        if progress and group.is_rank_zero:
            print(f"Stopped and saved at step {last.steps:,}. To go on, add --resume to the command.", file=sys.stderr)
        signal.raise_signal(signals[0])
    checkpoint, best = runs.checkpoint_path(agreed.out, last.steps), agreed.out / runs.BEST
    finished, name = agreed.spent(last.steps, last.seconds) >= 1, agreed.agent_name(checkpoint)
    return Result(agreed.out, checkpoint, last.steps, last.seconds, finished, best if best.exists() else None, name)


def _run(
    settings: Settings, group: ProcessGroup, trainer: Trainer, rank_zero: RankZero | None, signals: list[int]
) -> Order:
    order = _share(group, rank_zero.first_order() if rank_zero else None)
    while True:
        if order.save:
            states = group.gather(pack(trainer.state()))
            if rank_zero:
                rank_zero.save(states, final=order.stop)
        if order.stop:
            return order
        iteration = _iterate(settings, trainer, group, order)
        news = [json.loads(item) for item in group.gather(json.dumps([vars(iteration), bool(signals)]).encode())]
        iterations, interrupted = [Iteration(**fields) for fields, _ in news], any(signalled for _, signalled in news)
        with group.keeping_alive():  # a callback or an evaluation may take any time
            following = rank_zero.next_order(iterations, interrupted) if rank_zero else None
        order = _share(group, following)


def _iterate(settings: Settings, trainer: Trainer, group: ProcessGroup, order: Order) -> Iteration:
    started, communicated = time.perf_counter(), group.communication_seconds
    # Seeded anew each time, so that a resumed run draws the same dropout masks.
    with borrowed_globals(checks.stream(group.seed, f"step {order.steps}") % 2**63), unfit_for_training(settings):
        try:
            iteration = trainer.iterate(settings.spent(order.steps, order.seconds))
        except BadWeights as error:
            raise diverged(settings.out, order.steps, str(error)) from None
    group.synchronize(trainer.module)  # hosts round differently, and an optimiser can make much of that
    metrics = {name: float(value) for name, value in iteration.metrics.items()}
    if group.size > 1:
        metrics["communication_share"] = (group.communication_seconds - communicated) / (time.perf_counter() - started)
    return Iteration(int(iteration.steps), metrics)


def _share(group: ProcessGroup, order: Order | None) -> Order:
    return Order(**json.loads(group.broadcast(json.dumps(order and dataclasses.asdict(order)).encode())))


def _agree_on_settings(group: ProcessGroup, folder: RunFolder | None) -> Settings:
    """Everyone takes rank 0's settings, so that only its host needs the folder."""
    mine = folder and folder.settings.stored() | {"out": str(folder.path)}
    settings = parse_settings(json.loads(group.broadcast(json.dumps(mine).encode())))
    group.configure(settings)
    return settings


def _build_trainer(settings: Settings, group: ProcessGroup, resources: Resources, folder: RunFolder | None) -> Trainer:
    identities = resources.identities()
    saved = group.scatter(folder.states_for(group.size, identities) if folder else [])
    outdated = json.loads(group.broadcast(json.dumps(folder and folder.saved.outdated).encode()))
    settings = dataclasses.replace(settings, resume=bool(saved))

    def build() -> Trainer:
        trainer: Trainer = import_object(TRAINERS[settings.algo])(settings, group, resources)
        group.synchronize(trainer.module)
        return trainer

    rehearse(build, settings)
    with borrowed_globals(settings.seed):
        trainer = build()
        if saved:
            try:
                trainer.restore(migrated(unpack(saved), settings.algo) if outdated else unpack(saved))
            except (ModelError, AgentError):
                raise
            except _MISFITS as error:
                cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
                raise ValueError(f"{settings.out / runs.STATE} does not fit the run's settings ({cause})") from error
    if folder:
        folder.begin()
    return trainer


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before, onednn = torch.get_num_threads(), torch.backends.mkldnn.enabled
    torch.set_num_threads(count)
    # Arm's back end of oneDNN takes every core whatever it is told, and then fights the workers for them.
    torch.backends.mkldnn.enabled = onednn and not torch.ops.mkldnn._is_mkldnn_acl_supported()  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.backends.mkldnn.enabled = onednn


@contextmanager
def deferred_signals(received: list[int]) -> Iterator[None]:
    """Only note Ctrl-C and SIGTERM, so that the run stops between iterations, where its state is whole."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
