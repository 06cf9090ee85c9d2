"""Starts the table on this machine."""

import os
import secrets
import socket
import webbrowser
from collections.abc import Iterable
from typing import Any

from waitress import create_server

from skyjo_agents.analysis.reviewing import MAX_BYTES
from skyjo_agents.loading import CHAMPIONS, AgentLike, listed, load
from skyjo_agents.validation import rules_from
from skyjo_agents.web.app import create_app
from skyjo_agents.web.lobby import Lobby
from skyjo_env import BOT_NAMES, Agent, Rules, checks
from skyjo_env.agent import name_of, reset_agent

HOST = "127.0.0.1"
DEFAULT_PORT = 8765
BUILT_IN = (*CHAMPIONS, *reversed(BOT_NAMES))


def play(
    against: AgentLike | Iterable[AgentLike] = (),
    *,
    rules: Rules | None = None,
    port: int = DEFAULT_PORT,
    open_browser: bool = False,
    **rule_keywords: Any,
) -> None:
    """Serve the table on 127.0.0.1 until Ctrl-C. The page offers `against`, the champion and the bots."""
    rules = rules_from(rules, rule_keywords, play)
    with listen(port) as listener:
        lobby = open_lobby(listed(against), rules)
        lobby.warm_up()
        server = serve(lobby, listener)
        address = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"The table is at {address} (Ctrl-C stops it)", flush=True)
        if open_browser:
            webbrowser.open(address)
        server.run()


def open_lobby(against: list[AgentLike], rules: Rules) -> Lobby:
    agents: dict[str, Agent] = {}
    suggested = []
    for given in against:
        if isinstance(given, str | os.PathLike):
            name = os.fspath(given)
        else:  # objects may share a name, with each other or with a built-in agent
            name = name_of(given)
            while name in agents or name in BUILT_IN:
                name += "′"
        agents[name] = load(given)
        reset_agent(agents[name], secrets.randbits(32), name)
        suggested.append(name)
    agents |= {name: load(name) for name in BUILT_IN if name not in agents}
    return Lobby(agents, suggested or ["champion"], rules)


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, checks.integer("port", port, 0, 65535)))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise OSError(f"cannot listen on port {port} ({reason}): choose another with --port") from None


def serve(lobby: Lobby, listener: socket.socket) -> Any:
    """A waitress server, not yet running."""
    # The app explains its own limit on uploads; this one only keeps huge ones off the disk.
    return create_server(create_app(lobby), sockets=[listener], threads=8, max_request_body_size=4 * MAX_BYTES)
