"""Options that several commands share, as annotations: `json: Json = False`."""

import dataclasses
import json
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_args, get_origin, get_type_hints

import docstring_parser
from cyclopts import Parameter

from skyjo_env import Rules
from skyjo_env.rules import RulesName

_NAMED_RULES = "The rules to start from, which the other flags change. mini is a small variant that is solved exactly."

Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print JSON instead of text.")]
AgentNames = Annotated[list[str], Parameter(consume_multiple=True)]
"""Several names after one flag, as in `--against greedy expert`."""


def _table(_: Any, tokens: Any) -> Any:
    """Convert a flag's tokens to a dict: either one JSON object, or entries such as `--algo-args.rate 0.01`."""
    if isinstance(tokens, dict):
        return {name.replace("-", "_"): _entry(each) for name, each in tokens.items()}
    return json.loads(tokens[0].value)


def _entry(tokens: Any) -> Any:
    """Parse the value of a flag for one dict entry, such as `--algo-args.rate 0.01`, as JSON or else as plain text."""
    try:
        return _table(None, tokens)
    except json.JSONDecodeError:
        return tokens[0].value  # text, which needs no quotes


JsonTable = Annotated[dict[str, Any] | None, Parameter(converter=_table)]
"""A dict, typed as JSON or entry by entry, as in `--algo-args.rate 0.01`. The second form works in every shell."""


def typed_flags(settings: Any, group: str, tables: dict[str, Any] | None = None) -> Any:
    """Return a `TypedDict` type with a command-line flag for each field of a settings dataclass.

    A flag that the user does not give is absent from the parsed dict. If such flags got their defaults, they would
    override a config file's values and contradict those of a resumed run.

    Args:
        settings: The dataclass. The docstrings of its fields become the flags' help.
        group: The heading under which `--help` lists the flags.
        tables: For each field that holds a trainer's settings, their dataclass, or None to give that field no flags.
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
    """Return a field's type as the command line reads it: a dict as JSON, and a tuple as several values."""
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
"""`--rules mini`, and one flag for each field of `Rules`. Only those that were typed are in the dict."""
