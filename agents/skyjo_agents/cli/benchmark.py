"""`skyjo benchmark`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.benchmarking.tasks import TASKS, Budget, TaskName
from skyjo_agents.cli.measuring import AgentName, Concurrency, CoreFlags, measure
from skyjo_agents.cli.options import JsonTable
from skyjo_env.engine.observation import Observation


def benchmark(
    agent: AgentName | None = None,
    /,
    *,
    algo: str | None = None,
    budget: Budget | None = None,
    algo_args: JsonTable = None,
    model: str | None = None,
    model_args: JsonTable = None,
    observation: Observation | None = None,
    device: str | None = None,
    tasks: Annotated[list[TaskName] | None, Parameter(consume_multiple=True)] = None,
    out: Path | None = None,
    resume: Annotated[bool, Parameter(negative=())] = False,
    concurrency: Concurrency = 1,
    flags: CoreFlags = CoreFlags(),  # noqa: B008 (frozen)
) -> None:
    """Score an agent, or a trainer, in the fixed tasks of skyjo-benchmark-v1.

    Parameters
    ----------
    algo
        Instead of an agent: td, ppo, sb3 or my_module:Trainer, which first trains three seeds for each task.
    budget
        The learner's actions for each of them: small, the default, is 300,000, and large 1,500,000.
    algo_args
        Keywords of the trainer's constructor, as JSON.
    model
        Your own torch module, as my_module:Net.
    model_args
        Further keywords of its constructor, as JSON.
    observation
        What it sees. Default: full.
    device
        Where torch learns. Default: cpu.
    tasks
        Only these. Default: all three.
    out
        A folder for the results, with the runs or the agent's matches. For a trainer, by default one under ./runs.
    resume
        Continue the benchmark in that folder.
    """
    named = {"algo": algo, "algo_args": algo_args, "model": model, "model_args": model_args}
    named |= {"observation": observation, "device": device, "budget": budget}
    options: dict[str, Any] = {name: value for name, value in named.items() if value is not None}
    if algo and out is None:
        out = Path("runs", re.sub(r"\W+", "-", f"benchmark {algo} {model or ''} {budget or 'small'}"))
    options |= {"tasks": tasks or tuple(TASKS), "out": out, "resume": resume, "concurrency": concurrency}
    measure(partial(skyjo_agents.benchmark, agent, **options), print, flags, [agent])
