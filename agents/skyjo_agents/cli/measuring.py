"""The commands that measure agents, and what they share: flags, output, and what they do when an agent fails."""

import dataclasses
import itertools
import json
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.arena import AgentFailure, Processes
from skyjo_agents.arena.comparison import DEFAULT_ALPHA, DEFAULT_BUDGET, Metric
from skyjo_agents.arena.evaluation import DEFAULT_MATCHES
from skyjo_agents.cli.options import AgentNames, Json, RulesFlags
from skyjo_agents.loading import is_chat, is_path
from skyjo_agents.support.files import read_toml, write_atomically
from skyjo_agents.support.terminal import prints_aside, say
from skyjo_agents.text_agent import TIMEOUT_VARIABLE, checked_timeout
from skyjo_env import BOT_NAMES, Pool, Rules
from skyjo_env.spaces import Illegal

T = TypeVar("T")

AgentName = Annotated[
    str, Parameter(help="A bot, champion, perfect, a run, a checkpoint, FILE.onnx, my_module:my_agent or chat:MODEL.")
]
Luck = Annotated[bool | None, Parameter(help="Take the luck out with a value network. Default: where it saves time.")]
Concurrency = Annotated[int, Parameter(help="How many calls of a slow agent, such as chat:MODEL, run at once.")]
LuckNetwork = Annotated[str | None, Parameter(help="A value agent to measure luck with, instead of the default.")]
Resume = Annotated[
    bool, Parameter(negative=(), help="Go on with what is kept, also with agents that cannot be shown to be the same.")
]
ShowHabits = Annotated[bool, Parameter(negative=(), help="Also show how it plays: finishes, clears, time a move, ...")]

_PROCESSES = "Play in this many processes: for an agent of yours that carries nothing from match to match."
_TIMEOUT = "Seconds to wait for each reply of a chat:MODEL. Default: 600."
_NAMED_AGENT = re.compile(r"([^=:@/\\]+)=(.+)", re.DOTALL)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CoreFlags:
    """The flags of every command that plays matches."""

    workers: Annotated[int | None, Parameter(help="How many cores to use. Default: all.")] = None
    processes: Annotated[int | None, Parameter(help=_PROCESSES)] = None
    timeout: Annotated[float | None, Parameter(help=_TIMEOUT)] = None
    json: Json = False

    def keywords(self) -> dict[str, Any]:
        """The flags as arguments of the command's Python function."""
        if self.processes is not None and self.workers is not None:
            raise ValueError("give --workers or --processes, not both")
        return {"workers": self.workers if self.processes is None else Processes(self.processes)}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PlainFlags(CoreFlags):
    """The flags of a command whose deals are the user's to choose."""

    seed: Annotated[int, Parameter(help="The same seed gives the same result.")] = 0

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"seed": self.seed}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Flags(PlainFlags):
    """The flags of a command that is told the rules."""

    rules: RulesFlags = None

    def keywords(self) -> dict[str, Any]:
        fields = dict(self.rules or {})
        named = fields.pop("rules", None)
        return super().keywords() | {"rules": Rules.from_keywords(fields, whole=named)}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LuckFlags(Flags):
    """The flags of a command that can take the luck out."""

    luck: Luck = None
    luck_network: LuckNetwork = None

    def keywords(self) -> dict[str, Any]:
        if self.luck is False and self.luck_network:
            raise ValueError("give --no-luck or --luck-network, not both")
        return super().keywords() | {"luck": self.luck_network or self.luck}


def measure(run: Callable[..., T], show: Callable[[T], None], flags: CoreFlags, agents: Iterable[str | None]) -> None:
    """Run with the flags, and print. If an agent fails, print what was finished, and save the match it failed in.

    `agents` are the names of all that the command was given.
    """
    output = _print_json if flags.json else show
    try:
        with prints_aside(), _chat_timeout(flags.timeout, agents):
            result = run(**flags.keywords())
    except AgentFailure as failure:
        if failure.finished:
            output(failure.finished)
        raise ValueError(f"{failure}\n{_save_record(failure.record)}") from failure
    output(result)


@contextmanager
def _chat_timeout(seconds: float | None, agents: Iterable[str | None]) -> Iterator[None]:
    """Put the timeout in the environment, where each process that builds a chat: agent finds its server too."""
    if seconds is None:
        yield
        return
    if not any(name and is_chat(name) for name in agents):
        raise ValueError("--timeout is for a chat:MODEL, and none is named. In your own code, give chat a timeout")
    before = os.environ.get(TIMEOUT_VARIABLE)
    os.environ[TIMEOUT_VARIABLE] = str(checked_timeout(seconds, "--timeout"))
    try:
        yield
    finally:
        if before is None:
            del os.environ[TIMEOUT_VARIABLE]
        else:
            os.environ[TIMEOUT_VARIABLE] = before


def _save_record(record: str) -> str:
    path = Path(f"failed-match-{zlib.crc32(record.encode()):08x}.json")
    try:
        write_atomically(path, record.encode())
    except OSError:
        return f"Game.from_json reads this record of the match up to that move: {record}"
    return f"The match up to that move is in {path}, which Game.from_json reads."


def _print_json(result: Any) -> None:
    fields = list(map(dataclasses.asdict, result)) if isinstance(result, tuple) else dataclasses.asdict(result)
    measured = json.loads(json.dumps(fields, default=str), parse_constant=lambda _: None)  # JSON has no NaN
    print(json.dumps(measured, indent=2))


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
    flags: LuckFlags = LuckFlags(),
) -> None:
    """Measure agents against others.

    Parameters
    ----------
    against
        The opponents: each in turn fills all the other seats. Default: the four bots.
    table
        A mixed table: an opponent for each other seat, in turn order after the agent.
    pool
        Opponents of which each other seat draws one for each match. Repeat one to draw it more often.
    matches
        Against each opponent.
    errors
        Also show the chance of winning that its moves throw away: by perfect if the rules are solved, or champion.
    judge
        A value agent to count those errors instead.
    illegal
        What an illegal move does: raise stops the run, and forfeit loses that match.
    out
        A folder that keeps every move as it is made. If it holds part of this evaluation, that is continued.
    """
    opponents = [*(against or []), *([table] if table else []), *([Pool(pool)] if pool else [])] or BOT_NAMES
    options: dict[str, Any] = {"matches": matches, "habits": habits, "errors": judge or errors, "illegal": illegal}
    options |= {"concurrency": concurrency, "out": out, "resume": resume}
    run = partial(skyjo_agents.evaluate, agents[0] if len(agents) == 1 else agents, opponents, **options)
    measure(run, print, flags, [*agents, *(against or []), *(table or []), *(pool or [])])


def compare(
    a: AgentName,
    b: str,
    *,
    metric: Metric = "win",
    matches: int = DEFAULT_BUDGET,
    minutes: float | None = None,
    alpha: float = DEFAULT_ALPHA,
    tolerance: float | None = None,
    concurrency: Concurrency = 1,
    flags: LuckFlags = LuckFlags(),
) -> None:
    """Play until it is clear which of two agents is better.

    Parameters
    ----------
    b
        The other agent. At a larger table the two take alternate seats.
    metric
        Judge by matches won, or by points a round.
    matches
        Give up after this many.
    minutes
        Give up after this long too.
    alpha
        The greatest chance of a wrong verdict.
    tolerance
        Call them equal once they are known to be this close. Default: 0.01 of the wins, or 0.1 points a round.
    """
    limits: dict[str, Any] = {"matches": matches, "minutes": minutes, "alpha": alpha, "tolerance": tolerance}
    measure(partial(skyjo_agents.compare, a, b, metric=metric, concurrency=concurrency, **limits), print, flags, [a, b])


def exploit(
    agent: AgentName,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    init: str | None = None,
    config: Path | None = None,
    out: Path | None = None,
    resume: Annotated[bool, Parameter(negative=())] = False,
    matches: int = DEFAULT_MATCHES,
    flags: LuckFlags = LuckFlags(),
) -> None:
    """Train a best response to an agent, and see how much it wins.

    Parameters
    ----------
    minutes
        Of training. Default: one.
    steps
        A budget in steps instead, which repeats exactly.
    init
        A value checkpoint, or champion, to start from. Default: random weights.
    config
        A TOML file whose [td] table has further settings of the trainer.
    out
        The folder for the best response's run. Default: a new one under ./runs.
    resume
        Continue the run in that folder. Give the same agent, rules and seed.
    matches
        How many to measure it on.
    """
    settings = read_toml(config) if config else {}
    if others := [name for name, value in settings.items() if name != "td" or not isinstance(value, dict)]:
        raise ValueError(f"{config} may only have a [td] table, not {others[0]!r}")
    if out is None and not resume:
        out = Path("runs", time.strftime("exploit-%Y%m%d-%H%M%S"))
    training: dict[str, Any] = {
        "minutes": minutes,
        "steps": steps,
        "init": init,
        "td": settings.get("td"),
        "resume": resume,
    }
    measure(partial(skyjo_agents.exploit, agent, out=out, matches=matches, **training), print, flags, [agent])


def report(
    *experiments: str,
    out: Path | None = None,
    csv: Path | None = None,
    latex: Path | None = None,
    pdf: Path | None = None,
    against: AgentNames | None = None,
    matches: int = DEFAULT_MATCHES,
    rules: RulesFlags = None,
    flags: PlainFlags = PlainFlags(),
) -> None:
    """Sum up experiments over their seeds: final results, which is better, and learning curves.

    Parameters
    ----------
    experiments
        Each is the --out of one training, with one seed or many; for your own model, my_module:Net@FOLDER. To report
        any agents, give NAME=AGENT for each seed of the experiment NAME. Or each is the --out of a benchmark.
    out
        Write an HTML page with the tables and the curves, and the next three files beside it.
    csv
        Write all the figures to this file. Default: report.csv, if --out is report.html.
    latex
        Write the tables as LaTeX to this file. Default: likewise report-table.tex.
    pdf
        Write the learning curves to this file. Default: likewise report-curves.pdf.
    against
        The opponents for the final results. Default: those of the evaluations while training, or greedy.
    matches
        For each seed, against each opponent.
    """
    from skyjo_agents.reports import outputs  # late: it reads runs' settings, which the other commands do not need

    groups: dict[str, list[str]] = {}
    for given in experiments:
        parts = None if is_path(given) else _NAMED_AGENT.fullmatch(given)
        name, agent = parts.groups() if parts else (given, given)
        groups.setdefault(name, []).append(agent)

    def run(**shared: Any) -> object:
        files = outputs.ReportFiles(out, csv, latex, pdf)  # before the matches, so that a bad path costs no time
        summary = skyjo_agents.report(groups, against=against, matches=matches, **shared, **(rules or {}))
        if written := files.write(summary):
            say(f"Wrote {', '.join(map(str, written))}.")
        return summary

    measure(run, print, flags, [*itertools.chain(*groups.values()), *(against or [])])
