"""The table in the browser: play, watch and review."""

from skyjo_agents.web.server import play

__all__ = ["play"]
