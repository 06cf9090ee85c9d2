"""Whatever a user's agent raises, and wherever, a command ends with one error that names it."""

import sys

import gymnasium
import pytest

from skyjo_agents import evaluate
from skyjo_agents.cli import main
from skyjo_agents.web.server import open_lobby
from skyjo_env import Game, Rules
from table_client import Table

MODULE = """
def fail(*_):
    raise {fault}

class Faulty:
    def act(self, view):
        return view.legal_actions[0]

    {member} = fail
"""
FAULTS = ["KeyError('lost')", "SystemExit(0)"]


@pytest.fixture
def write_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield (tmp_path / "faulty.py").write_text
    sys.modules.pop("faulty", None)


def error_of(capsys, *arguments):
    with pytest.raises(SystemExit, match="1"):
        main(arguments)
    return capsys.readouterr().err


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("member", ["check_rules", "reset", "act", "act_batch"])
def test_the_error_names_the_agent_and_the_line(write_agent, capsys, member, fault):
    write_agent(MODULE.format(fault=fault, member=member))
    error = error_of(capsys, "evaluate", "faulty:Faulty", "--against", "greedy", "--no-luck", "--matches", "1")
    assert "agent 'faulty:Faulty'" in error and f"{fault} at " in error and "faulty.py:3" in error


def test_a_module_that_exits_on_import_is_refused(write_agent, capsys):
    write_agent("raise SystemExit(0)")
    assert "cannot load the agent 'faulty:Faulty': SystemExit" in error_of(capsys, "compare", "faulty:Faulty", "guide")


@pytest.mark.parametrize(("name", "advice"), [("faulty.py", "faulty:my_agent"), ("./faulty.py:Mine", "faulty:Mine")])
def test_a_file_in_place_of_a_module_gets_the_right_name(write_agent, capsys, name, advice):
    write_agent("")
    assert f"write {advice}" in error_of(capsys, "evaluate", name)


class Layers:
    """Iterable, as torch's Sequential is, and unable to move before a reset."""

    def __iter__(self):
        return iter(["a layer"])

    def reset(self, seed):
        self.choice = -1

    def act(self, view):
        return view.legal_actions[self.choice]


def test_an_iterable_agent_is_one_agent():
    assert evaluate("greedy", Layers(), matches=1, max_rounds=1, luck=False).results[0].opponent == "Layers"


def test_the_table_resets_an_agent_before_it_moves(tmp_path):
    record = Table(open_lobby([Layers()], Rules(), tmp_path), ["Layers"] * 2, max_rounds=1, max_turns=2).finish()
    assert Game.from_json(record).actions[0] == 23


def test_an_opponent_whose_reset_fails_is_named():
    opponent = Layers()
    opponent.reset = lambda: None
    with pytest.raises(ValueError, match="agent 'Layers' failed in reset with TypeError"):
        gymnasium.make("skyjo_env:Skyjo-v0", opponents=opponent).reset(seed=0)
