import importlib.metadata
import pickle
import pydoc
import subprocess
import sys

import pytest
from tiny_runs import train_tiny

import skyjo_agents
from skyjo_agents import load
from skyjo_env import BOT_NAMES, Game

MODULE = """
class First:
    def act(self, view):
        return view.legal_actions[0]

instance, number = First(), 3

def factory():
    return First()

def broken():
    raise RuntimeError("no weights")
"""


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    (tmp_path / "users_agents.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield tmp_path
    sys.modules.pop("users_agents", None)


def test_built_in_names_come_before_folders(users_folder):
    train_tiny("greedy", 1)
    assert [load(name).name for name in BOT_NAMES] == list(BOT_NAMES)
    assert type(load("greedy")).__name__ == "Bot"
    assert type(load("./greedy")).__name__ == "NumpyAgent"


def test_a_run_loads_by_the_name_that_it_was_trained_under(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    reports = []
    assert train_tiny("~/run", 1, reports.append).out == tmp_path / "run"
    view = Game(seed=0).view(0)
    assert load("~/run").act(view) == load(reports[-1].checkpoint).act(view)
    assert skyjo_agents.evaluate("~/run", "greedy", matches=1, max_rounds=1, progress=False).agent == "~/run"


@pytest.mark.parametrize("name", ["First", "instance", "factory"])
def test_an_agent_from_the_current_directory(users_folder, name):
    agent = load(f"users_agents:{name}")
    assert agent.act(Game(seed=0).view(0)) == 12
    assert load(agent) is agent


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gredy", "did you mean 'greedy'"),
        ("", "unknown agent"),
        ("x" * 5000, "unknown agent"),
        (r"C:\runs\first", "unknown agent"),
        ("C:/runs/first", "unknown agent"),
        (".", "no checkpoint"),
        ("users_agents:number", "not an agent"),
        ("users_agents:absent", "no attribute 'absent'"),
        ("users_agents:broken", "RuntimeError: no weights"),
        ("absent_module:agent", "No module named 'absent_module'"),
        (7, "not an agent"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_name_says_why(users_folder, name, message):
    with pytest.raises(ValueError, match=message):
        load(name)


def test_every_public_name_is_what_it_should_be():
    for _ in range(2):  # importing one must not put a submodule in another's place
        assert all(callable(getattr(skyjo_agents, name)) for name in skyjo_agents.__all__)


def test_help_lists_the_public_names_and_the_version():
    text = pydoc.render_doc(skyjo_agents, renderer=pydoc.plaintext)
    assert {"advantages", "evaluate", "PPO"} <= set(skyjo_agents.__all__) <= set(dir(skyjo_agents))
    assert all(f" {name}(" in text for name in ("advantages", "evaluate", "class PPO"))
    assert skyjo_agents.__version__ == importlib.metadata.version("skyjo-rl")


def test_without_torch_ppo_plays_and_training_says_what_to_install(tmp_path):
    train_tiny(tmp_path, 1)
    script = """
import pydoc, sys
from skyjo_agents.cli import main
assert not {"numpy", "skyjo_env", "torch"} & set(sys.modules), "the command line must start without them"
import scipy.stats  # first, since it would take the next line's None for torch itself
sys.modules["torch"] = None
import skyjo_agents, skyjo_env
print(skyjo_agents.load(sys.argv[1]).act(skyjo_env.Game(seed=0).view(0)))
assert "evaluate(" in pydoc.render_doc(skyjo_agents, renderer=pydoc.plaintext) and "PPO" not in dir(skyjo_agents)
main(["train", "--out", sys.argv[1] + "/new"])
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, timeout=120)
    assert done.stderr == 'skyjo: error: this needs torch: run pip install ".[train]" in a clone of the project\n'
    assert (done.returncode, int(done.stdout)) == (1, 12)
    assert not (tmp_path / "new").exists()


def test_a_built_in_name_means_the_same_in_any_letter_case():
    assert load("GREEDY").name == "greedy" and load("Champion-V1").network is load("champion-v1").network


def test_a_stable_baselines3_zip_of_an_earlier_release_finds_its_optimiser():
    assert pickle.loads(b"cskyjo_agents.support.soap\nSOAP\n.") is skyjo_agents.SOAP
