"""One of our agents as an OpenSpiel bot."""

from dataclasses import dataclass

import numpy as np
import pyspiel

from skyjo_env.agent import Agent, ask, check_agent, checked_agent, is_batched, is_thread_safe, name_of, reset_agent
from skyjo_env.bots import Bot, is_plain_bot
from skyjo_env.copies import Copies
from skyjo_env.engine.moves import ACTION_MASK, MOVE, PLAYER_MASK, PLAYER_SHIFT
from skyjo_env.envs.game_tree import Node
from skyjo_env.envs.openspiel.game import SkyjoState
from skyjo_env.moves import new_game_numbers
from skyjo_env.view import View


@dataclass
class _Seat:
    """One seat's way through the match that the bot plays."""

    agent: Agent
    forgotten: int  # bytes of moves from before the agent took the seat
    moves: bytes = b""  # at its last decision...
    action: int = 0  # ...and what it chose


class AgentBot(pyspiel.Bot):
    """Plays an agent, or a scripted bot by its name, in any seats of one match at a time.

    `seed` makes the agent's own randomness repeat.
    """

    def __init__(self, agent: Agent | str, seed: int | None = None) -> None:
        super().__init__()
        self.agent = Bot(agent) if isinstance(agent, str) else checked_agent(agent)
        self._remembers = not (is_plain_bot(self.agent) or is_thread_safe(self.agent))
        self._copies = None if is_batched(self.agent) else Copies(self.agent)
        self._seeds = np.random.default_rng(seed)
        self._game_number = new_game_numbers(1)  # not the state's, which its clones in other matches would share
        self._seats: dict[int, _Seat] = {}
        if seed is not None and self._copies is None:
            reset_agent(self.agent, self._next_seed())

    def restart(self) -> None:
        for player in list(self._seats):
            self._leave(player)

    def restart_at(self, _: SkyjoState) -> None:
        self.restart()

    def step(self, state: SkyjoState) -> int:
        if not isinstance(state, SkyjoState) or state.current_player() < 0:
            raise ValueError("expected a state of python_skyjo in which a player is to move")
        node, player = state.node, state.current_player()
        seat = self._seat(node)
        table = node.view(player).tables.tobytes()
        action = ask(seat.agent, View(node.rules, player, table, node.moves[seat.forgotten :], self._game_number))
        seat.moves, seat.action = node.moves, action
        return action

    def _seat(self, node: Node) -> _Seat:
        """The mover's seat, taken anew at its first decision in a match or after a restart."""
        moves, seat = np.frombuffer(node.moves, MOVE), self._seats.get(node.player)
        own = np.flatnonzero(moves >> PLAYER_SHIFT & PLAYER_MASK == node.player)
        if seat and len(own):
            if self._remembers and not (
                node.moves[: own[-1] * MOVE.itemsize] == seat.moves and moves[own[-1]] & ACTION_MASK == seat.action
            ):
                raise ValueError(
                    f"agent {name_of(self.agent)!r} may remember its match, and this state does not follow its last "
                    "move: call restart_at(state) first, or, if it remembers nothing, give it thread_safe = True"
                )
            return seat
        self._leave(node.player)
        check_agent(self.agent, node.rules)
        agent = self._copies.acquire(self._next_seed()) if self._copies else self.agent
        # An agent with a memory joins as at a position: its history has no move of that seat's that it did not make.
        forgotten = (int(own[-1]) + 1) * MOVE.itemsize if len(own) and self._remembers else 0
        seat = self._seats[node.player] = _Seat(agent, forgotten)
        return seat

    def _leave(self, player: int) -> None:
        if (seat := self._seats.pop(player, None)) and self._copies:
            self._copies.release(seat.agent)

    def _next_seed(self) -> int:
        return int(self._seeds.integers(2**32))
