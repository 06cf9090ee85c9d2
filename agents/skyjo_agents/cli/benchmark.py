"""`skyjo benchmark`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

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
    num_seeds: int | None = None,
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
        Instead of an agent: a trainer as for skyjo train, which first trains several seeds in each task.
    budget
        The learner's actions for each task and seed: small, the default, is 300,000, large 1,500,000, and full 10 M.
    num_seeds
        Train the seeds 1 to this number, at most 30. Default: 5. With --resume, a larger number adds seeds.
    algo_args
        Keywords of the trainer's constructor, as JSON.
    model
        Your own torch module, as my_module:Net.
    model_args
        Further keywords of its constructor, as JSON.
    observation
        What it sees. Default: the trainer's choice.
    device
        Where torch learns. Default: cpu.
    tasks
        Only these. Default: all three.
    out
        A folder for the results, with the runs or the agent's matches. For a trainer, by default one under ./runs.
    resume
        Continue the benchmark in that folder, with the settings that are stored there.
    """
    if algo and out is None:
        out = Path("runs", re.sub(r"\W+", "-", f"benchmark {algo} {model or ''} {budget or 'small'}"))
    run = partial(
        skyjo_agents.benchmark,
        agent,
        algo=algo,
        budget=budget,
        num_seeds=num_seeds,
        algo_args=algo_args,
        model=model,
        model_args=model_args,
        observation=observation,
        device=device,
        tasks=tasks or tuple(TASKS),
        out=out,
        resume=resume,
        concurrency=concurrency,
    )
    measure(run, print, flags, [agent])
