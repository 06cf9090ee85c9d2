"""A report's tables as LaTeX, to include in a paper. They need no package, and users' names are escaped."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from skyjo_agents.arena.statistics import Interval
from skyjo_agents.benchmarking.results import Benchmark, Score
from skyjo_agents.benchmarking.standings import KINDS, SETTLED, Standings, budget_size, unfinished_text
from skyjo_agents.benchmarking.tasks import BUDGETS, VERSION, Task
from skyjo_agents.reports.summary import ADVANTAGES_LEGEND, FINALS_LEGEND, Summary
from skyjo_agents.support.tables import TextTable
from skyjo_agents.support.terminal import printable

FIRST_LINE = "% Written by skyjo report."
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_ESCAPES = str.maketrans(
    {letter: rf"$\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True)}
    | {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*-'"}  # or they could be a command's option, or join into a ligature
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "×": r"$\times$",
        "−": "$-$",
    }
)


def escaped(text: str) -> str:
    """Return LaTeX that prints this text."""
    return printable(text).translate(_ESCAPES)


def summary_latex(summary: Summary) -> str:
    """Return the LaTeX of a `Summary`: its final results, and any differences between experiments."""
    tables = [_plain_table(summary.finals_table(), f"{summary.rules.describe()}. {FINALS_LEGEND}", names=2)]
    if summary.advantages:
        tables.append(_plain_table(summary.advantages_table(), ADVANTAGES_LEGEND, names=3))
    return _document(tables)


def benchmark_latex(standings: Standings) -> str:
    """Return LaTeX tables of benchmark results beside the built-in reference results.

    If any results can be compared, a second table has their differences in win rate, with confidence intervals.
    """
    tables = [_results_table(standings)]
    if differences := standings.differences():
        rows = []
        for each in differences:
            other = f"{each.other} (reference)" if each.other_is_reference else each.other
            rows.append([each.result, other, each.task, each.points, "yes" if each.settled else "no"])
        table = TextTable(["result", "compared with", "task", "difference", "settled"], rows)
        caption = (
            "Differences in matches won against perfect in mini, and otherwise against expert, in percentage points, "
            "with Welch's t-interval over the seeds. A reference is the best of the result's kind and budget. "
            + SETTLED
        )
        tables.append(_plain_table(table, caption, names=3))
    return _document(tables)


def _document(tables: Iterable[str]) -> str:
    return "\n\n".join([FIRST_LINE, *tables]) + "\n"


def _float(columns: str, lines: Iterable[str], caption: str, size: str = r"\small") -> str:
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{escaped(caption)}}}",
            rf"\smallskip{size}",
            r"\setlength{\tabcolsep}{3pt}",
            r"\renewcommand{\arraystretch}{1.35}",
            rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
            r"\hline",
            *lines,
            r"\hline",
            r"\end{tabular}",
            r"\end{table*}",
        ]
    )


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _plain_table(table: TextTable, caption: str, names: int) -> str:
    """Return a LaTeX table. The first `names` columns hold names, and the others hold figures."""
    rows = ([*map(escaped, row[:names]), *map(_typeset_figure, row[names:])] for row in table.rows)
    lines = [_line(map(escaped, table.headers)), r"\hline", *map(_line, rows)]
    return _float("l" * names + "r" * (len(table.headers) - names), lines, caption, r"\footnotesize")


def _typeset_figure(text: str) -> str:
    """Return a figure as LaTeX, with an en dash in a range and a true minus sign before a negative number."""
    return escaped(re.sub(r"(?<=\d)-", "–", text).replace("-", "−")).replace("–", "--")


def _results_table(standings: Standings) -> str:
    """Return one table, with a row for each result and the columns of all tasks side by side."""
    tasks = standings.tasks
    widths = [len(_columns(task)) for task in tasks]
    groups = (
        rf"\multicolumn{{{width}}}{{c}}{{\texttt{{{task.name}}}}}" for task, width in zip(tasks, widths, strict=True)
    )
    lines = [_line(["", "", *groups]), _line(["", "seeds", *(each for task in tasks for each in _columns(task))])]
    found = [(each, True) for each in standings.own] + [(each, False) for each in standings.known]
    found = [(results, is_own) for results, is_own in found if any(results.score(task.name) for task in tasks)]
    for kind, heading in KINDS.items():
        rows = sorted((each for each in found if each[0].method == kind), key=lambda each: budget_size(each[0]))
        if rows:
            lines += [r"\hline", _line([rf"\multicolumn{{{2 + sum(widths)}}}{{@{{}}l}}{{\emph{{{heading}}}}}"])]
            lines += [_results_line(results, is_own, tasks) for results, is_own in rows]
    return _float(
        "lc" + "".join(r"@{\quad}" + "c" * width for width in widths), lines, _caption(standings), r"\scriptsize"
    )


def _columns(task: Task) -> list[str]:
    further = [escaped(name.partition("-")[0]) for name in task.further_opponents]
    return [escaped(task.headline_opponent), "margin", *further] if further else [escaped(task.headline_opponent)]


def _results_line(results: Benchmark, is_own: bool, tasks: Sequence[Task]) -> str:
    name = rf"\textbf{{{escaped(results.label)}}}" if is_own else escaped(results.label)
    seeds = [str(len(score.seeds)) for score in results.scores if score.seeds]
    cells = (cell for task in tasks for cell in _cells(results.score(task.name), task))
    return _line([name, "/".join(seeds if len(set(seeds)) > 1 else seeds[:1]), *cells])


def _cells(score: Score | None, task: Task) -> Iterator[str]:
    if not (score and score.headline):
        yield from ("--" for _ in _columns(task))
        return
    yield _with_offsets(score.headline.win_rate, score.headline.win_rate_ci, scale=100)
    if task.further_opponents:
        yield _with_offsets(score.headline.margin, score.headline.margin_ci, scale=1)
        yield from (_with_offsets(each.win_rate, each.win_rate_ci, scale=100) for each in score.figures[:-1])


def _with_offsets(value: float, interval: Interval, scale: int) -> str:
    """Return LaTeX for a value, with the distances to its confidence interval's ends as superscript and subscript.

    All numbers are multiplied by `scale` and shown to one decimal. The ends are rounded so as to widen the interval.
    """
    shown = round(scale * value, 1)
    below = shown - math.floor(round(10 * scale * interval.low, 6)) / 10
    above = math.ceil(round(10 * scale * interval.high, 6)) / 10 - shown
    return f"${shown:z.1f}^{{+{above:z.1f}}}_{{-{below:z.1f}}}$"


def _caption(standings: Standings) -> str:
    used = {each.budget for each in (*standings.own, *standings.known)}
    budgets = ", ".join(f"{name} is {actions:,}" for name, actions in BUDGETS.items() if name in used)
    unfinished = [f" {each.label} is unfinished." for each in standings.own if unfinished_text(each)]
    return (
        f"Results in {VERSION}, with new ones in bold: the percentage of matches won against each opponent, and the "
        "margin against expert in points a round. Even is 50% in mini and two, and 25% in four. Wins against perfect "
        "and champion (champion-v2) are luck-adjusted. The offsets give 95% intervals, for a trainer t-intervals over "
        f"its seeds. Budgets count the learner's actions: {budgets}.{''.join(unfinished)}"
    )
