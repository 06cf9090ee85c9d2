"""Options that several commands share, as annotations: `rules: RulesFlags = STANDARD_RULES`."""

from typing import Annotated

from cyclopts import Parameter

from skyjo_env import Rules

STANDARD_RULES = Rules()

RulesFlags = Annotated[Rules, Parameter(name="*", group="Rules")]
"""Every field of `Rules` as a flag of its own: `--num-players 4`."""

Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Workers = Annotated[int | None, Parameter(help="How many cores to use. Default: all.")]
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print JSON instead of a table.")]
AgentNames = Annotated[list[str], Parameter(consume_multiple=True)]
"""Several names after one flag: `--against greedy expert`."""
