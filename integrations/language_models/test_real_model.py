"""A real, small model: behind a local server for `chat:` and for Inspect, and trained by GRPO. It is downloaded."""

import json
import runpy
import socket
import subprocess
import sys
import time
from pathlib import Path

import inspect_ai
import pytest
import torch
from inspect_ai.model import ModelOutput, ModelUsage, get_model

import skyjo_agents
from skyjo_agents.cli import main
from skyjo_agents.datasets.puzzles import puzzle_view
from skyjo_env import Bot, prompts

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
JUDGE = "champion-v2"  # as in the figures of docs/language-models.md
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen(command) as process, pytest.MonkeyPatch.context() as patch:
        try:
            deadline = time.monotonic() + 600
            while not listens(port):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
            for service in "OPENAI", "LOCAL":
                patch.setenv(f"{service}_BASE_URL", f"http://127.0.0.1:{port}/v1")
                patch.setenv(f"{service}_API_KEY", "none")
            yield
        finally:
            process.terminate()


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def scores(log):
    assert log.status == "success", log.error
    return {score.name: score.metrics["mean"].value for score in log.results.scores}


def test_chat_plays_and_its_replies_are_kept(server, capsys):
    agent = skyjo_agents.chat(MODEL, max_tokens=48, temperature=0)
    evaluation = skyjo_agents.evaluate(agent, "random", rules="mini", matches=4, concurrency=2, out="kept", luck=False)
    lines = [json.loads(line) for path in Path("kept/transcripts").iterdir() for line in path.read_text().splitlines()]
    replies = [line["reply"] for line in lines if "reply" in line]
    assert len(replies) == evaluation.results[0].replies[0].calls >= 8 and all(replies)
    main(["replay", "kept", "0"])
    print(evaluation, *map(repr, replies[:2]), sep="\n")


def test_inspect_scores_the_model(server):
    options = {
        "task_args": {"count": 12, "rules": "mini", "judge": JUDGE},
        "max_tokens": 48,
        "temperature": 0,
        "display": "none",
    }
    (log,) = inspect_ai.eval("skyjo_agents/puzzles", model=f"openai-api/local/{MODEL}", max_connections=2, **options)
    assert len(log.samples) == 12 and all(sample.output.completion for sample in log.samples)
    print(scores(log))


def test_inspect_scores_a_bots_answers_as_that_bot_and_cut_ones_as_unreadable():
    views = {puzzle["prompt"]: puzzle_view(puzzle) for puzzle in skyjo_agents.puzzles(40, split="test", num_players=3)}

    def scored(stop_reason):
        def reply(messages, *_):
            view = views[messages[-1].text]
            output = ModelOutput.from_content("bot", prompts.answer(view, Bot("guide").act(view)), stop_reason)
            return output.model_copy(update={"usage": ModelUsage()})  # or Inspect downloads a tokenizer

        model, arguments = get_model("mockllm/model", custom_outputs=reply), {"count": 40, "num_players": 3}
        return scores(*inspect_ai.eval("skyjo_agents/puzzles", model=model, task_args=arguments, display="none"))

    whole, cut = scored("stop"), scored("max_tokens")
    assert 0 < whole["thrown away"] == whole["guide bot"] < whole["random bot"] < cut["thrown away"]
    assert (whole["unreadable"], whole["illegal"], cut["unreadable"]) == (0, 0, 100)


def test_grpo_takes_steps_by_the_reward():
    trainer, thrown_away = runpy.run_path(str(EXAMPLES / "grpo.py"))["main"](judge=JUDGE)
    steps = [entry for entry in trainer.state.log_history if "reward" in entry]
    assert len(steps) == 3 and all(-1.1 <= step["reward"] <= 0 for step in steps)
    assert any(step["grad_norm"] > 0 for step in steps)
    assert all(torch.isfinite(weights).all() for weights in trainer.model.parameters())
    print([round(step["reward"], 3) for step in steps], thrown_away)
