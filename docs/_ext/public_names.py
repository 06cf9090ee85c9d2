"""The public names, as the tables of docs/api.md list them. The reference is built from these, and tests check them."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any, NamedTuple

API_PAGE = Path(__file__).parents[1] / "api.md"
ROW = re.compile(r"^\| `(skyjo_[\w.]+)` \| (.*) \|$", re.MULTILINE)
NAME = re.compile(r"`(\w+)`")


class Name(NamedTuple):
    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    def load(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name)


class Topic(NamedTuple):
    title: str
    names: list[Name]

    @property
    def page(self) -> str:
        """The name of its page on the site."""
        return "api/" + self.title.lower().replace(" ", "-")


def topics() -> list[Topic]:
    found = []
    for section in API_PAGE.read_text(encoding="utf-8").split("\n## ")[1:]:
        names = [Name(module, name) for module, cell in ROW.findall(section) for name in NAME.findall(cell)]
        found.append(Topic(section.partition("\n")[0], names))
    return found


def public_names() -> list[Name]:
    return [name for topic in topics() for name in topic.names]


def is_ours(thing: Any) -> bool:
    return getattr(thing, "__module__", "").startswith(("skyjo_env", "skyjo_agents"))


def is_class_or_function(thing: Any) -> bool:
    """Otherwise it is a constant or a type alias, whose docstring stands only in the source."""
    return is_ours(thing) and (inspect.isclass(thing) or inspect.isfunction(inspect.unwrap(thing)))


def hides_constructor(cls: type) -> bool:
    """Whether users get the class's instances only from other calls, as its docstring then says."""
    return "not call the constructor" in " ".join((cls.__doc__ or "").split())
