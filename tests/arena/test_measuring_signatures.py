"""What `help`, an editor, a type checker and `--help` show of `train` and of the functions that measure agents."""

import dataclasses
import inspect
import os
import pydoc
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import skyjo_agents
from skyjo_agents.cli import COMMANDS, build_app
from skyjo_agents.cli.descriptions import argument_help
from skyjo_agents.training.keywords import SettingKeywords
from skyjo_env import Rules

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["evaluate", "compare", "tournament", "replay", "exploit"])
def test_help_names_and_describes_every_argument(name):
    function = getattr(skyjo_agents, name)
    parameters = inspect.signature(function).parameters
    assert list(argument_help(function)) == list(parameters)
    assert all(each.annotation is not typing.Any for each in parameters.values())
    assert "Returns:" in pydoc.render_doc(function, renderer=pydoc.plaintext)


def test_the_overloads_of_evaluate_have_all_its_keywords():
    _agent, *keywords = inspect.signature(skyjo_agents.evaluate).parameters.values()
    one, several = (inspect.signature(each).parameters.values() for each in typing.get_overloads(skyjo_agents.evaluate))
    assert list(one)[1:] == list(several)[1:] == keywords


def test_help_shows_every_setting_and_rule_of_train_with_its_description():
    fields = [field.name for owner in (skyjo_agents.Settings, Rules) for field in dataclasses.fields(owner)]
    parameters = inspect.signature(skyjo_agents.train).parameters
    assert sorted(parameters) == sorted(["settings", "callback", "progress", *fields])
    assert sorted([*SettingKeywords.__annotations__, "seeds"]) == sorted(fields)
    assert parameters["eval_matches"].default == skyjo_agents.Settings.eval_matches
    text = pydoc.render_doc(skyjo_agents.train, renderer=pydoc.plaintext)
    assert [name for name in parameters if not re.search(rf"^ +{name}: \S", text, re.MULTILINE)] == []
    assert "keep: How many checkpoints" in text


def flag_helps(command):
    arguments = build_app()[command].assemble_argument_collection(parse_docstring=True)
    return {each.name: each.parameter.help for each in arguments if each.show}


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "train"])
def test_every_flag_has_help_that_suits_the_command_line(command):
    helps = flag_helps(command)
    assert helps and [flag for flag, text in helps.items() if not text or re.search(r"^As for|\bTrue\b", text)] == []


def test_a_flag_takes_the_first_paragraph_of_its_keyword():
    helps = flag_helps("evaluate")
    assert helps["--matches"] == argument_help(skyjo_agents.evaluate)["matches"]
    assert "Processes" in skyjo_agents.evaluate.__doc__ and "Processes" not in helps["--workers"]
    assert "Continue the run in `--out`." in flag_helps("exploit")["--resume"]


PROGRAM = """
from typing import assert_type
from skyjo_agents import compare, evaluate, exploit, replay, tournament, train
from skyjo_agents.arena import Evaluation, Processes
from skyjo_agents.training.experiment import Experiment
from skyjo_agents.training.loop import TrainingResult
from skyjo_env import Pool, View

class Mine:
    def act(self, view: View) -> int:
        return view.legal_actions[0]

names = ["guide", "expert"]
assert_type(evaluate(Mine(), [names, Pool(names), "random"], num_players=3, workers=Processes(2)), Evaluation)
assert_type(evaluate(names, names, luck="champion")[0].results[0].wins.interval.low, float)
assert_type(compare(Mine, "greedy", metric="margin", max_rounds=1).estimate, float)
assert_type(tournament({"mine": Mine()}, rules="mini").standings[0].rating, float)
assert_type(exploit("greedy", steps=1, target_score=50).lower_bound, float)
assert_type(replay("").over, bool)
assert_type(train(out="a", algo=Mine, steps=1, rules="mini", num_players=3, eval_against=[Mine()]), TrainingResult)
assert_type(train({"out": "a"}, lambda report: report.steps > 1, seeds=[1, 2], ppo={"games": 8}), Experiment)
train(out="a", step=1)  # wrong
train(out="a", seeds=[1], num_player=3)  # wrong
train(out="a", observation="token")  # wrong
train(out="a", seeds=[1]).checkpoint  # wrong
evaluate("guide", matchs=1)  # wrong
evaluate(names, num_player=3)  # wrong
evaluate("guide", num_players="3")  # wrong
evaluate("guide").result  # wrong
compare("guide", "expert", alfa=0.1)  # wrong
compare("guide", "expert", metric="wins")  # wrong
tournament(names, lates=True)  # wrong
exploit("greedy", step=1)  # wrong
replay(lines="")  # wrong
"""
# With numpy, scipy and torch, mypy would take a minute. So it reads only the modules that define these signatures.
CONFIG = """
[mypy]
no_site_packages = True
ignore_missing_imports = True
follow_imports = skip
[mypy-skyjo_agents.arena.*,skyjo_agents.checkpoint,skyjo_agents.entrants,skyjo_agents.exploitation]
follow_imports = silent
[mypy-skyjo_agents,skyjo_agents.loading,skyjo_agents.support.tables]
follow_imports = silent
[mypy-skyjo_agents.training.entry,skyjo_agents.training.keywords,skyjo_agents.training.settings]
follow_imports = silent
[mypy-skyjo_agents.training.experiment,skyjo_agents.training.loop,skyjo_agents.training.rank_zero]
follow_imports = silent
[mypy-skyjo_env.engine.observation]
follow_imports = silent
[mypy-skyjo_env,skyjo_env.agent,skyjo_env.game,skyjo_env.opponents,skyjo_env.rules,skyjo_env.view]
follow_imports = silent
"""


def test_mypy_finds_the_wrong_lines_of_a_users_program_and_no_others(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(CONFIG)
    environment = os.environ | {"MYPYPATH": os.pathsep.join([str(ROOT), str(ROOT / "agents")])}
    command = [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, "program.py"]
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    found = {int(number) for number in re.findall(r"^program\.py:(\d+): error", output, re.MULTILINE)}
    wrong = {number for number, line in enumerate(PROGRAM.split("\n"), start=1) if line.endswith("# wrong")}
    assert found == wrong, output
