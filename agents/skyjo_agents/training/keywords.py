"""The settings of a run as the keywords of `train`, for type checkers, editors and `help`."""

import dataclasses
import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_type_hints

import docstring_parser

from skyjo_agents.loading import AgentLike
from skyjo_agents.training.settings import Settings
from skyjo_env import RuleKeywords, Rules
from skyjo_env.engine.observation import Observation


class SettingKeywords(RuleKeywords, total=False):
    """The fields of `Rules` and of `Settings`, other than `seeds`, with the types that `train` takes for them."""

    out: str | os.PathLike[str]
    algo: str | type
    algo_args: Mapping[str, Any]
    model: str | Callable[..., Any] | None
    model_args: Mapping[str, Any]
    observation: Observation | None
    minutes: float | None
    steps: int | None
    actions: int | None
    seed: int
    workers: int | None
    device: str
    resume: bool
    eval_every: int
    eval_against: AgentLike | Sequence[AgentLike]
    eval_matches: int
    report_seconds: float
    save_seconds: float
    keep: int
    rules: Rules | str | Mapping[str, Any]
    td: Mapping[str, Any]
    sarsa: Mapping[str, Any]
    ppo: Mapping[str, Any]
    sb3: Mapping[str, Any]


def show_keywords(function: Any) -> None:
    """Make `help` list and describe each keyword that a function takes as `**keywords: Unpack[SettingKeywords]`.

    The function itself must keep `**keywords`, to tell a setting that was left out from one that was given its default.
    The defaults and the descriptions are those of the fields of `Settings` and `Rules`.
    """
    signature = inspect.signature(function)
    *parameters, _keywords = signature.parameters.values()
    types = get_type_hints(SettingKeywords)
    entries = []
    for owner in Settings, Rules:
        descriptions = {each.arg_name: each.description for each in docstring_parser.parse_from_object(owner).params}
        for field in dataclasses.fields(owner):
            if field.name in types:
                default = ... if field.default is dataclasses.MISSING else field.default
                keyword = inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default)
                parameters.append(keyword.replace(annotation=types[field.name]))
            entry = " ".join(f"{field.name}: {descriptions.get(field.name) or ''}".split())
            entries.append(textwrap.fill(entry, 116, initial_indent=" " * 4, subsequent_indent=" " * 8))
    function.__signature__ = signature.replace(parameters=parameters)
    section = "\n".join(["Keyword Args:", *entries, "", "Returns:"])
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("Returns:", section, 1)
