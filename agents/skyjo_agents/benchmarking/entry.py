"""`benchmark`, which checks its arguments, manages the folder of results, and scores each task in turn."""

import dataclasses
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from skyjo_agents import runs
from skyjo_agents.arena.scheduling import checked_workers, hints_once
from skyjo_agents.benchmarking.results import RESULTS, Benchmark, read_results, write_results
from skyjo_agents.benchmarking.scoring import AgentCandidate, Scorer
from skyjo_agents.benchmarking.tasks import BUDGETS, MOST_SEEDS, TASKS, Budget, Task
from skyjo_agents.loading import AgentLike
from skyjo_agents.matches.series import AgentFailure
from skyjo_agents.support.files import locked, user_path
from skyjo_agents.support.terminal import say
from skyjo_env import checks
from skyjo_env.engine.observation import Observation

if TYPE_CHECKING:
    from skyjo_agents.training.rank_zero import Callback

_EITHER = "give either an agent, or a trainer as algo with its budget and settings"


class Candidate(Protocol):
    """The agent or the trainer that is benchmarked."""

    def begun(self) -> Benchmark:
        """Return the record of a benchmark that is about to start: the name and settings, and no scores yet."""

    def continued(self, stored: Benchmark) -> Benchmark:
        """Return the saved results of an earlier benchmark, to resume from.

        Raise ValueError if they belong to another agent or trainer.
        """

    def scored(self, results: Benchmark, task: Task) -> Benchmark:
        """Play one task's matches, after training if this is a trainer, and return the results with that score added.

        If a callback stops the training, the results are returned unchanged.
        """


def benchmark(
    agent: AgentLike | None = None,
    *,
    algo: str | type | None = None,
    budget: Budget | None = None,
    num_seeds: int | None = None,
    algo_args: Mapping[str, Any] | None = None,
    model: str | type | None = None,
    model_args: Mapping[str, Any] | None = None,
    observation: Observation | None = None,
    device: str | None = None,
    callback: "Callback | None" = None,
    tasks: str | Sequence[str] = tuple(TASKS),
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    workers: int | None = None,
    concurrency: int = 1,
    progress: bool = True,
) -> Benchmark:
    """Score an agent or a training algorithm in the fixed tasks of `skyjo-benchmark-v1`.

    An agent plays each task's matches. A trainer first trains several seeds in each task, and their last checkpoints
    play the matches.

    Args:
        agent: Anything that `load` takes. Give either this or `algo`.
        algo: A trainer, as for `train`: a built-in one's name, "my_module:Trainer", or the class.
        budget: The learner's actions for each task and seed: "small" (300,000, the default), "large" (1,500,000) or
            "full" (10,000,000).
        num_seeds: Train the seeds 1 to this number, at most 30. Default: 5. With `resume`, a larger number adds seeds.
        algo_args: Keywords of the trainer's constructor, the same in all tasks.
        model: Your own torch module, as for `train`.
        model_args: Further keywords of the model's constructor.
        observation: What the model sees, as for `train`. Default: the trainer's choice.
        device: Where torch learns. Default: "cpu".
        callback: Called with each `Report` of each run, as for `train`; `report.checkpoint.rules` tells the task. If it
            stops a run before its budget is spent, the benchmark ends unfinished after that task's other seeds.
        tasks: One or several of "mini", "two" and "four".
        out: The folder for the results, with the runs or the agent's matches. A trainer needs one.
        resume: Continue the benchmark in `out`, with the settings, budget and number of seeds that are stored there.
            A trainer or model of your own must be named again. If the folder is new, the benchmark starts.
        workers: How many cores the scoring matches use, as for `evaluate`. Each seed trains on one core.
        concurrency: How many calls of a slow agent run at once, as for `evaluate`.
        progress: Whether to show progress on standard error.

    Returns:
        A `Benchmark`, which prints beside the reference results. `report` takes it, or its folder.

    Raises:
        ValueError: If an argument is wrong or contradicts what `out` holds, if the agent or the trainer has changed
            since `out` was written, or if a run exceeds its budget by more than a tenth.
        AgentFailure: If the agent raises an exception or moves illegally. The failure's `finished` holds the results
            of the tasks that were scored before.
    """
    names = {checks.choice("task", name, list(TASKS)) for name in ([tasks] if isinstance(tasks, str) else tasks)}
    if not names:
        raise ValueError(f"name at least one task of {', '.join(TASKS)}")
    folder = None if out is None else user_path(out)
    if resume and not folder:
        raise ValueError("name the folder to resume with --out")
    may_continue = bool(resume and folder and (folder / RESULTS).exists())
    scorer = Scorer(checked_workers(workers), concurrency, progress)
    named = {"algo": algo, "algo_args": algo_args, "model": model, "model_args": model_args}
    named |= {"observation": observation, "device": device}
    given = {name: value for name, value in named.items() if value is not None}

    candidate: Candidate
    if agent is not None:
        if given or any(each is not None for each in (budget, num_seeds, callback)):
            raise ValueError(_EITHER)
        candidate = AgentCandidate(agent, folder, resume, scorer)
    elif algo is None and not may_continue:
        raise ValueError(_EITHER)
    elif folder is None:
        raise ValueError("name the folder for the runs as out")
    else:
        from skyjo_agents.benchmarking.trainers import TrainerCandidate  # late: an agent's benchmark needs no torch

        budget = None if budget is None else checks.choice("budget", budget, list(BUDGETS))
        num_seeds = None if num_seeds is None else checks.integer("num_seeds", num_seeds, 1, MOST_SEEDS)
        candidate = TrainerCandidate(given, budget, num_seeds, callback, folder, scorer)

    results = None if may_continue else candidate.begun()  # this refuses bad settings before a folder is made
    with hints_once(), _warnings_once(), ExitStack() as stack:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder))
            stored = _stored_results(folder, resume)
            if stored and (_has_begun(folder, stored) or (agent is None and algo is None)):
                results = candidate.continued(stored)
        return _scored(candidate, results or candidate.begun(), names, folder, progress)


@contextmanager
def _warnings_once() -> Iterator[None]:
    """Show each warning only once in the whole benchmark.

    Python's own record of the warnings that it has shown is not enough, since it is cleared whenever a filter is set.
    """
    show = warnings.showwarning
    shown = set()

    def show_once(message: Warning | str, *details: Any, **named: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            show(message, *details, **named)

    warnings.showwarning = show_once
    try:
        yield
    finally:
        warnings.showwarning = show


def _stored_results(folder: Path, resume: bool) -> Benchmark | None:
    """Return the folder's results, if it has any. Refuse a folder that holds anything which would be overwritten."""
    stored = read_results(folder) if (folder / RESULTS).exists() else None
    has_begun = _has_begun(folder, stored)
    if stored and has_begun:
        if not resume:
            raise ValueError(f"{folder} already holds a benchmark: continue it with --resume, or choose another --out")
    elif has_begun or (folder / runs.SETTINGS).exists() or (folder / runs.EXPERIMENT).exists():
        raise ValueError(f"{folder} holds runs that are no benchmark's: choose another --out")
    return stored


def _has_begun(folder: Path, stored: Benchmark | None) -> bool:
    """Return whether the folder holds any match, run or score. A folder without any may be overwritten."""
    patterns = [pattern for task in TASKS for pattern in (f"{task}/*/*.jsonl", f"{task}/{runs.EXPERIMENT}")]
    return bool(stored and stored.scores) or any(next(folder.glob(pattern), None) for pattern in patterns)


def _scored(
    candidate: Candidate, results: Benchmark, names: set[str], folder: Path | None, progress: bool
) -> Benchmark:
    """Score the named tasks in turn, and save the results after each."""
    listed = tuple(task.name for task in TASKS.values() if task.name in names or results.score(task.name))
    results = dataclasses.replace(results, tasks=listed)
    if folder:
        write_results(results, folder)
    for task in (task for task in TASKS.values() if task.name in names):
        # Only a trainer skips a finished task. An agent goes through it again, so that its stored matches are checked
        # against the agent.
        if results.budget and results.has_finished(task.name):
            continue
        if progress:
            say(f"Task {task.name}: {task.rules.describe()}.")
        try:
            results = candidate.scored(results, task)
        except AgentFailure as failure:
            failure.finished = results if results.scores else None
            raise
        if not results.has_finished(task.name):
            break
        if folder:
            write_results(results, folder)
    return results
