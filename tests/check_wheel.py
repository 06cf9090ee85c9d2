"""Installs the built wheel in a clean environment outside the checkout, and uses it there. `make test-wheel` runs this.

The folder has a space and an accent, the home is not writable, and all output is piped. With `--train`, the `train`
extra is installed too. With `--git`, the project comes from the repository's last commit instead of a wheel.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = """
import importlib.util, gymnasium, pettingzoo, skyjo_env
from importlib.resources import files

assert "site-packages" in skyjo_env.__file__ and importlib.util.find_spec("torch") is None
for name in "table/static/index.html", "table/static/js/main.js", "arena/report.html.jinja":
    assert files("skyjo_agents").joinpath(name).is_file(), name
env = pettingzoo.make("aec", "skyjo/skyjo-v0")
env.reset(seed=0)
env.step(12)
assert gymnasium.make("skyjo_env:Skyjo-v0").reset(seed=0)[1]["action_mask"].sum() == 12
"""


def check(folder, train, git):
    venv.create(folder / "env")
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    if git:
        source = f"git+{ROOT.as_uri()}"
    else:
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
        source = next(folder.glob("*.whl")).as_uri()

    def install(extra):
        pip = [sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", f"skyjo-rl{extra} @ {source}"], check=True)

    def run(program, *arguments):
        (folder / "a file").touch()
        homeless = os.environ | {"HOME": str(folder / "a file" / "home")}
        command = [scripts / program, *arguments]
        return subprocess.run(command, cwd=folder, env=homeless, capture_output=True, text=True, check=False)

    def win_rate(agent):
        done = run("skyjo", "evaluate", agent, "--against", "random", "--matches", "20", "--no-luck", "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["results"][0]["win_rate"]

    install("")
    done = run("python", "-c", ENVIRONMENTS)
    assert done.returncode == 0, done.stderr
    assert win_rate("champion") > 0.9
    done = run("skyjo", "train", "--out", "run")
    assert done.returncode != 0 and "[train]" in done.stderr and done.stderr.count("\n") == 1, done.stderr
    if train:
        install("[train]")
        done = run("skyjo", "train", "--out", "run", "--steps", "60000")
        assert done.returncode == 0, done.stderr
        assert win_rate("run") > 0.9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="skyjo café ") as temporary:
        check(Path(temporary), "--train" in sys.argv, "--git" in sys.argv)
    print("The installed project works.")
