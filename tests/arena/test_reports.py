"""`report` of any agents. tests/training/test_experiments.py has that of trainings' folders."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import arena_agents
import numpy as np
import pytest

from skyjo_agents import evaluate, report
from skyjo_agents.arena.statistics import over_seeds
from skyjo_agents.cli import main
from skyjo_agents.reports import write_csv, write_html
from skyjo_env import Bot, Rules

QUIET = {"progress": False, "workers": 1, "max_rounds": 1}
RUN = Path(__file__).parents[1] / "training" / "fixtures" / "ppo-run-v2"


def test_seeds_that_play_alike_get_deals_of_their_own_so_that_the_interval_holds():
    truth = evaluate("guide", "greedy", matches=40_000, seed=1000, **QUIET).results[0].win_rate
    finals = [report({"a": ["guide"] * 8}, matches=25, seed=seed, **QUIET).finals[0] for seed in range(60)]
    assert sum(final.win_rate_ci.low <= truth <= final.win_rate_ci.high for final in finals) >= 56


@pytest.mark.parametrize(("seeds", "spread"), [(2, 0.05), (3, 0.05), (3, 0.0), (8, 0.05)])
def test_the_interval_covers_the_mean_over_all_seeds(seeds, spread):
    generator, intervals = np.random.default_rng(1), []
    for _ in range(300):
        rates = generator.binomial(1000, generator.normal(0.6, spread, seeds)) / 1000
        intervals.append(over_seeds(rates, 1000 * seeds, generator)[0])
    assert np.mean([low <= 0.6 <= high for low, high in intervals]) > 0.9
    assert seeds < 8 or np.mean([interval.width for interval in intervals]) < 0.1


def test_any_agents_are_grouped_by_seed(tmp_path):
    groups = {"mine": [arena_agents.Quick(), arena_agents.Quick], "bots": ["expert", Bot("expert")], "one": "guide"}
    summary = report(groups, against="random", matches=30, num_players=3, **QUIET)
    finals = {final.experiment: final for final in summary.finals}
    assert summary.rules == Rules(num_players=3, max_rounds=1) and not summary.curves
    assert [(point.seed, point.steps) for point in finals["mine"].seeds] == [(1, None), (2, None)]
    (alone,) = evaluate(arena_agents.Quick, "random", matches=30, luck=False, rules=summary.rules).results
    assert finals["mine"].seeds[0].margin == alone.margin != finals["mine"].seeds[1].margin
    chances = {(each.better, each.worse): each.chance for each in summary.advantages}
    assert chances["bots", "mine"] > 0.9 and chances["one", "mine"] is None
    write_html(summary, tmp_path / "report.html")
    write_csv(summary, tmp_path / "report.csv")
    assert "final,mine,random,2,,30," in (tmp_path / "report.csv").read_text()


def test_without_a_mapping_an_experiment_has_the_name_of_its_first_agent():
    finals = report([["guide", "expert"], arena_agents.Quick(), "guide"], matches=2, **QUIET).finals
    assert {final.experiment: len(final.seeds) for final in finals} == {"guide": 2, "Quick": 1, "guide#2": 1}


@pytest.mark.filterwarnings("ignore:.*trained under other rules")
def test_the_command_groups_by_name_beside_a_run_whose_rules_it_may_change(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RUN, "lr=0.1")
    agents = ["mine=guide", "lr=0.1", "mine=arena_agents:Quick", "again=lr=0.1", "again=lr=0.1"]
    main(["report", *agents, "--matches", "4", "--max-rounds", "1", "--json"])
    summary = json.loads(capsys.readouterr().out)
    steps = {final["experiment"]: [point["steps"] for point in final["seeds"]] for final in summary["finals"]}
    assert steps == {"mine": [None, None], "lr=0.1": [512], "again": [512, 512]} and summary["rules"]["max_rounds"] == 1


def test_it_needs_no_torch():
    script = f"import sys, skyjo_agents as s; s.report({str(RUN)!r}, matches=1); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"experiments": {"mine": []}}, "mine has none"),
        ({"experiments": {}}, "1 to 20 experiments"),
        ({"experiments": {"mine": ["gredy"]}}, "did you mean 'greedy'"),
        ({"experiments": "guide", "against": []}, "at least one opponent"),
        ({"experiments": "guide", "matchs": 3}, "did you mean 'matches'"),
        ({"experiments": arena_agents.TwoPlayersOnly, "num_players": 3}, "cannot play these rules"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        report(**arguments)
