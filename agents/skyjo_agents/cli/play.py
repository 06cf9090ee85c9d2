"""`skyjo play`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.cli.options import AgentNames, RulesFlags
from skyjo_agents.web.server import DEFAULT_PORT


def play(
    *,
    against: AgentNames | None = None,
    port: int = DEFAULT_PORT,
    data: Path | None = None,
    open_browser: Annotated[bool, Parameter(name="--open", negative=())] = False,
    rules: RulesFlags = None,
) -> None:
    """Play, watch or get advice in the browser. The page starts out with the opponents and rules given here.

    Parameters
    ----------
    against
        Agents to offer before the champion and the bots: runs, checkpoints or my_module:my_agent.
        With perfect and no rules, the page starts out with the rules mini.
    port
        The port on 127.0.0.1. With 0, any free one.
    data
        The folder that keeps the matches. Default: one in your user data folder.
    open_browser
        Open the page in the default browser.
    """
    skyjo_agents.play(against or (), port=port, data=data, open_browser=open_browser, **(rules or {}))
