"""The environments' keywords are visible to `help` and to a type checker."""

import importlib.metadata
import inspect
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import skyjo_env
from skyjo_env import Batch, Rules, SkyjoEnv
from skyjo_env.envs.learner import KEYWORDS, LearnerGames
from skyjo_env.envs.single import SingleEnv
from skyjo_env.envs.vector import VectorEnv

PACKAGE = Path(skyjo_env.__file__).parent
PROGRAM = """\
import skyjo_env
from skyjo_env.envs.single import SingleEnv
from skyjo_env.envs.vector import VectorEnv

skyjo_env.env(rules="mini", num_players=3, copies="1..12:10", reward="win")
SingleEnv(rules=skyjo_env.Rules(), seat=0, target_score=50)
VectorEnv(8, autoreset_mode="SameStep", mask_in_observation=True, penalty="off")
skyjo_env.env(num_player=3)  # wrong
skyjo_env.env(num_players="3")  # wrong
skyjo_env.raw_env(reward="wins")  # wrong
SingleEnv(opponent="greedy")  # wrong
VectorEnv(8, target=50)  # wrong
skyjo_env.Batch(seeds=0)  # wrong
"""


def keywords(cls):
    parameters = inspect.signature(cls).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def test_a_type_checker_catches_wrong_keywords(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # mypy reads only the files that define the signatures. With numpy and numba it would take ten times as long.
    files = ["__init__.py", "rules.py", "spaces.py", "envs/aec.py", "envs/batch.py", "envs/single.py", "envs/vector.py"]
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", "--no-site-packages", "program.py"]
    result = subprocess.run(command + [PACKAGE / file for file in files], cwd=tmp_path, capture_output=True, text=True)
    reported = {int(line) for line in re.findall(r"^program\.py:(\d+): error", result.stdout, re.MULTILINE)}
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), start=1) if line.endswith("# wrong")}
    assert reported == wrong, result.stdout + result.stderr


@pytest.mark.parametrize("cls", [SingleEnv, VectorEnv])
def test_every_keyword_has_the_shared_default_and_is_passed_on(cls):
    assert {name: keywords(cls)[name] for name in KEYWORDS} == {name: keywords(LearnerGames)[name] for name in KEYWORDS}
    given = {name: object() for name in (*KEYWORDS, "num_players")}
    with mock.patch(f"{cls.__module__}.LearnerGames", side_effect=LookupError) as games, pytest.raises(LookupError):
        cls(**given)
    assert given.items() <= games.call_args.kwargs.items()


@pytest.mark.parametrize("cls", [Rules, SkyjoEnv, SingleEnv, Batch])
def test_help_describes_every_keyword(cls):
    assert [name for name in keywords(cls) if f"\n    {name}: " not in inspect.getdoc(cls)] == []
    if "rule_keywords" in inspect.signature(cls).parameters:
        assert [name for name in keywords(Rules) if f"`{name}`" not in cls.__doc__] == []


def test_the_version_is_the_installed_one():
    assert skyjo_env.__version__ == importlib.metadata.version("skyjo-rl")
