"""`skyjo benchmark`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.benchmarking.tasks import TASKS, Budget, TaskName
from skyjo_agents.cli.descriptions import described_by
from skyjo_agents.cli.measuring import AgentName, Concurrency, CoreFlags, measure
from skyjo_agents.cli.options import JsonTable
from skyjo_env.engine.observation import Observation


@described_by(skyjo_agents.benchmark)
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
    """Score an agent, or a trainer, on the fixed tasks of skyjo-benchmark-v1.

    Flags:
        algo: A trainer to score instead of an agent, as for `skyjo train`. It first trains several seeds on each task.
        out: The folder for the results, with the runs or the agent's matches. Default for a trainer: a folder under
            ./runs.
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
