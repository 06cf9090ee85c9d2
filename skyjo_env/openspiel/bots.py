"""Adapters between Skyjo agents and OpenSpiel bots, and compiled rollouts for OpenSpiel's tree searches."""

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pyspiel

from skyjo_env import checks
from skyjo_env.agent import Agent, ask, check_agent, checked_agent, is_batched, is_thread_safe, name_of, reset_agent
from skyjo_env.bots import Bot, bot_move, is_plain_bot
from skyjo_env.copies import Copies
from skyjo_env.engine.chance import derive
from skyjo_env.engine.moves import ACTION_MASK, MOVE, PLAYER_MASK, PLAYER_SHIFT, Move
from skyjo_env.engine.rules import win_share
from skyjo_env.engine.state import DRAW, HIDDEN, LOWEST, Array
from skyjo_env.engine.tree import CHANCE, NODE, STARTS, TERMINAL, descend, random_branch
from skyjo_env.jit import assign, kernel, scratch
from skyjo_env.nodes import Nodes
from skyjo_env.openspiel.game import SkyjoGame, SkyjoState, ZeroSumReward, load_game, waiting_action
from skyjo_env.view import View, new_game_numbers

MakeBot = Callable[[SkyjoGame, int, int], Any]
_MOST_ROLLOUTS = 10**9


@dataclass
class _Seat:
    """The agent that an `AgentBot` has put in one seat, and how far that agent has followed the match."""

    agent: Agent
    forgotten: int  # how many bytes at the start of the packed history are hidden from the agent, which joined later
    moves: bytes = b""  # the packed history at the agent's last decision
    action: int = 0  # the action that it chose then


class AgentBot(pyspiel.Bot):
    """A Skyjo agent as an OpenSpiel bot. One bot can play any seats of one match at a time.

    Args:
        agent: An agent, or the name of a scripted bot.
        seed: Seeds the agent's own randomness, so that its moves repeat.

    Raises:
        ValueError: If `agent` is neither an agent nor a bot's name.
    """

    def __init__(self, agent: Agent | str, seed: int | None = None) -> None:
        super().__init__()
        self.agent = Bot(agent) if isinstance(agent, str) else checked_agent(agent)
        self._remembers = not (is_plain_bot(self.agent) or is_thread_safe(self.agent))
        self._copies = None if is_batched(self.agent) else Copies(self.agent)
        self._seeds = np.random.default_rng(seed)
        self._game_number = new_game_numbers(1)  # kept by the bot, since a state's clones would share one
        self._seats: dict[int, _Seat] = {}
        if seed is not None and self._copies is None:
            reset_agent(self.agent, self._next_seed())

    def restart(self) -> None:
        """Forget the current match, in every seat."""
        for player in list(self._seats):
            self._leave(player)

    def restart_at(self, _: SkyjoState) -> None:
        """Forget the current match, so that the next `step` may be given any state."""
        self.restart()

    def step(self, state: SkyjoState) -> int:
        """Return the agent's action.

        Args:
            state: A state in which a player is to move.

        Raises:
            ValueError: If no player is to move, or the agent may have a memory and the state does not follow from its
                last move. Call `restart_at` before jumping to such a state.
            AgentError: If the agent raises an exception or moves illegally.
        """
        if not isinstance(state, SkyjoState) or state.current_player() < 0:
            raise ValueError("expected a state of python_skyjo in which a player is to move")
        node = state.node
        player = state.current_player()
        seat = self._seat(state)
        table = node.view(0, player).tables.tobytes()
        action = ask(
            seat.agent, View(node.rules, player, table, state.descent.moves[seat.forgotten :], self._game_number)
        )
        seat.moves = state.descent.moves
        seat.action = action
        return action

    def _seat(self, state: SkyjoState) -> _Seat:
        """Return the agent instance that plays for the player to move, with its record of the match so far.

        A new `_Seat` is made at that player's first decision of a match, and after a restart.
        """
        moves = np.frombuffer(state.descent.moves, MOVE)
        player = state.current_player()
        seat = self._seats.get(player)
        own = np.flatnonzero(moves >> PLAYER_SHIFT & PLAYER_MASK == player)
        if seat and len(own):
            if self._remembers and not (
                state.descent.moves[: own[-1] * MOVE.itemsize] == seat.moves
                and moves[own[-1]] & ACTION_MASK == seat.action
            ):
                raise ValueError(
                    f"agent {name_of(self.agent)!r} may remember its match, and this state does not follow its last "
                    "move: call restart_at(state) first, or, if it remembers nothing, give it thread_safe = True"
                )
            return seat
        self._leave(player)
        check_agent(self.agent, state.node.rules)
        agent = self._copies.acquire(self._next_seed()) if self._copies else self.agent
        # An agent with a memory must not be shown moves of its seat that it did not make, so its history starts after
        # the last of them, as if the match had begun at a position.
        forgotten = (int(own[-1]) + 1) * MOVE.itemsize if len(own) and self._remembers else 0
        seat = self._seats[player] = _Seat(agent, forgotten)
        return seat

    def _leave(self, player: int) -> None:
        if (seat := self._seats.pop(player, None)) and self._copies:
            self._copies.release(seat.agent)

    def _next_seed(self) -> int:
        return int(self._seeds.integers(2**32))


class OpenSpielAgent:
    """An OpenSpiel bot as a Skyjo agent, for `evaluate`, tournaments and the environments.

    The states that the bot gets are built from the agent's views alone, so they cannot hold a hidden card.

    Args:
        make_bot: A function `(game, player, seed)` that returns a `pyspiel.Bot`. It is called for each seat of each
            match.
        name: The agent's name in results and errors.
        reward: The returns of the game that the bot is given, `"win"` or `"margin"`.

    Raises:
        ValueError: If `make_bot` is not callable, or the reward is unknown.
    """

    def __init__(self, make_bot: MakeBot, name: str = "openspiel", reward: ZeroSumReward = "win") -> None:
        if not callable(make_bot):
            raise ValueError(f"expected a function (game, player, seed) that makes a bot, not {reprlib.repr(make_bot)}")
        reward = checks.choice("reward", reward, get_args(ZeroSumReward))
        self.make_bot = make_bot
        self.name = name
        self.reward = reward
        self.reset(None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_match": None}  # a copy takes another seat, and bots in C++ cannot be copied

    def reset(self, seed: int | None) -> None:
        """Forget the current match, and seed the generator of the seeds that `make_bot` gets.

        Args:
            seed: A non-negative integer, or None for a random seed.
        """
        self._seeds = np.random.default_rng(seed)
        self._match: _Match | None = None

    def act(self, view: View) -> int:
        """Tell the bot of the moves since its last one, and return its action.

        Args:
            view: The view of the player to move. If it does not continue the current match, a new bot is made.

        Raises:
            ValueError: If the view's player is not to move.
        """
        if view.player != view.to_move:
            raise ValueError(f"player {view.player} is not to move, so has no action to choose")
        history = view.history[:]
        if not (self._match and self._match.catch_up(view, history)):
            game = load_game(view.rules, self.reward)
            seed = int(self._seeds.integers(2**31))
            self._match = _Match(game, self.make_bot(game, view.player, seed), view, history)
        return self._match.step(history)


class _Match:
    """An OpenSpiel bot that plays one seat of one match, with the OpenSpiel state that it has been shown so far.

    The bot is informed of every action, as in OpenSpiel's own game loop `evaluate_bots`. The actions come from a
    `View`'s history, which lacks the cards that are turned up at the end of a round. So at the start of each round the
    bot is given the new state through its `restart_at`.
    """

    def __init__(self, game: SkyjoGame, bot: Any, view: View, history: tuple[Move, ...]) -> None:
        if not isinstance(bot, pyspiel.Bot):
            raise ValueError(f"make_bot returned {reprlib.repr(bot)}, which is no pyspiel.Bot")
        self.game = game
        self.bot = bot
        self.player = view.player
        self.history = history
        self.action = 0
        bot.restart()
        self._join(view, history)

    def step(self, history: tuple[Move, ...]) -> int:
        # The `step` of OpenSpiel's C++ searches releases the GIL, and then crashes when it clones a Python state.
        step = pyspiel.Bot.step if type(self.bot) in (pyspiel.MCTSBot, pyspiel.ISMCTSBot) else type(self.bot).step
        self.action = step(self.bot, self.state.clone())
        self.history = history
        return self.action

    def catch_up(self, view: View, history: tuple[Move, ...]) -> bool:
        """Inform the OpenSpiel bot of the moves in `history` that were made since its own last move.

        Return False if `view` is not a later state of the match that the bot has been playing, and otherwise True.
        """
        before, moves = history[: len(self.history)], history[len(self.history) :]
        own = [(index, move.action) for index, move in enumerate(moves) if move.player == self.player]
        if (view.rules, view.player, before, own) != (self.game.rules, self.player, self.history, [(0, self.action)]):
            return False
        round_number = self.state.view(self.player).round
        self._follow([move for move in moves if move.round == round_number], view)
        if view.round != round_number:
            self._join(view, history)
        return self.state.view(self.player) == view

    def _join(self, view: View, history: tuple[Move, ...]) -> None:
        """Restart the OpenSpiel bot, and bring it to the position that `view` shows.

        If this is the seat's first decision of the round and the history has all the round's moves, the bot restarts at
        the round's beginning and is told those moves. Otherwise it restarts at the view itself.
        """
        moves = [move for move in history if move.round == view.round]
        face_up = [view.rules.slots - grid.count(HIDDEN) for grid in view.grids]
        if face_up[self.player] == 0 and sum(face_up) == len(moves) and view.discard is not None:
            self._restart_at(SkyjoState(self.game, Nodes.from_tables(view.rules, view.tables, new_round=True)))
            self._apply(view.discard - LOWEST)
            self._follow(moves, view)
        else:
            self._restart_at(self.game.state_at(view))

    def _restart_at(self, state: SkyjoState) -> None:
        self.state = state
        kind = type(self.bot)
        if kind.__module__ == "pyspiel" or kind.restart_at is not pyspiel.Bot.restart_at:
            self.bot.restart_at(state.clone())
        elif not state.began_the_match and kind.inform_action is not pyspiel.Bot.inform_action:
            raise ValueError(
                f"{kind.__name__} follows the match by inform_action, so it needs restart_at(state): "
                "that is how it learns of a later round, or of a position"
            )

    def _follow(self, moves: Sequence[Move], view: View) -> None:
        for move, following in zip(moves, [*moves[1:], None], strict=False):
            self._apply(move.action)
            # Another player's drawn card showed in their next move.
            card = following.held if move.action == DRAW and following else move.card
            if card is not None:
                self._apply(card - LOWEST)
            if waiting_action(self.state.node) is not None:
                self._apply(STARTS + (following.player if following else view.player))

    def _apply(self, action: int) -> None:
        if self.state.current_player() != self.player:
            self.bot.inform_action(self.state.clone(), self.state.current_player(), action)
        self.state.apply_action(action)


class BotRolloutEvaluator:
    """An evaluator for OpenSpiel's MCTS, which values a state by compiled rollouts of a scripted bot.

    Use it in place of `mcts.RandomRolloutEvaluator`.

    Args:
        bot: The name of the bot that plays every seat in the rollouts.
        rollouts: The number of rollouts for each state.
        seed: Seeds the rollouts' cards and random moves.

    Raises:
        ValueError: If the bot is unknown, or `rollouts` is not a positive integer.
    """

    def __init__(self, bot: str = "greedy", rollouts: int = 10, seed: int | None = None) -> None:
        self._bot = Bot(bot).number
        self._rollouts = checks.integer("rollouts", rollouts, 1, _MOST_ROLLOUTS)
        self._generator = np.random.default_rng(seed)

    def evaluate(self, state: SkyjoState) -> Array:
        """Return each player's mean return over the rollouts, as a `[players]` array.

        Under the reward `"margin"`, a rollout stops at the end of the current round, since later rounds would add
        little but noise.

        Args:
            state: The state to value.
        """
        sums = np.zeros((2, state.node.rules.num_players))
        key = int(self._generator.integers(2**63))
        _roll_out(
            state.node.records, self._bot, self._rollouts, key, state.descent.reward == "margin", sums[0], sums[1]
        )
        return state.descent.rewards_for(*sums / self._rollouts)

    def prior(self, state: SkyjoState) -> list[tuple[int, float]]:
        """Return `(action, probability)` pairs, which are uniform at a decision and the true odds at a chance node.

        Args:
            state: A state that is not terminal.
        """
        if state.is_chance_node():
            return state.chance_outcomes()
        actions = state.legal_actions()
        return [(action, 1 / len(actions)) for action in actions]


@kernel
def _roll_out(nodes: Array, bot: int, rollouts: int, key: int, one_round: bool, wins: Array, totals: Array) -> None:
    """Play `rollouts` matches from `nodes[0]` with this scripted bot in every seat.

    Each seat's share of the win is added to `wins`, and its points to `totals`. With `one_round`, a rollout stops at
    the end of the current round.
    """
    node = scratch(NODE)
    steps = 0
    for _ in range(rollouts):
        assign(node, nodes[0])
        while node.player != TERMINAL and not (one_round and node.table.round > nodes[0].table.round):
            bits = derive(key, steps)
            steps = steps + 1
            descend(node, random_branch(node, bits) if node.player == CHANCE else bot_move(bot, node.table, bits))
        for player in range(len(wins)):
            wins[player] += win_share(node.table, player)
            totals[player] += node.table.totals[player]
