"""Every public name is in the reference and explains itself, and the examples in all docstrings run."""

import ast
import doctest
import importlib
import inspect
import re
import textwrap
from enum import Enum
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import FunctionType
from typing import Protocol, is_typeddict

import pytest

from public_names import Name, hides_constructor, is_class_or_function, is_ours, public_names, topics

ROOT = Path(__file__).parents[1]
# The modules that cannot be imported without an extra that `make setup` leaves out, with the package that each needs.
NEEDS = {
    "skyjo_env.openspiel": "pyspiel",
    "skyjo_agents.datasets.inspect_task": "inspect_ai",
    "skyjo_agents.datasets.minari_writer": "minari",
}
# A setting is described once. These names take the keywords of another, and refer to its docstring.
SHARES_KEYWORDS = {
    "skyjo_env.RuleKeywords": Name("skyjo_env", "Rules"),
    "skyjo_env.envs.vector.VectorEnv": Name("skyjo_env.envs.single", "SingleEnv"),
}
IMPORT = re.compile(r"^\s*from (skyjo_[\w.]+) import (\([^)]*\)|[\w, ]+)", re.MULTILINE)


def modules_with_examples():
    """Search the files' text, so that collecting the tests imports nothing."""
    for package in ROOT / "skyjo_env", ROOT / "agents" / "skyjo_agents":
        for file in sorted(package.rglob("*.py")):
            if ">>> " in file.read_text(encoding="utf-8"):
                yield ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")


def needed_package(module):
    """Return the absent package that keeps this module from being imported, if there is one."""
    needed = [package for prefix, package in NEEDS.items() if module.startswith(prefix) and not find_spec(package)]
    return needed[0] if needed else None


def import_or_skip(name):
    if package := needed_package(name):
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


def public(name):
    import_or_skip(name.module)
    return name.load()


def documented_parts(name):
    """Yield a public class or function, and each public method and property that our own code gives a class."""
    thing = public(name)
    yield str(name), thing
    for member in dir(thing) if inspect.isclass(thing) else ():
        owner = next((base for base in thing.__mro__ if member in vars(base)), None)
        if not member.startswith("_") and is_ours(owner):
            part = vars(owner)[member]
            if isinstance(part, property | cached_property | FunctionType | classmethod | staticmethod):
                yield f"{name}.{member}", getattr(thing, member)


@cache
def attribute_docstrings(cls):
    """Return the docstrings that follow the fields of a class and of our bases of it, by name."""
    found = {}
    for base in filter(is_ours, [*cls.__mro__, *getattr(cls, "__orig_bases__", ())]):
        body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
        for field, following in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[field.target.id] = following.value.value
    return found


def parameters_of(thing):
    if is_typeddict(thing):
        return list(thing.__annotations__)
    if inspect.isclass(thing):
        has_own = any(is_ours(base) and {"__init__", "__new__"} & vars(base).keys() for base in thing.__mro__)
        if not has_own or hides_constructor(thing) or issubclass(thing, Enum) or Protocol in thing.__bases__:
            return []
    if not callable(thing):
        return []
    return [name for name in inspect.signature(thing).parameters if name != "self" and not name.startswith("_")]


def docstring_of(thing):
    docstring = (thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)) or ""
    # A dataclass or a named tuple makes up a docstring of one line, which is its signature.
    made_up = docstring.startswith(f"{getattr(thing, '__name__', '')}(") and "\n" not in docstring
    return "" if made_up else docstring


def described_by(thing):
    """Return the names in a section such as Args, in backticks, or anywhere in a docstring of one line."""
    docstring = docstring_of(thing)
    if "\n" in docstring:
        names = {*re.findall(r"^ +\**(\w+):", docstring, re.MULTILINE), *re.findall(r"`(\w+)`", docstring)}
    else:
        names = set(re.findall(r"\w+", docstring))
    return names | attribute_docstrings(thing).keys() if inspect.isclass(thing) else names


def faults_of(label, thing):
    """Sphinx leaves a member out of the reference if its docstring has the line ":meta private:"."""
    if not docstring_of(thing):
        yield f"{label} has no docstring"
    elif ":meta private:" not in docstring_of(thing):
        described = described_by(thing)
        if other := SHARES_KEYWORDS.get(label):
            assert other.name in described, f"{label} should refer to {other}"
            described |= described_by(other.load())
        if missing := [name for name in parameters_of(thing) if name not in described]:
            yield f"{label} does not describe {', '.join(missing)}"


@pytest.mark.parametrize("topic", [topic for topic in topics() if topic.names], ids=lambda topic: topic.title)
def test_every_public_name_has_a_docstring_that_describes_its_parameters(topic):
    names = [name for name in topic.names if is_class_or_function(public(name))]
    faults = [fault for name in names for part in documented_parts(name) for fault in faults_of(*part)]
    assert not faults, "\n".join(faults)


def names_that_users_meet():
    """Yield all that the packages export, and all that the manual and the examples import from them."""
    for module in {name.module for name in public_names() if not needed_package(name.module)}:
        yield from (Name(module, name) for name in getattr(importlib.import_module(module), "__all__", ()))
    for file in ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py"):
        for module, names in IMPORT.findall(file.read_text(encoding="utf-8")):
            yield from (Name(module, name) for name in re.findall(r"\w+", names))


def test_the_reference_lists_every_name_that_users_meet():
    listed = public_names()
    importable = [name for name in listed if not needed_package(name.module)]

    def is_listed(name):
        if name in listed or inspect.ismodule(name.load()):
            return True
        return any(other.name == name.name and other.load() is name.load() for other in importable)

    assert sorted({str(name) for name in names_that_users_meet() if not is_listed(name)}) == []
