"""`TextAgent`, and `chat:MODEL` against a mock server on loopback."""

import json
import shutil
import subprocess
import sys
import threading
import traceback
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import pytest
from arena_agents import Quick
from chat_server import chat_server, completion, quick_reply, refusal

from skyjo_agents import TextAgent, chat, collect, compare, evaluate, load, replay, tournament
from skyjo_agents.arena import AgentFailure, Replies, write_report
from skyjo_agents.cli import main
from skyjo_agents.loading import is_path, names_code
from skyjo_agents.training.settings import parse_settings, read_config, resumed_settings
from skyjo_agents.web.server import open_lobby
from skyjo_env import AgentError, Game, Rules
from table_client import Table

SHORT = {"max_rounds": 1, "max_turns": 3, "progress": False}  # a seat makes eight moves
MODEL, KEY = "org/model-1.5:latest@2026", "sk-not-a-real-key"
COMMAND = ["evaluate", f"chat:{MODEL}", "--against", "greedy", "--no-luck", "--max-rounds", "1", "--max-turns", "3"]
COMMAND += ["--matches", "6", "--out", "kept", "--json"]


@pytest.fixture(autouse=True)
def scratch_folder_and_no_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "OPENAI_BASE_URL", "OPENAI_API_KEY":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve(monkeypatch):
    with ExitStack() as stack:

        def start(respond, delay=0.0):
            url, requests = stack.enter_context(chat_server(respond, delay))
            monkeypatch.setenv("OPENAI_BASE_URL", url)
            monkeypatch.setenv("OPENAI_API_KEY", KEY)
            return requests

        yield start


def measured(agent, **options):
    return evaluate(agent, "greedy", **{"matches": 2, "luck": False} | SHORT | options).results[0]


def calls_kept(match):
    lines = map(json.loads, Path(f"kept/transcripts/{match}.jsonl").read_text().splitlines())
    return [line for line in lines if "reply" in line]


def at_second_try(prompt):
    if "was refused" in prompt:
        return quick_reply(prompt)
    return "Answer: draw" if "opening" in prompt else "I would rather not \ud800 \x1b[2J"


async def at_second_try_later(prompt):
    return at_second_try(prompt)


@pytest.mark.parametrize("complete", [at_second_try, at_second_try_later])
def test_it_asks_once_more_with_the_reason_and_counts_the_replies_apart(complete):
    result = measured(TextAgent(complete, version=1), out="kept")
    assert result.replies == (Replies("TextAgent", calls=32, unreadable=12, illegal=4, forfeits=0),)
    assert result.margin == measured(Quick).margin
    first, second, *_ = calls_kept(0)
    assert (first["outcome"], second["outcome"], first["reply"]) == ("illegal", "move", "Answer: draw")
    assert second["prompt"].startswith(first["prompt"]) and first["reason"] in second["prompt"]
    assert b"\x1b" not in Path("kept/transcripts/0.jsonl").read_bytes()
    assert measured(TextAgent(pytest.fail, version=1), out="kept") == result


def test_it_forfeits_after_two_replies_and_no_move_is_made_in_its_place():
    agent = TextAgent(lambda prompt: None if "You drew" in prompt else quick_reply(prompt), "mute", version=1)
    result = measured(agent, out="kept", errors=True, illegal="raise")
    assert (result.win_rate, result.forfeits, result.replies) == (0, 2, (Replies("mute", 10, 4, 0, 2),))
    assert "replies to prompt 1" in str(result) and measured(agent, out="kept", errors=True) == result
    for seat, line in enumerate(Path("kept/matches.jsonl").read_text().splitlines()):
        assert replay(line).forfeiter == seat and replay(line).actions[-1] == 24 and json.loads(line)["version"] == 2
    write_report(league := tournament([agent], matches=2, **SHORT), "league.html")
    assert league.replies == result.replies and "Unreadable replies: 4." in Path("league.html").read_text("utf-8")
    assert compare(agent, "greedy", matches=2, luck=False, **SHORT).replies == result.replies
    rows = collect(agent, 1, against="greedy", **SHORT)
    assert rows["action_mask"][range(4), rows["action"]].tolist() == [1, 1, 1, 0] and rows["reward"][-1] < 0


def test_as_an_environments_opponent_it_stops_play_like_any_agent_without_a_move():
    with pytest.raises(AgentError, match="no legal move in 2 replies"):
        gymnasium.make("skyjo_env:Skyjo-v0", opponents=TextAgent(lambda _: "hm"), seat=1).reset(seed=0)


def test_at_the_table_it_is_asked_for_no_past_move_after_a_restart_or_a_failure(tmp_path):
    asked = []
    agent = TextAgent(lambda prompt: asked.append(prompt) or ("hm" if len(asked) in (4, 5) else quick_reply(prompt)))
    table = Table(open_lobby([agent], Rules(), tmp_path), ["TextAgent"] * 2)
    table.play(None, None, None)
    assert table.send().status_code == 502
    table.play(None)
    table.restart(open_lobby([agent], Rules(), tmp_path))
    table.play(None)
    assert len(asked) == 7


def test_no_second_try_starts_after_another_calls_error():
    prompts, both = [], threading.Barrier(2, timeout=20)

    def complete(prompt):
        prompts.append(prompt)
        if both.wait():
            raise TimeoutError("spent")
        threading.Event().wait(0.05)
        return "hm"

    with pytest.raises(AgentFailure, match="spent"):
        measured(TextAgent(complete), concurrency=2, matches=4)
    assert len(prompts) == 2


def test_a_stored_evaluation_goes_on_in_every_release():
    """Never write this folder again."""
    shutil.copytree(Path(__file__).parent / "fixtures" / "evaluation-format-1", "kept")
    asked = []
    agent = TextAgent(lambda prompt: asked.append(prompt) or quick_reply(prompt), "model")
    agent.version = "1, prompt 1"
    assert measured(agent, matches=3, out="kept").replies[0].calls == 14 + len(asked)
    assert len(asked) == 5 and replay(Path("kept/matches.jsonl").read_text().splitlines()[0]).forfeiter == 0


def test_chat_plays_through_slow_replies_refusals_and_cut_answers(serve, capsys):
    def respond(number, prompt, key):
        if number in (1, 2, 9):
            return refusal(429, "slow down")
        cut = "You drew" in prompt and "cut off" not in prompt
        return completion(f"{key}\n{quick_reply(prompt)}", "length" if cut else "stop")

    requests = serve(respond, delay=0.005)
    main([*COMMAND, "--concurrency", "4"])
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert Replies(**result["replies"][0]) == Replies(f"chat:{MODEL}", 66, unreadable=18, illegal=0, forfeits=0)
    assert len(requests) == 66 + 3 and {request["model"] for request in requests} == {MODEL}
    assert result["margin"] == measured(Quick, matches=6).margin
    stored = "".join(path.read_text() for path in Path().rglob("*") if path.is_file())
    assert "Bearer [key]" in stored and KEY not in stored and "127.0.0.1" not in stored


def test_a_killed_command_asks_for_no_kept_move_again(serve, capsys):
    waiting, killed = threading.Semaphore(0), threading.Event()

    def respond(number, prompt, key):
        if number >= 20 and not killed.is_set():
            waiting.release()
            killed.wait(60)
        return completion(quick_reply(prompt))

    requests = serve(respond)
    with subprocess.Popen([sys.executable, "-m", "skyjo_agents", *COMMAND, "--concurrency", "3"]) as process:
        all_wait = all(waiting.acquire(timeout=120) for _ in range(3))
        process.kill()
    killed.set()
    assert all_wait and len(requests) == 23
    main(COMMAND)
    assert len(requests) == 48 + 3 and json.loads(capsys.readouterr().out)["results"][0]["replies"][0]["calls"] == 48


@pytest.mark.parametrize("status", [401, 429, 200])
def test_the_key_shows_in_no_error(serve, capsys, status):
    serve(lambda _, __, key: refusal(status, f"\x1b[2J{key} has spent its quota"))
    with pytest.raises(SystemExit, match="1"):
        main(COMMAND)
    error = capsys.readouterr().err
    assert "[key] has spent its quota" in error and KEY not in error and "\x1b" not in error
    with pytest.raises(ConnectionError) as caught:
        load(f"chat:{MODEL}").act(Game(seed=0).view(0))
    assert KEY not in "".join(traceback.format_exception(caught.value)) and caught.value.__context__ is None


def test_options_go_into_each_request_and_into_the_version(serve, monkeypatch):
    requests = serve(lambda _, prompt, __: completion(quick_reply(prompt)))
    monkeypatch.delenv("OPENAI_API_KEY")  # a local server needs none
    agent = chat("small", temperature=0, extra_headers={"X-Token": "secret"})
    assert agent.act(Game(seed=0).view(0)) == 23 and requests[0]["temperature"] == 0
    assert agent.version == 'small {"temperature": 0}, prompt 1'


@pytest.mark.parametrize(("name", "message"), [("chat:small", "needs a server"), ("CHAT:", "name the model")])
def test_chat_needs_a_model_and_a_server(name, message):
    with pytest.raises(ValueError, match=message):
        load(name)


def test_no_file_can_choose_a_model(tmp_path):
    name = f"chat:{MODEL}"
    Path("config.toml").write_text(f'eval_against = ["{name}"]')
    with pytest.raises(ValueError, match="a file may not"):
        read_config(Path("config.toml"))
    stored = parse_settings({"eval_against": [name], "steps": 1, "out": "run"}, {})
    with pytest.raises(ValueError, match="name it again"):
        resumed_settings(stored, {}, {})
    assert resumed_settings(stored, {"eval_against": [name]}, {}).eval_against == (name,)
    if sys.platform != "win32":  # reports take a stored opponent only if it is a path, and checkpoints if it is no code
        Path("chat:a-1").touch()
        assert not is_path("chat:a-1") and names_code("chat:a-1")
