"""Skyjo as an OpenSpiel game. Importing this module registers the game under the name `python_skyjo`."""

from importlib.util import find_spec

if not find_spec("pyspiel"):
    _ADVICE = 'this needs OpenSpiel: run pip install ".[openspiel]" in a clone of the project'
    raise ModuleNotFoundError(_ADVICE, name="pyspiel")

from skyjo_env.openspiel.bots import AgentBot, BotRolloutEvaluator, OpenSpielAgent
from skyjo_env.openspiel.game import SkyjoGame, SkyjoState, load_game

__all__ = ["AgentBot", "BotRolloutEvaluator", "OpenSpielAgent", "SkyjoGame", "SkyjoState", "load_game"]
