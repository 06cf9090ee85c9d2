"""The scripted bots. Each is a compiled function from what the player to move sees to an action."""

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
"""The names of the scripted bots, from the weakest to the strongest."""
RANDOM, GREEDY, GUIDE, EXPERT = range(len(BOT_NAMES))


@inlined
def bot_move(bot: int, table: Table, bits: int) -> int:
    """Return the action of the bot whose index in `BOT_NAMES` is `bot`. Only `random` uses the random `bits`."""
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
    """One of the four scripted bots, as an agent. Each plays any number of players and any variant.

    Args:
        name: `"random"` plays a uniformly random legal action. `"greedy"` makes the move that lowers its grid's sum
            most, and is the fixed baseline. `"guide"` follows the usual advice for family players. `"expert"` counts
            cards and looks one turn ahead.
        seed: Seeds the `random` bot. The other bots are deterministic.

    Raises:
        ValueError: If the name is unknown.

    Example:
        >>> from skyjo_env import Bot, Game
        >>> Bot("greedy").act(Game(seed=0).view(0))  # turn up slot 0
        12
    """

    def __init__(self, name: str, seed: int | None = None) -> None:
        self.name = checks.choice("bot", name, BOT_NAMES)
        self.number = BOT_NAMES.index(self.name)
        self.reset(seed)

    def __repr__(self) -> str:
        return f"Bot({self.name!r})"

    def reset(self, seed: int | None) -> None:
        """Seed the generator that the `random` bot uses.

        Args:
            seed: A non-negative integer, or None for a random seed.
        """
        self._generator = np.random.default_rng(seed)

    def act(self, view: View) -> int:
        """Return the bot's action.

        Args:
            view: The view of the player to move.

        Raises:
            ValueError: If the view's player is not to move.
        """
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        """Return the bot's actions in many views, as an `[n]` int64 array.

        Args:
            views: The `n` views.
        """
        actions = np.empty(len(views), np.int64)
        _bot_moves(self.number, views.tables, self._generator.bit_generator.random_raw(len(views)).view("i8"), actions)
        return actions


def is_plain_bot(agent: object) -> TypeGuard[Bot]:
    """Return whether the agent is an unmodified `Bot`, whose compiled function may be called in place of `act`."""
    return type(agent) is Bot and vars(agent).keys().isdisjoint(["act", "act_batch"])
