"""`exploit`: trains a best response to a frozen agent, and measures how much it wins."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skyjo_agents.arena import AgentFailure, Result, evaluate
from skyjo_agents.arena.adjusting import LuckChoice, choose_judge
from skyjo_agents.arena.entrants import enter
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.arena.workers import MAX_MATCHES
from skyjo_agents.support.imports import import_object
from skyjo_agents.support.terminal import printable
from skyjo_agents.support.validation import rules_from
from skyjo_env import Rules, checks


@dataclass(frozen=True)
class Exploitation:
    agent: str
    result: Result
    """The best response's, against a table of the agent, on deals that training never sees."""
    fair_share: float
    lower_bound: float
    """A perfect best response wins at least this share, with 97.5% confidence. How much more, nothing here says."""
    steps: int
    seconds: float
    checkpoint: Path | None
    """The best response, if its run was kept."""
    rules: Rules
    seed: int

    def __str__(self) -> str:
        name, (share, interval) = printable(self.agent), self.result.wins
        wins = f"wins {share:.1%} ({interval.low:.1%} to {interval.high:.1%}) of {self.result.matches:,} fresh matches"
        wins += ", with the luck taken out" if self.result.luck_network else ""
        if self.lower_bound > self.fair_share:
            verdict = f"{name} can be beaten at least {self.lower_bound:.1%} of the time. That is a lower bound"
        else:
            verdict = f"It found no weakness in {name}. That does not prove there is none"
        return (
            f"A best response to {name}, trained for {self.seconds:,.0f} s, {wins}; a fair share is "
            f"{self.fair_share:.1%}.\n{verdict}: longer training may find more."
        )


def exploit(
    agent: str | os.PathLike[str],
    *,
    minutes: float | None = None,
    steps: int | None = None,
    init: str | os.PathLike[str] | None = None,
    td: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    matches: int = DEFAULT_MATCHES,
    seed: int = 0,
    workers: int | None = None,
    luck: LuckChoice = None,
    progress: bool = True,
    rules: Rules | None = None,
    **rule_keywords: Any,
) -> Exploitation:
    """Train a value network against a table of `agent` for `minutes` (one by default) or `steps`, then evaluate it.

    `init` is a value checkpoint or "champion" to start from, and `td` holds further settings of that trainer. The
    run is kept only if `out` names its folder, and can then be resumed. The other arguments are as for `evaluate`.
    """
    rules = rules_from(rules, rule_keywords, exploit)
    if not isinstance(agent, str | os.PathLike):
        raise ValueError("a run stores its opponent by name: give a bot, a checkpoint or 'my_module:my_agent'")
    if td and "opponent" in td:
        raise ValueError("the opponent is the agent to exploit: leave it out of the td settings")
    if resume and out is None:
        raise ValueError("to resume, name the run's folder with --out")
    # Whatever evaluation would refuse is refused before the training.
    checks.integer("matches", matches, 1, MAX_MATCHES)
    (target,) = enter([agent], rules)
    choose_judge(luck, [target], rules)
    shared: dict[str, Any] = {"seed": seed, "workers": workers, "rules": rules, "progress": progress}
    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as folder:
        trained = import_object("skyjo_agents.training.entry:train")(
            out=folder,
            algo="td",
            minutes=minutes,
            steps=steps,
            td={**(td or {}), "opponent": target.name, **({} if init is None else {"init": os.fspath(init)})},
            resume=resume,
            **shared,
        )
        opponent = target.source or agent  # a checkpoint as it was read, even if its run has moved on
        try:
            (result,) = evaluate(trained.checkpoint, opponent, matches=matches, luck=luck, **shared).results
        except AgentFailure as failure:
            failure.finished = None  # part of an evaluation is no verdict
            raise
    return Exploitation(
        agent=target.name,
        result=result,
        fair_share=1 / rules.num_players,
        lower_bound=result.wins.interval.low,
        steps=trained.steps,
        seconds=trained.seconds,
        checkpoint=None if out is None else trained.checkpoint,
        rules=rules,
        seed=seed,
    )
