"""The examples in both packages' docstrings run."""

import doctest
import importlib
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# The modules that cannot be imported without an extra that `make setup` leaves out, with the package that each needs.
NEEDS = {
    "skyjo_env.openspiel": "pyspiel",
    "skyjo_agents.datasets.inspect_task": "inspect_ai",
    "skyjo_agents.datasets.minari_writer": "minari",
}


def modules_with_examples():
    """Search the files' text, so that collecting the tests imports nothing."""
    for package in ROOT / "skyjo_env", ROOT / "agents" / "skyjo_agents":
        for file in sorted(package.rglob("*.py")):
            if ">>> " in file.read_text(encoding="utf-8"):
                yield ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")


def import_or_skip(name):
    for prefix, package in NEEDS.items():
        if name.startswith(prefix) and not find_spec(package):
            pytest.skip(f"{name} needs {package}")
    return importlib.import_module(name)


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_run(name, tmp_path, monkeypatch):
    examples = [test for test in doctest.DocTestFinder().find(import_or_skip(name)) if test.examples]
    assert examples, "the file has an example where doctest does not look"
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failures = []
    for number, example in enumerate(examples):
        folder = tmp_path / str(number)
        folder.mkdir()
        monkeypatch.chdir(folder)
        runner.run(example, out=failures.append)
    assert not failures, "".join(failures)
