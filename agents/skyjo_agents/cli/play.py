"""`skyjo play`."""

from typing import Annotated

from cyclopts import Parameter

import skyjo_agents
from skyjo_agents.cli.options import STANDARD_RULES, AgentNames, RulesFlags
from skyjo_agents.web.server import DEFAULT_PORT


def play(
    *,
    against: AgentNames | None = None,
    port: int = DEFAULT_PORT,
    open_browser: Annotated[bool, Parameter(name="--open", negative=())] = False,
    rules: RulesFlags = STANDARD_RULES,
) -> None:
    """Play or watch in the browser. The page starts out with the opponents and rules given here.

    Parameters
    ----------
    against
        Agents to offer before the champion and the bots: runs, checkpoints or my_module:my_agent.
    port
        The port on 127.0.0.1. With 0, any free one.
    open_browser
        Open the page in the default browser.
    """
    skyjo_agents.play(against or (), rules=rules, port=port, open_browser=open_browser)
