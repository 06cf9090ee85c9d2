"""The web app in which a person plays, watches and reviews matches in a browser."""

from skyjo_agents.web.server import play

__all__ = ["play"]
