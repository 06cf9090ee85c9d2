"""What an environment does with an action that its mask does not allow: the options `illegal` and `illegal_penalty`."""

import reprlib
from numbers import Real
from typing import Literal, NamedTuple, get_args

import numpy as np

from skyjo_env import checks
from skyjo_env.engine.chance import derive, random_move
from skyjo_env.engine.moves import PASS
from skyjo_env.engine.rules import legal_actions
from skyjo_env.engine.state import Array
from skyjo_env.jit import kernel

IllegalMode = Literal["raise", "forfeit", "random"]

MASK_ADVICE = (
    "Choose among the actions that the action mask allows. For an algorithm or a checker that ignores masks, such as "
    'Stable-Baselines3\'s own, make the environment with illegal="random", which plays a random legal action instead; '
    'illegal_penalty=0.02 then teaches it the legal ones. With illegal="forfeit", the match is lost'
)
_MAX_PENALTY = 1e6
_REPLACEMENTS_KEY = -5  # `derive(match key, _REPLACEMENTS_KEY)` seeds the replacements of illegal actions


class Played(NamedTuple):
    """For each game, whether the chosen action was illegal and so replaced, and which action was really played.

    An environment replaces illegal actions with random ones under `illegal="random"`, and reports both fields in its
    `info` dict, under the fields' names.
    """

    illegal: Array  # [size] bool: the chosen action was replaced
    played_action: Array  # [size]: the action that was played, or -1 where the game made no move

    @staticmethod
    def nothing(size: int) -> "Played":
        """Return a `Played` for `size` games before any move: no action was replaced, and each played action is -1."""
        return Played(np.zeros(size, bool), np.full(size, PASS, np.int64))

    def clear(self, games: Array) -> None:
        """Set `illegal` to False and `played_action` to -1 (no move) in the games with the indices `games`.

        This is for games that have just started a new match.
        """
        self.illegal[games] = False
        self.played_action[games] = PASS


class IllegalOption:
    """The checked keywords `illegal` and `illegal_penalty` of an environment.

    Args:
        mode: Whether an illegal action raises an error, forfeits the match, or is replaced by a random legal one.
        penalty: What a replaced action costs. By default, nothing.

    Raises:
        ValueError: If the mode is unknown, or the penalty is invalid, or is given in a mode that never charges it.
    """

    def __init__(self, mode: IllegalMode, penalty: float | None) -> None:
        mode = checks.choice("illegal option", mode, get_args(IllegalMode))
        if penalty is not None and mode != "random":
            raise ValueError(f'illegal_penalty is paid only under illegal="random", and illegal is "{mode}"')
        self.raises = mode == "raise"
        self.replaces = mode == "random"
        self.penalty = 0.0 if penalty is None else _checked_penalty(penalty)


def _checked_penalty(penalty: object) -> float:
    if isinstance(penalty, bool) or not isinstance(penalty, Real) or not 0 <= float(penalty) <= _MAX_PENALTY:
        raise ValueError(
            f"illegal_penalty is taken off the reward, and must be a number from 0 to {_MAX_PENALTY:,.0f}, "
            f"not {reprlib.repr(penalty)}"
        )
    return float(penalty)


def replace_illegal(games: Array, actions: Array) -> Played:
    """Choose a uniformly random legal action in place of each illegal one, without playing it.

    The replacement depends only on the match's seed and on how far the match has come. So it is the same in every kind
    of environment, and does not disturb the generator that deals the cards.

    Args:
        games: The games' states, as `GAME` records.
        actions: An action from 0 to 25, or PASS for no move, for each game.
    """
    played = actions.copy()
    _replace_illegal(games, played)
    return Played(played != actions, played)


@kernel
def _replace_illegal(games: Array, actions: Array) -> None:
    for row in range(len(games)):
        table = games[row].table
        if actions[row] == PASS or legal_actions(table) >> actions[row] & 1:
            continue
        key = derive(games[row].secret.key, _REPLACEMENTS_KEY)
        turn = derive(derive(key, table.round), table.turns)
        # All opening flips share one turn and one phase, so the mover and their face-down slots tell them apart.
        move = derive(derive(derive(turn, table.phase), table.to_move), table.face_down[table.to_move])
        actions[row] = random_move(table, move)
