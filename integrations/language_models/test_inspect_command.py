"""The manual's Inspect command, against a mock server on loopback that has only chat completions."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai.log import read_eval_log
from inspect_ai.model import get_model

ROOT = Path(__file__).parents[2]
MOCK = runpy.run_path(str(ROOT / "tests" / "arena" / "chat_server.py"))
chat_server, completion, quick_reply = MOCK["chat_server"], MOCK["completion"], MOCK["quick_reply"]
FAULTS = {
    "finish_reason": completion("Answer: draw", "error"),
    "error body": (200, {"error": {"code": 429, "message": "slow down"}}),
    "no choices": (200, {"model": "m", "choices": []}),
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answering(_, prompt, __):
    return completion(quick_reply(prompt))


def scores(log):
    assert log.status == "success", log.error
    return {score.name: score.metrics["mean"].value for score in log.results.scores}


def evaluated(respond):
    with chat_server(respond) as (url, requests):
        model = get_model("openai-api/local/m", base_url=url, api_key="none", memoize=False)
        options = {"task_args": {"count": 2}, "max_samples": 1, "display": "none"}
        (log,) = inspect_ai.eval("skyjo_agents/puzzles", model=model, **options)
    return log, requests


def test_the_manuals_command_scores_a_local_server():
    page = (ROOT / "docs" / "language-models.md").read_text(encoding="utf-8")
    command = re.search(r"^inspect eval .*", page, re.MULTILINE)[0].replace("count=500", "count=3")
    with chat_server(answering) as (url, requests):
        tokens = shlex.split(command.replace("http://127.0.0.1:8000/v1", url))
        assert url in " ".join(tokens)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("OPENAI", "LOCAL"))}
        subprocess.run([Path(sys.executable).with_name("inspect"), *tokens[1:]], env=environment, check=True)
    found = scores(read_eval_log(str(next(Path("logs").glob("*.eval")))))
    assert len(requests) == 3 and found["unreadable"] == found["illegal"] == 0


@pytest.mark.parametrize("fault", FAULTS)
def test_a_servers_fault_is_asked_again_and_never_scored(fault):
    log, requests = evaluated(lambda number, *asked: answering(number, *asked) if number else FAULTS[fault])
    assert len(requests) == 3 and requests[0]["messages"] == requests[1]["messages"]
    assert scores(log) == scores(evaluated(answering)[0])


def test_a_lasting_outage_is_no_success():
    log, requests = evaluated(lambda *_: FAULTS["finish_reason"])
    assert log.status == "error" and "the server failed 5 times" in log.error.message
    assert len(requests) >= 5
