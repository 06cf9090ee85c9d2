"""Importing this registers Skyjo with OpenSpiel, as `python_skyjo`."""

from skyjo_env.envs.openspiel.agent import OpenSpielAgent
from skyjo_env.envs.openspiel.bot import AgentBot
from skyjo_env.envs.openspiel.evaluator import BotRolloutEvaluator
from skyjo_env.envs.openspiel.game import SkyjoGame, SkyjoState, load_game

__all__ = ["AgentBot", "BotRolloutEvaluator", "OpenSpielAgent", "SkyjoGame", "SkyjoState", "load_game"]
