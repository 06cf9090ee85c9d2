"""The scripted bots. Each is a kernel from the mover's table to an action."""

from typing import TypeGuard

import numpy as np

from skyjo_env import checks
from skyjo_env.bots.expert import expert_move
from skyjo_env.bots.greedy import greedy_move
from skyjo_env.bots.guide import guide_move
from skyjo_env.engine.chance import random_move
from skyjo_env.engine.state import Array, Table
from skyjo_env.jit import inlined, kernel
from skyjo_env.view import View
from skyjo_env.views import Views

BOT_NAMES = ("random", "greedy", "guide", "expert")
RANDOM, GREEDY, GUIDE, EXPERT = range(len(BOT_NAMES))


@inlined
def bot_move(bot: int, table: Table, bits: int) -> int:
    """The move of the bot with this number. Only `random` uses the random bits."""
    if bot == RANDOM:
        return random_move(table, bits)
    if bot == GREEDY:
        return greedy_move(table)
    return guide_move(table) if bot == GUIDE else expert_move(table)


@kernel
def _bot_moves(bot: int, tables: Array, bits: Array, actions: Array) -> None:
    for row in range(len(tables)):
        actions[row] = bot_move(bot, tables[row], bits[row])


class Bot:
    """A scripted bot as an agent."""

    def __init__(self, name: str, seed: int | None = None) -> None:
        self.name = checks.choice("bot", name, BOT_NAMES)
        self.number = BOT_NAMES.index(self.name)
        self.reset(seed)

    def __repr__(self) -> str:
        return f"Bot({self.name!r})"

    def reset(self, seed: int | None) -> None:
        self._generator = np.random.default_rng(seed)

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        actions = np.empty(len(views), np.int64)
        _bot_moves(self.number, views.tables, self._generator.bit_generator.random_raw(len(views)).view("i8"), actions)
        return actions


def is_plain_bot(agent: object) -> TypeGuard[Bot]:
    """Whether its kernel may move in its place."""
    return type(agent) is Bot and vars(agent).keys().isdisjoint(["act", "act_batch"])
