"""`play`, which starts the local web server for playing in a browser."""

import os
import socket
import tempfile
import webbrowser
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

import platformdirs
from waitress import create_server

from skyjo_agents.analysis.files import MAX_BYTES
from skyjo_agents.entrants import Entrant
from skyjo_agents.loading import AgentLike, default_judge, is_built_in, listed
from skyjo_agents.rule_keywords import rules_from
from skyjo_agents.support.files import user_path
from skyjo_agents.value.perfect import PerfectAgent
from skyjo_agents.web.app import create_app
from skyjo_agents.web.lobby import Lobby
from skyjo_agents.web.opponents import BUILT_IN
from skyjo_env import RuleKeywords, Rules, checks
from skyjo_env.agent import name_of

HOST = "127.0.0.1"
DEFAULT_PORT = 8765


def play(
    against: AgentLike | Iterable[AgentLike] = (),
    *,
    rules: Rules | str | None = None,
    port: int = DEFAULT_PORT,
    data: str | os.PathLike[str] | None = None,
    open_browser: bool = False,
    **rule_keywords: Unpack[RuleKeywords],
) -> None:
    """Serve the web app for playing Skyjo in a browser on this machine, until Ctrl-C.

    The page lets you play or watch a match, get advice on a real game, and review a record. It always offers the
    champion, the bots and `perfect`, and its form can change the rules for each match.

    Args:
        against: An agent or a list of agents to offer first, and to seat in the form. Each is anything that
            `skyjo_agents.load` takes: a name, a run's folder, a checkpoint or an agent object.
        rules: The rules that the form starts with: a `Rules`, "standard" or "mini". The default is the standard
            game, or "mini" if `against` includes `perfect`, which cannot play the standard game.
        port: The port on 127.0.0.1. With 0, any free port is used. The address is printed.
        data: The folder that keeps the matches. The default is `skyjo/matches` in the user's data folder.
        open_browser: Whether to open the page in the default browser.
        **rule_keywords: Fields of `Rules`, such as `num_players=3`, which change `rules`.

    Raises:
        ValueError: If an agent cannot be loaded, or the rules or the port are not valid.
        OSError: If the port is in use, or matches cannot be written to `data`.
    """
    given_rules = rules_from(rules, rule_keywords, play) if rules is not None or rule_keywords else None
    with listen(port) as listener:
        folder = data_folder(data)
        lobby = open_lobby(listed(against), given_rules, folder)
        lobby.warm_up()
        server = serve(lobby, listener)
        address = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"The table is at {address} (Ctrl-C stops it)\nMatches are kept in {folder}", flush=True)
        if open_browser:
            webbrowser.open(address)
        server.run()


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    """Create the folder for the matches, and check that it is writable, so that a bad one fails before any deal."""
    folder = platformdirs.user_data_path("skyjo", appauthor=False) / "matches" if given is None else user_path(given)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot keep matches in {folder} ({error.strerror}): choose a folder with --data") from None
    return folder


def open_lobby(against: list[AgentLike], rules: Rules | None, folder: Path) -> Lobby:
    """Return the web app's `Lobby`, which offers the agents in `against` and the built-in ones as opponents.

    It stores its matches in `folder`. Without `rules`, the form for a new match starts with the standard rules. If
    `against` includes the optimal agent `perfect`, the form starts with Mini, the small variant which that agent has
    solved.
    """
    agents: dict[str, Entrant] = {}
    suggested = []
    for given in against:
        entrant = Entrant.of(given)
        if isinstance(given, str | os.PathLike):
            name = os.fspath(given)
        else:  # objects may share a name, with each other or with a built-in agent
            name = name_of(entrant.agent)
            while name in agents or is_built_in(name):
                name += "′"
        agents[name] = entrant
        suggested.append(name)
    if rules is None:
        rules = Rules.mini() if any(isinstance(each.agent, PerfectAgent) for each in agents.values()) else Rules()
    agents |= {name: Entrant.of(name) for name in BUILT_IN if name not in agents}
    return Lobby(agents, suggested or [default_judge(rules)], rules, folder)


def listen(port: int) -> socket.socket:
    """Return a socket that listens on this port of 127.0.0.1."""
    try:
        return socket.create_server((HOST, checks.integer("port", port, 0, 65535)))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise OSError(f"cannot listen on port {port} ({reason}): choose another with --port") from None


def serve(lobby: Lobby, listener: socket.socket) -> Any:
    """Return a waitress server for the web app on this socket. Call its `run` to start it."""
    # The app enforces the real limit on uploads, with a helpful message. This one only keeps huge uploads off the disk.
    return create_server(create_app(lobby), sockets=[listener], threads=16, max_request_body_size=4 * MAX_BYTES)
