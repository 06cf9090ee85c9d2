"""`report` of any agents. tests/training/test_experiments.py has that of trainings' folders."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import arena_agents
import arena_simulations as simulations
import pytest
from scipy import stats

from skyjo_agents import evaluate, report
from skyjo_agents.arena.statistics import Estimate, Interval, lead_over_seeds, mean_over_seeds
from skyjo_agents.cli import main
from skyjo_agents.reports import write_csv, write_html, write_latex, write_pdf
from skyjo_env import Bot, RuleKeywords, Rules

QUIET = {"progress": False, "workers": 1, "max_rounds": 1}
RUN = Path(__file__).parents[1] / "training" / "fixtures" / "ppo-run-v2"


def test_seeds_that_play_alike_get_deals_of_their_own_so_that_the_interval_holds():
    truth = evaluate("guide", "greedy", matches=40_000, seed=1000, **QUIET).results[0].win_rate
    finals = [report({"a": ["guide"] * 8}, matches=25, seed=seed, **QUIET).finals[0] for seed in range(60)]
    assert sum(final.win_rate_ci.low <= truth <= final.win_rate_ci.high for final in finals) >= 56


@pytest.mark.parametrize(("trainer", "seeds"), [("spread", 2), ("spread", 3), ("alike", 3), ("close", 8)])
def test_the_interval_covers_the_mean_over_all_seeds(trainer, seeds):
    assert simulations.seeds_coverage(trainer, seeds, 800, 600) > 0.93


@pytest.mark.parametrize(
    ("first", "second"), [(("spread", 5), ("spread", 5)), (("spread", 2), ("spread", 30)), (("close", 5), ("alike", 1))]
)
def test_the_interval_of_a_difference_covers_it(first, second):
    assert 0.93 < simulations.lead_coverage(first, second, 800, 600) < 0.985


def exact(*rates):
    return [Estimate(rate, Interval(rate, rate)) for rate in rates]


def test_the_intervals_are_students_and_welchs_unless_the_matches_are_noisier():
    first, second = [0.41, 0.45, 0.38, 0.47, 0.44], [0.30, 0.42, 0.25, 0.36, 0.39]
    assert mean_over_seeds(exact(*first)).interval == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())
    welch = stats.ttest_ind(first, second, equal_var=False)
    lead = lead_over_seeds(exact(*first), exact(*second))
    assert (*lead.interval, lead.chance) == pytest.approx((*welch.confidence_interval(), 1 - welch.pvalue / 2))
    noisy = [Estimate(0.5, Interval(0.47, 0.56))] * 3
    assert mean_over_seeds(noisy).interval == pytest.approx([0.4827, 0.5346], abs=1e-4)
    assert lead_over_seeds(exact(0.6, 0.6), noisy).interval == pytest.approx([0.0654, 0.1173], abs=1e-4)


def test_rule_keywords_are_the_fields_of_the_rules():
    assert list(RuleKeywords.__annotations__) == list(vars(Rules()))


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
    (lead,) = (each for each in summary.advantages if (each.better, each.worse) == ("bots", "mine"))
    assert lead.difference == pytest.approx(finals["bots"].win_rate - finals["mine"].win_rate)
    assert lead.settled == (lead.difference_ci.low > 0) == (lead.chance > 0.975)
    write_latex(summary, tmp_path / "table.tex")
    assert f"bots & mine & random & {100 * lead.difference:+.1f} (" in (tmp_path / "table.tex").read_text()
    with pytest.raises(ValueError, match="no learning curves"):
        write_pdf(summary, tmp_path / "curves.pdf")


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
