"""Options that several commands share, as annotations: `json: Json = False`."""

import dataclasses
import json
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_args, get_origin, get_type_hints

import docstring_parser
from cyclopts import Parameter

from skyjo_env import Rules
from skyjo_env.rules import RulesName

_NAMED_RULES = "The rules to start from, which the other flags change. mini: a small game that can be solved."

Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print JSON instead of text.")]
AgentNames = Annotated[list[str], Parameter(consume_multiple=True)]
"""Several names after one flag: `--against greedy expert`."""


def _table(_: Any, tokens: Any) -> Any:
    if isinstance(tokens, dict):
        return {name.replace("-", "_"): _entry(each) for name, each in tokens.items()}
    return json.loads(tokens[0].value)


def _entry(tokens: Any) -> Any:
    try:
        return _table(None, tokens)
    except json.JSONDecodeError:
        return tokens[0].value  # text, which needs no quotes


JsonTable = Annotated[dict[str, Any] | None, Parameter(converter=_table)]
"""A table as JSON, or entry by entry as `--algo-args.rate 0.01`, which every shell passes on alike."""


def typed_flags(settings: Any, group: str, tables: dict[str, Any] | None = None) -> Any:
    """A settings dataclass as flags that are simply absent when not typed.

    Filled with defaults, they would override a file's values, and contradict those of a resumed run. `tables` gives
    a dataclass for each field that holds a trainer's settings, or None to leave that out.
    """
    types = get_type_hints(settings)
    helps = {entry.arg_name: entry.description for entry in docstring_parser.parse_from_object(settings).params}
    flags: dict[str, Any] = {}
    if settings is Rules:
        flags["rules"] = Annotated[RulesName, Parameter(help=_NAMED_RULES, group=group)]
        types["copies"] = Annotated[str, Parameter(allow_leading_hyphen=True)]
    for field in dataclasses.fields(settings):
        kind = types[field.name]
        if field.name == "rules":
            flags[field.name] = Annotated[typed_flags(kind, "Rules"), Parameter(name="*")]
        elif tables and field.name in tables:
            if tables[field.name]:
                flags[field.name] = typed_flags(tables[field.name], f"With --algo {field.name}")
        else:
            default = False if field.default in (None, (), dataclasses.MISSING) else str(field.default)
            shown = Parameter(help=helps.get(field.name), group=group, show_default=default)
            flags[field.name] = Annotated[_as_typed(kind), shown]
    return TypedDict("Flags", flags, total=False)  # type: ignore[operator]


def _as_typed(kind: Any) -> Any:
    """A table is typed as JSON, and a list after one flag."""
    if get_origin(kind) is dict:
        return JsonTable
    for option in kind, *get_args(kind):
        if get_origin(option) is tuple:
            return Annotated[option, Parameter(consume_multiple=True)]
    return kind


if TYPE_CHECKING:
    TypedRules = dict[str, Any]
else:
    TypedRules = typed_flags(Rules, "Rules")

RulesFlags = Annotated[TypedRules | None, Parameter(name="*")]
"""`--rules mini`, and each field of `Rules` as a flag of its own. Those that were typed are keywords of any command."""
