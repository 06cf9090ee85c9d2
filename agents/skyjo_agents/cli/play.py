"""`skyjo play`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.cli.descriptions import described_by
from skyjo_agents.cli.options import AgentNames, RulesFlags
from skyjo_agents.web.server import DEFAULT_PORT


@described_by(skyjo_agents.play)
def play(
    *,
    against: AgentNames | None = None,
    port: int = DEFAULT_PORT,
    data: Path | None = None,
    open_browser: Annotated[bool, Parameter(name="--open", negative=())] = False,
    rules: RulesFlags = None,
) -> None:
    """Play, watch or get advice in the browser. The page starts with the opponents and rules given here.

    Flags:
        against: Agents to offer before the champion and the bots: runs, checkpoints or `my_module:my_agent`. With
            `perfect` and no rules, the page starts with the rules "mini".
    """
    skyjo_agents.play(against or (), port=port, data=data, open_browser=open_browser, **(rules or {}))
