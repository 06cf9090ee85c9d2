"""Makes the benchmark's reference results, and the README's table and picture of them.

python benchmarks/reference.py run                       # all, into runs/reference; it goes on where it stopped
python benchmarks/reference.py run ppo td --budget large --tasks mini
python benchmarks/reference.py ship                      # writes the shipped file, the table and the picture
"""

import itertools
import re
import sys
from pathlib import Path
from typing import Annotated

import cyclopts
import matplotlib.pyplot as plt
from matplotlib.ticker import EngFormatter

import skyjo_agents
from skyjo_agents.benchmarking import results
from skyjo_agents.benchmarking.tasks import BUDGETS, TASKS, Budget
from skyjo_agents.reports.benchmark_page import draw_curves

ROOT = Path(__file__).resolve().parents[1]
FOLDER, README, PICTURE = ROOT / "runs" / "reference", ROOT / "README.md", ROOT / "docs" / "images" / "benchmark.png"
AGENTS = "random", "greedy", "guide", "expert", "champion-v1", "champion-v2", "perfect"
EXAMPLES = "masked_dqn:DQN", "winner_head:WinnerPPO", "privileged_critic:PrivilegedPPO", "cloning:Cloning"
TRAINERS = "td", "ppo", "sb3", *EXAMPLES, "expert_iteration:ExpertIteration"
app = cyclopts.App(help=__doc__)


def folder_of(name, budget=None):
    return FOLDER / "-".join(filter(None, [name.partition(":")[0], budget]))


@app.command
def run(
    *names: str,
    budget: Budget | None = None,
    tasks: Annotated[tuple[str, ...], cyclopts.Parameter(consume_multiple=True)] = tuple(TASKS),
):
    sys.path.append(str(ROOT / "examples"))
    for name in names or (*AGENTS, *TRAINERS):
        for each in [None] if name in AGENTS else [budget] if budget else BUDGETS:
            subject = {"algo": name, "budget": each} if each else {"agent": name}
            print(skyjo_agents.benchmark(**subject, tasks=tasks, out=folder_of(name, each), resume=True), flush=True)


@app.command
def ship():
    folders = [*map(folder_of, AGENTS), *(folder_of(name, budget) for budget in BUDGETS for name in TRAINERS)]
    found = [results.read_results(folder) for folder in folders if (folder / results.RESULTS).exists()]
    found = [each for each in found if each.scores]
    results.REFERENCE.write_text("".join(each.dumps() for each in found), encoding="utf-8")

    lines = [f"| % of matches won (95%) | {' | '.join(f'`{task}`' for task in TASKS)} |", "|---" * 4 + "|"]
    for (heading, *_), rows in results.headline_tables(found):
        lines += [f"| **{heading}** | | | |"]
        for label, *cells in rows:
            name, comma, budget = label.partition(",")
            lines += [f"| `{name}`{comma}{budget} | {' | '.join(cells).replace('%', '')} |"]
    text = re.sub(r"\| % of matches won.*?\n\n", "\n".join(lines) + "\n\n", README.read_text("utf-8"), flags=re.DOTALL)
    README.write_text(text, encoding="utf-8")

    figure, panels = plt.subplots(len(BUDGETS), len(TASKS), figsize=(10, 6), layout="constrained")
    for axes, (budget, task) in zip(panels.flat, itertools.product(BUDGETS, TASKS.values()), strict=True):
        draw_curves(axes, task, [each for each in found if each.budget == budget])
        axes.set_title(f"{task.name}, against {task.opponents[-1].name}: {budget}", fontsize=11)
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.locator_params(nbins=4)
        axes.set_ylim(0, {"mini": 55, "two": 80, "four": 50}[task.name])
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    app()
