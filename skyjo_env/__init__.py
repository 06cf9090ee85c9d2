"""The card game Skyjo: exact compiled rules, scripted bots, and PettingZoo and Gymnasium environments.

Importing the package registers `skyjo/skyjo-v0` with PettingZoo and `Skyjo-v0` with Gymnasium.

Example:
    >>> import skyjo_env
    >>> env = skyjo_env.env(num_players=3)
    >>> env.reset(seed=0)
    >>> env.agents
    ['player_0', 'player_1', 'player_2']
"""

from importlib import metadata as _metadata

import gymnasium
import pettingzoo

from skyjo_env.agent import Agent, AgentError
from skyjo_env.bots import BOT_NAMES, Bot
from skyjo_env.checks import IllegalAction
from skyjo_env.engine.moves import Move
from skyjo_env.engine.state import DRAW, EMPTY, FLIP, HIDDEN, TAKE, UNKNOWN, Phase
from skyjo_env.engine.tree import CHANCE, TERMINAL
from skyjo_env.envs.aec import SkyjoEnv
from skyjo_env.envs.batch import Batch, Step
from skyjo_env.envs.transitions import Transitions
from skyjo_env.game import Game
from skyjo_env.nodes import Nodes
from skyjo_env.opponents import Pool
from skyjo_env.position import Position
from skyjo_env.records.record import Round
from skyjo_env.rules import RuleKeywords, Rules
from skyjo_env.spaces import observation_slices, privileged_slices
from skyjo_env.view import View
from skyjo_env.views import Views

try:
    __version__ = _metadata.version("skyjo-rl")
except _metadata.PackageNotFoundError:  # imported from a copy of the source that was never installed
    __version__ = "0+unknown"

env = raw_env = SkyjoEnv  # PettingZoo's usual names. The environment needs no wrappers, so both are the class itself.

__all__ = [
    "BOT_NAMES",
    "CHANCE",
    "DRAW",
    "EMPTY",
    "FLIP",
    "HIDDEN",
    "TAKE",
    "TERMINAL",
    "UNKNOWN",
    "Agent",
    "AgentError",
    "Batch",
    "Bot",
    "Game",
    "IllegalAction",
    "Move",
    "Nodes",
    "Phase",
    "Pool",
    "Position",
    "Round",
    "RuleKeywords",
    "Rules",
    "SkyjoEnv",
    "Step",
    "Transitions",
    "View",
    "Views",
    "env",
    "observation_slices",
    "privileged_slices",
    "raw_env",
]

pettingzoo.register("aec", "skyjo/skyjo-v0", "skyjo_env.envs.aec:SkyjoEnv")
gymnasium.register("Skyjo-v0", "skyjo_env.envs.single:SingleEnv", vector_entry_point="skyjo_env.envs.vector:VectorEnv")
