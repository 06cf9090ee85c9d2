"""Installs the project in a clean environment outside the checkout, and uses it there. `make test-wheel` runs this.

The folder has a space and an accent, the home is not writable, all output is piped, and two processes compile at once.
After a failure the folder is kept, to look into.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import cyclopts

ROOT = Path(__file__).resolve().parents[1]
# Root ignores permissions unless it gives up this capability.
OBEY_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
EXPORT = """
from skyjo_agents import SymmetricNetwork, TorchAgent, export
from skyjo_env import Rules
export(TorchAgent(SymmetricNetwork(Rules(), 196), Rules()), "mine.onnx")
"""


class Install:
    """A new virtual environment, and beside it a folder to work in."""

    def __init__(self, folder, python):
        self.env, self.work = folder / "env", folder / "work"
        self.scripts = self.env / ("Scripts" if os.name == "nt" else "bin")
        subprocess.run([python, "-m", "venv", "--without-pip", self.env], check=True)
        self.work.mkdir()
        for file in "tour.py", "analysis/position.toml":
            shutil.copy(ROOT / "tests" / file, self.work)
        (folder / "a file").touch()
        elsewhere = "NUMBA_", "PYTHON", "XDG_", "MPLCONFIGDIR"  # these could lead back to the checkout, or to a home
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(elsewhere)}
        self.variables["HOME"] = str(folder / "a file" / "home")

    def add(self, requirement, constraints):
        pip = [sys.executable, "-m", "pip", "--python", self.scripts / "python", "install", "--quiet", "--no-compile"]
        (self.work / "constraints.txt").write_text(constraints, encoding="utf-8")
        subprocess.run([*pip, "--constraint", "constraints.txt", requirement], cwd=self.work, check=True)

    def run(self, program, *arguments, status=0, under=()):
        command = [*under, self.scripts / program, *arguments]
        done = subprocess.run(command, cwd=self.work, env=self.variables, capture_output=True, text=True)
        assert done.returncode == status, f"{program} {' '.join(arguments)}\n{done.stdout}{done.stderr}"
        return done

    def tour(self, part, **options):
        done = self.run("python", "tour.py", part, **options)
        print(done.stdout, end="", flush=True)

    def win_rate(self, agent, **options):
        flags = "--against", "random", "--matches", "20", "--no-luck", "--json"
        return json.loads(self.run("skyjo", "evaluate", agent, *flags, **options).stdout)["results"][0]["win_rate"]

    def set_writable(self, writable):
        for path in self.env, *self.env.rglob("*"):
            if not path.is_symlink():
                mode = path.stat().st_mode
                path.chmod(mode | 0o200 if writable else mode & ~0o222)


def build_wheel(folder):
    """Build the wheel and the source archive, check both with twine, and return the wheel."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-d", folder], cwd=ROOT, check=True)
    (wheel,) = folder.glob("*.whl")
    (source_archive,) = folder.glob("*.tar.gz")
    subprocess.run([sys.executable, "-m", "twine", "check", "--strict", wheel, source_archive], check=True)
    return wheel


def constraints_for(versions):
    if versions == "tested":
        return (ROOT / "constraints.txt").read_text(encoding="utf-8")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = project["dependencies"] + extras["train"] + extras["onnx"]
    return "\n".join(declared).replace(">=", "==") if versions == "oldest" else ""


def check_read_only(install):
    """Comes before any other use, so that nothing has been cached."""
    under = OBEY_PERMISSIONS if os.geteuid() == 0 else []
    install.set_writable(False)
    install.tour("environments", under=under)
    assert install.win_rate("champion", under=under) > 0.9
    install.set_writable(True)
    assert not [*install.env.rglob("*.nbc"), *install.env.rglob("*.pyc")], "the install was writable"


def check_base(install):
    with ThreadPoolExecutor() as pool:
        other = pool.submit(install.tour, "environments")
        assert install.win_rate("champion") > 0.9
        other.result()
    assert any(install.env.rglob("*.nbc")), "nothing was cached"
    assert "evaluate(" in install.run("python", "-c", "import skyjo_agents; help(skyjo_agents)").stdout
    assert "--minutes" in install.run("skyjo", "train", "--help").stdout
    refusal = install.run("skyjo", "train", "--out", "run", status=1).stderr
    assert "[train]" in refusal and refusal.count("\n") == 1, refusal


def main(
    *,
    git: bool = False,
    read_only: bool = False,
    commands: bool = False,
    train: bool = False,
    versions: Literal["tested", "oldest", "newest"] = "tested",
    python: str = sys.executable,
):
    """Check that the installed project works.

    Parameters
    ----------
    git
        Install the repository's last commit, instead of a wheel of the working tree.
    read_only
        Use it with its files read-only too. Not on Windows.
    commands
        Run every command that needs no torch.
    train
        Add the train and onnx extras, and run every trainer, `exploit` and `export`.
    versions
        Of the dependencies: those in constraints.txt, the oldest that pyproject.toml accepts, or the newest.
    python
        The interpreter to install it for.
    """
    folder = Path(tempfile.mkdtemp(prefix="skyjo café "))
    print(f"Installing in {folder}", flush=True)
    install, constraints = Install(folder, python), constraints_for(versions)
    repository = ROOT.as_uri().replace("file:///", "git+file://localhost/")  # older pips want a host
    source = repository if git else build_wheel(folder).as_uri()
    install.add(f"skyjo-rl @ {source}", constraints)
    if read_only:
        check_read_only(install)
    check_base(install)
    if commands:
        install.tour("commands")
    if train:
        install.add(f"skyjo-rl[train,onnx] @ {source}", constraints)
        install.tour("trainers")
        assert install.win_rate("td") > 0.9
        install.run("python", "-c", EXPORT)
        install.run("skyjo", "evaluate", "mine.onnx", "--against", "random", "--matches", "2", "--no-luck")
    print(install.run("python", "tour.py", "versions").stdout, "The installed project works.", sep="")
    shutil.rmtree(folder)


if __name__ == "__main__":
    cyclopts.run(main)
