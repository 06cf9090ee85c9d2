"""Kept matches are reused unasked only where they must equal a fresh run's. Any others go on with `resume`."""

import dataclasses
import json
import random
import shutil
from pathlib import Path

import pytest
from arena_agents import Quick
from chat_server import quick_reply

from skyjo_agents import TextAgent, evaluate, load, tournament
from skyjo_agents.arena import AgentFailure
from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.cli import main
from skyjo_agents.entrants import Entrant, OtherRules
from skyjo_agents.identity import fits, version_of
from skyjo_agents.web.opponents import Opponent
from skyjo_env import Bot, Rules

SHORT = {"max_rounds": 1, "max_turns": 3, "progress": False}  # a seat makes eight moves
FIXTURES = Path(__file__).parent / "fixtures"
RUNS = Path(__file__).parents[1] / "training" / "fixtures"
both = pytest.mark.parametrize("kind", ["evaluate", "tournament"])
pytestmark = pytest.mark.filterwarnings("ignore::skyjo_agents.entrants.OtherRules")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(kind, agent, **options):
    options = {"matches": 4, "out": "kept"} | SHORT | options
    if kind == "evaluate":
        return evaluate(agent, "greedy", luck=False, **options)
    return tournament([agent], timed=False, **options)


def contents():
    return {path: path.read_bytes() for path in Path("kept").rglob("*.json*")}


def save_stage(sign):
    checkpoint = Checkpoint.load(RUNS / "ppo-mlp.safetensors")
    tensors = {name: sign * tensor for name, tensor in checkpoint.tensors.items()}
    dataclasses.replace(checkpoint, tensors=tensors).save("agent.safetensors")
    return "agent.safetensors"


@both
def test_a_loaded_agent_is_known_by_its_weights_as_its_file_is(kind):
    first = run(kind, load(save_stage(1)))
    for resume in {}, {"resume": True}:
        with pytest.raises(ValueError, match=r"agent\.safetensors has changed\)"):
            run(kind, load(save_stage(-1)), **resume)
    assert run(kind, save_stage(1)) == first


def test_a_loaded_model_that_is_trained_on_is_no_longer_its_checkpoint():
    name = Checkpoint.load(next((RUNS / "ppo-model-run-v5").glob("checkpoints/*"))).address(RUNS / "ppo-model-run-v5")
    agent = load(name)
    assert version_of(Entrant.of(agent)) == version_of(Entrant.of(name))
    next(agent.module.parameters()).data += 0.001
    assert version_of(Entrant.of(agent)) is None


def test_a_loaded_agent_with_another_act_is_no_longer_its_checkpoint():
    agent = load(save_stage(1))
    assert version_of(Entrant.of(agent))
    agent.act = Quick().act
    assert version_of(Entrant.of(agent)) is None


def test_a_loaded_agent_is_told_of_other_rules_as_its_file_is():
    with pytest.warns(OtherRules):
        assert run("evaluate", load(save_stage(1)), clear_rows=True).trained_rules is not None


class Learner:
    """Plays badly for its first three matches."""

    version, matches = 1, 0

    def reset(self, seed):
        self.matches += 1

    def act(self, view):
        return Bot("expert").act(view) if self.matches > 3 else view.legal_actions[0]


@both
def test_an_agent_with_a_version_that_learns_is_extended_as_if_unbroken(kind):
    run(kind, Learner(), matches=5)
    assert run(kind, Learner(), matches=10) == run(kind, Learner(), matches=10, out="unbroken")
    assert Path("kept/matches.jsonl").read_text() == Path("unbroken/matches.jsonl").read_text()


@both
def test_resume_asks_it_for_no_kept_move_and_says_what_that_means(kind):
    run(kind, Learner())
    with pytest.warns(UserWarning, match="Learner continues without any memory"):
        run(kind, agent := Learner(), matches=6, resume=True)
    assert agent.matches == 2


class Mine:
    def __init__(self, bot):
        self.bot = bot

    def act(self, view):
        return Bot(self.bot).act(view)


@both
def test_without_a_version_an_agent_must_repeat_the_kept_moves(kind):
    run(kind, Mine("guide"))
    before = contents()
    with pytest.raises(ValueError, match="Mine has changed"):
        run(kind, Mine("greedy"))
    assert contents() == before
    assert run(kind, Mine("guide"), matches=7) == run(kind, Mine("guide"), matches=7, out="unbroken")


@both
def test_an_agent_that_fails_before_it_has_repeated_the_kept_moves_gets_none_of_their_results(kind):
    run(kind, Mine("guide"))
    with pytest.raises(AgentFailure) as caught:
        run(kind, Mine("no such bot"))
    assert caught.value.finished is None


class Unseeded:
    name = "Mine"

    def act(self, view):
        return random.SystemRandom().choice(view.legal_actions)


@pytest.mark.parametrize("finished", [0, 2])
def test_the_unfinished_match_of_another_agent_is_played_anew(finished):
    class Failing(Mine):
        name, thread_safe, moves = "Mine", True, 0

        def act(self, view):
            self.moves += 1
            assert self.moves < 8 * finished + 4
            return super().act(view) if self.moves <= 8 * finished else view.legal_actions[-1]

    class Mended(Mine):
        name, thread_safe = "Mine", True

    with pytest.raises(AgentFailure):
        run("evaluate", Failing("guide"))
    if finished:
        run("evaluate", Mended("guide"), matches=finished)
        assert not Path("kept/transcripts").exists()
    assert run("evaluate", Mended("guide")) == run("evaluate", Mended("guide"), out="unbroken")


@both
def test_an_agent_whose_moves_vary_goes_on_only_with_resume(kind):
    run(kind, Unseeded())
    lines = Path("kept/matches.jsonl").read_text()
    with pytest.raises(ValueError, match="if it has not changed, give --resume"):
        run(kind, Unseeded(), matches=6)
    with pytest.warns(UserWarning, match="Mine (has no version|does not repeat its moves)"):
        run(kind, Unseeded(), matches=6, resume=True)
    extended = Path("kept/matches.jsonl").read_text()
    assert extended.startswith(lines) and extended.count("\n") == 6


def test_resume_gets_no_changed_agent_into_a_tournament():
    run("tournament", Mine("guide"))
    with pytest.raises(ValueError, match="Mine has changed: it plays match"):
        run("tournament", Mine("greedy"), resume=True)


def test_kept_forfeits_are_not_reported_where_an_illegal_move_should_stop_play():
    class Cheating:
        version, thread_safe = 1, True

        def act(self, view):
            return 25

    first = run("evaluate", Cheating(), illegal="forfeit")
    with pytest.raises(ValueError, match=r"Cheating forfeited by an illegal move.*--illegal forfeit"):
        run("evaluate", Cheating())
    assert run("evaluate", Cheating(), illegal="forfeit") == first


class Wrapping:
    """Makes a text agent's calls, without being one."""

    def __init__(self, complete):
        self.act = TextAgent(complete).act


@pytest.mark.parametrize(
    ("kind", "build"), [("evaluate", TextAgent), ("tournament", TextAgent), ("evaluate", Wrapping)]
)
def test_a_slow_agent_without_a_version_goes_on_only_with_resume_and_is_asked_nothing(kind, build):
    first = run(kind, build(quick_reply))
    with pytest.raises(ValueError, match="has no version there: continue it with --resume"):
        run(kind, build(pytest.fail))
    with pytest.warns(UserWarning, match="only its name says"):
        assert run(kind, build(pytest.fail), resume=True) == first


@both
@pytest.mark.filterwarnings("error")
def test_resume_starts_a_new_folder_and_needs_one(kind, capsys):
    assert run(kind, Mine("guide"), resume=True) == run(kind, Mine("guide"), out="plain")
    with pytest.raises(ValueError, match="name the folder to resume"):
        run(kind, Mine("guide"), resume=True, out=None)
    with pytest.raises(SystemExit):
        main([kind, "arena_agents:Quick", "--resume"])
    assert "name the folder to resume with --out" in capsys.readouterr().err


@pytest.mark.parametrize("resume", [{}, {"resume": True}])
def test_a_loaded_agent_of_release_0_5_0_is_known_by_its_moves_and_then_by_its_weights(resume):
    """Never write this folder again."""
    shutil.copytree(FIXTURES / "loaded-0.5.0", "kept")
    with pytest.raises(ValueError, match=r"agent\.safetensors has changed"):
        run("evaluate", load(save_stage(-1)), **resume)
    agent = load(save_stage(1))
    assert run("evaluate", agent, matches=6, **resume) == run("evaluate", agent, matches=6, out="unbroken")
    assert json.loads(Path("kept/evaluation.json").read_text())["versions"][agent.name].startswith("weights ")


def test_runs_and_the_table_know_a_text_agent_by_the_version_of_an_earlier_prompt():
    agent = TextAgent(quick_reply, version=1)
    opponent = Opponent("model", agent)
    for stored, same in ("version 1, prompt 1", True), ("version 2, prompt 1", False):
        assert fits(Entrant.of(agent), stored, Rules()) == same
        assert opponent.fits(dataclasses.replace(opponent.seated(), version=stored)) == same
