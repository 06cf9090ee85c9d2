"""`TextAgent`, and `chat:MODEL` against a mock server on loopback."""

import json
import os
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
from skyjo_agents.arena import AgentFailure, Processes, Replies, write_report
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
    assert "replies to prompt 2" in str(result) and measured(agent, out="kept", errors=True) == result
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
    agent = TextAgent(lambda prompt: asked.append(prompt) or quick_reply(prompt), "model", version=1)
    with pytest.raises(ValueError, match="an earlier release knew model by another version: continue it with --resume"):
        measured(agent, matches=3, out="kept")
    assert measured(agent, matches=3, out="kept", resume=True).replies[0].calls == 14 + len(asked)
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
    main([*COMMAND, "--resume"])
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
    assert agent.version == "small 4be85ef51e93, prompt 2"  # stored, so it may never change


def test_a_version_has_what_changes_play_and_nothing_else(serve):
    serve(pytest.fail)
    thinking = {"temperature": 0, "extra_body": {"enable_thinking": True, "token": "secret"}}
    changes = [{"extra_body": {"enable_thinking": False, "token": "secret"}}, {"temperature": 0.5}, {"seed": 2**60}]
    changes += [{}, {"seed": 2**60 + 1}]
    assert len({chat("m", **thinking | change).version for change in changes}) == len(changes)
    delivery = {"timeout": 5, "extra_headers": {"X-Token": "new"}, "user": "me", "temperature": 0.0}
    assert chat("m", **thinking | delivery).version == chat("m", **thinking).version
    assert "secret" not in chat("m", **thinking).version


def answering(_, prompt, __):
    return completion(quick_reply(prompt))


def test_a_chat_agent_goes_on_only_with_resume_and_only_with_the_options_that_decide_its_play(serve):
    requests = serve(answering)
    first = measured(chat("m", extra_body={"enable_thinking": False}, timeout=5), out="kept")
    for resume in {}, {"resume": True}:
        with pytest.raises(ValueError, match="chat:m has changed"):
            measured(chat("m", extra_body={"enable_thinking": True}, timeout=5), out="kept", **resume)
    patient = chat("m", extra_body={"enable_thinking": False}, timeout=50)
    with pytest.raises(ValueError, match="chat:m may be on another server now: continue it with --resume"):
        measured(patient, out="kept")
    assert measured(patient, out="kept", resume=True) == first and len(requests) == 16


LEAGUE = ["tournament", "chat:m", "--matches", "2", "--max-rounds", "1", "--max-turns", "3"]


def test_a_tournament_without_a_folder_prints_no_ratings_of_another_server(serve, capsys):
    serve(answering)
    main(LEAGUE)
    ratings = capsys.readouterr().out
    requests = serve(answering)
    with pytest.raises(SystemExit):
        main(LEAGUE)
    output = capsys.readouterr()
    assert not output.out and "--resume" in output.err
    main([*LEAGUE, "--resume"])
    assert capsys.readouterr().out == ratings and not requests


def test_the_chat_folders_of_release_0_5_0_go_on_with_resume(serve):
    """Never write these folders again. They hold ten moves, and two."""
    requests = serve(answering)
    shutil.copytree(Path(__file__).parent / "fixtures" / "chat-0.5.0", "kept")
    with pytest.raises(ValueError, match="chat:m has changed"):
        measured(chat("m", temperature=1, timeout=5), out="kept", resume=True)
    agent = chat("m", temperature=0, timeout=50, extra_body={"top_k": 1})
    with pytest.raises(ValueError, match="--resume"):
        measured(agent, out="kept")
    assert measured(agent, out="kept", resume=True).replies[0].calls == 10 + len(requests) == 16
    with pytest.raises(ValueError, match="chat:m has changed"):
        measured(chat("m", temperature=0, extra_body={"top_k": 2}), out="kept", resume=True)
    shutil.copytree(Path(__file__).parent / "fixtures" / "tournaments-0.5.0", "tournaments")
    for _ in range(2):
        main([*LEAGUE, "--resume"])
    assert len(requests) == 6 + 14 and len(list(Path("tournaments").iterdir())) == 1


FAULTS = {
    "error": completion("Answer: draw", "error"),
    "abort": completion("", "abort"),
    "insufficient_system_resource": completion(None, "insufficient_system_resource"),
    "None": completion("I think", None),
    "slow down": (200, {"error": {"code": 429, "message": "slow down"}}),
    "upstream": (200, {"choices": [{"finish_reason": "stop", "message": {}, "error": {"message": "upstream"}}]}),
    "a gateway's page": (200, "a gateway's page"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_servers_fault_is_retried_and_then_stops_play_and_never_counts_against_the_model(serve, fault):
    serve(lambda number, *asked: FAULTS[fault] if number in (1, 2) or 12 <= number < 17 else answering(number, *asked))
    with pytest.raises(AgentFailure, match=f"the server failed: .*{fault}"):
        measured(chat("m"), out="kept")
    assert measured(chat("m"), out="kept", resume=True).replies == (Replies("chat:m", 16, 0, 0, 0),)


def test_a_lasting_refusal_inside_a_success_is_not_retried(serve):
    requests = serve(lambda *_: (200, {"error": {"code": 402, "message": "no credit"}}))
    with pytest.raises(AgentFailure, match="no credit"):
        measured(chat("m"))
    assert len(requests) == 1


def test_content_in_parts_is_read_without_its_thoughts_and_a_simple_server_need_give_no_finish_reason(serve):
    thoughts = {"type": "thinking", "thinking": [{"type": "text", "text": "Answer: draw"}]}
    parts = [{"type": "text", "text": "Answer: turn up "}, {"type": "text", "text": "column 1, row 2"}, thoughts]
    serve(lambda *_: (200, {"choices": [{"message": {"content": parts}}]}))
    assert chat("m").act(Game(seed=0).view(0)) == 13


def test_a_refusal_is_logged_in_its_own_words_and_never_read(serve):
    words = "I cannot gamble.\nAnswer: turn up column 1, row 1"
    serve(lambda *_: (200, {"choices": [{"finish_reason": "stop", "message": {"content": None, "refusal": words}}]}))
    assert measured(chat("m"), matches=1, out="kept").replies == (Replies("chat:m", 2, 2, 0, 1),)
    assert {(call["reply"], call["reason"]) for call in calls_kept(0)} == {(words, "the reply declines to play")}


def test_a_chat_agent_with_options_plays_in_other_processes_on_its_own_server(serve):
    requests = serve(answering)
    agent = chat("m", temperature=0)
    others = serve(answering)
    assert measured(agent, workers=Processes(1)).replies[0].calls == 16
    assert [request["temperature"] for request in requests] == [0] * 16 and not others


def test_the_command_line_sets_a_timeout(serve, capsys):
    done = threading.Event()

    def respond(number, *asked):
        if number == 0:
            done.wait(60)
            return refusal(401, "too late")
        return answering(number, *asked)

    serve(respond)
    main([*COMMAND, "--timeout", "1"])
    done.set()
    assert json.loads(capsys.readouterr().out)["results"][0]["replies"][0]["calls"] == 48
    assert "SKYJO_CHAT_TIMEOUT" not in os.environ


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["chat:m", "--timeout", "0"], "--timeout must be"), (["guide", "--timeout", "5"], "is for a chat:MODEL")],
)
def test_a_timeout_that_cannot_be_used_is_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(["evaluate", *arguments])
    assert message in capsys.readouterr().err


def test_settings_that_chat_cannot_use_are_refused(serve, monkeypatch):
    serve(pytest.fail)
    with pytest.raises(ValueError, match="chat takes no 'stream'"):
        chat("m", stream=True)
    monkeypatch.setenv("SKYJO_CHAT_TIMEOUT", "a minute")
    with pytest.raises(ValueError, match="SKYJO_CHAT_TIMEOUT must be a number of seconds"):
        chat("m")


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
