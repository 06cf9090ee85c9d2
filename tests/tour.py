"""A light pass over the installed project: `python tour.py PART`. `check_wheel.py` copies this out and runs it."""

import contextlib
import importlib.metadata
import importlib.util
import io
import json
import platform
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import gymnasium
import pettingzoo

import skyjo_env
from skyjo_agents import cli


def skyjo(line):
    """What a command prints. Commands share this process, which saves each its imports."""
    print("skyjo", line, flush=True)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        cli.main(line.split())
    return output.getvalue()


def environments():
    assert "site-packages" in skyjo_env.__file__ and importlib.util.find_spec("torch") is None
    for name in (
        "web/static/index.html",
        "web/static/js/main.js",
        "arena/report.html.jinja",
        "benchmarking/reference-v1.jsonl",
        "reports/benchmark.html.jinja",
        "reports/report.html.jinja",
    ):
        assert files("skyjo_agents").joinpath(name).is_file(), name

    env = pettingzoo.make("aec", "skyjo/skyjo-v0", render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().ndim == 3
    for agent in env.agent_iter():
        observation, _, terminated, _, _ = env.last()
        env.step(None if terminated else env.action_space(agent).sample(observation["action_mask"]))

    single = gymnasium.make("skyjo_env:Skyjo-v0")
    info, terminated = single.reset(seed=0)[1], False
    assert info["action_mask"].sum() == 12
    while not terminated:
        _, _, terminated, _, info = single.step(single.action_space.sample(info["action_mask"]))

    vector = gymnasium.make_vec("skyjo_env:Skyjo-v0", 4)
    masks = vector.reset(seed=0)[1]["action_mask"]
    assert vector.step(masks.argmax(1))[0] in vector.observation_space

    batch = skyjo_env.Batch(skyjo_env.Rules(num_players=4), 4, seed=0)
    assert batch.step(batch.reset().action_mask.argmax(1)).rewards.shape == (4, 4)


def commands():
    for command in cli.COMMANDS:
        assert command in skyjo(f"{command} --help")
    assert "greedy" in skyjo("evaluate champion --against greedy --matches 20 --num-players 3 --habits")
    assert "greedy" in skyjo("evaluate champion-search --against greedy --matches 2 --max-rounds 1")
    assert "better" in skyjo("compare expert random")
    assert "champion-v2" in skyjo("benchmark greedy --tasks mini")
    assert "expert" in skyjo("tournament guide expert --matches 3000 --workers 2 --out league")
    assert "total" in skyjo("replay league 0")
    Path("match.json").write_text(skyjo("replay league 0 --json"), encoding="utf-8")
    assert "Luck" in skyjo("review match.json")
    assert "Wins" in skyjo("advise position.toml")
    play()


def play():
    command = [sys.executable, "-m", "skyjo_agents", "play", "--port", "0", "--data", "matches"]
    print("skyjo", *command[3:], flush=True)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]

            def ask(path, body=None):
                request = Request(address + path, body and body.encode(), {"Content-Type": "application/json"})
                with build_opener(ProxyHandler({})).open(request) as reply:
                    return reply.read().decode()

            assert "<script" in ask("")
            match = json.loads(ask("api/matches", '{"seats": [null, "champion"]}'))["id"]
            assert json.loads(ask(f"api/matches/{match}/step?hints", '{"step": 0, "action": 12}'))["chances"]
            record = json.loads(ask("api/records", Path("match.json").read_text(encoding="utf-8")))["id"]
            assert json.loads(ask(f"api/matches/{record}/review"))["steps"]
        finally:
            server.kill()


def trainers():
    for algo, flags in {"td": "", "ppo": "--ppo.games 64", "sb3": "--sb3.games 64"}.items():
        skyjo(f"train --out {algo} --algo {algo} --steps 2000 {flags}")
        skyjo(f"train --out {algo} --resume --steps {60_000 if algo == 'td' else 8000}")
        assert any(Path(algo, "tensorboard").iterdir())
        assert "random" in skyjo(f"evaluate {algo} --against random --matches 10 --no-luck")
    skyjo("tournament ppo --matches 30 --max-rounds 1 --report report.html")
    assert "<img" in Path("report.html").read_text(encoding="utf-8")
    assert "one seed" in skyjo("report ppo sb3 --matches 10 --out experiments.html")
    assert "best response" in skyjo("exploit greedy --steps 2000 --matches 10 --no-luck")


def versions():
    required = (re.match(r"[\w-]+", line)[0] for line in importlib.metadata.requires("skyjo-rl") if "dev" not in line)
    found = (each for name in required for each in importlib.metadata.distributions(name=name))
    print(f"Python {platform.python_version()}", *(f"{each.name} {each.version}" for each in found), sep=", ")


if __name__ == "__main__":
    {part.__name__: part for part in (environments, commands, trainers, versions)}[sys.argv[1]]()
