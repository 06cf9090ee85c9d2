"""`skyjo evaluate` and `skyjo compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.arena.comparison import DEFAULT_ALPHA, DEFAULT_BUDGET, Metric
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.cli.descriptions import described_by
from skyjo_agents.cli.measuring import AgentName, Concurrency, LuckFlags, Resume, ShowHabits, measure
from skyjo_agents.cli.options import AgentNames
from skyjo_env import BOT_NAMES, Pool
from skyjo_env.spaces import Illegal


@described_by(skyjo_agents.evaluate)
def evaluate(
    *agents: AgentName,
    against: AgentNames | None = None,
    table: AgentNames | None = None,
    pool: AgentNames | None = None,
    matches: int = DEFAULT_MATCHES,
    habits: ShowHabits = False,
    errors: Annotated[bool, Parameter(negative=())] = False,
    judge: str | None = None,
    illegal: Illegal = "raise",
    concurrency: Concurrency = 1,
    out: Path | None = None,
    resume: Resume = False,
    flags: LuckFlags = LuckFlags(),  # noqa: B008 (frozen)
) -> None:
    """Measure an agent's win rate against opponents.

    Flags:
        table: A mixed table: one opponent for each other seat, in turn order after the agent.
        pool: Opponents from which each other seat draws one for each match. Repeat a name to draw it more often.
        judge: A value agent to judge the errors instead. It implies `errors`.
    """
    opponents = [*(against or []), *([table] if table else []), *([Pool(pool)] if pool else [])] or BOT_NAMES
    options: dict[str, Any] = {"matches": matches, "habits": habits, "errors": judge or errors, "illegal": illegal}
    options |= {"concurrency": concurrency, "out": out, "resume": resume}
    run = partial(skyjo_agents.evaluate, agents[0] if len(agents) == 1 else agents, opponents, **options)
    measure(run, print, flags, [*agents, *(against or []), *(table or []), *(pool or [])])


@described_by(skyjo_agents.compare)
def compare(
    a: str,
    b: str,
    *,
    metric: Metric = "win",
    matches: int = DEFAULT_BUDGET,
    minutes: float | None = None,
    alpha: float = DEFAULT_ALPHA,
    tolerance: float | None = None,
    concurrency: Concurrency = 1,
    flags: LuckFlags = LuckFlags(),  # noqa: B008 (frozen)
) -> None:
    """Play until it is clear which of two agents is better."""
    limits: dict[str, Any] = {"matches": matches, "minutes": minutes, "alpha": alpha, "tolerance": tolerance}
    measure(partial(skyjo_agents.compare, a, b, metric=metric, concurrency=concurrency, **limits), print, flags, [a, b])
