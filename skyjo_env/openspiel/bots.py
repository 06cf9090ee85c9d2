"""Our agents as OpenSpiel's bots, its bots as our agents, and compiled rollouts for its tree searches."""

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
        """The mover's seat, taken anew at its first decision in a match or after a restart."""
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
        # An agent with a memory joins as at a position: its history has no move of that seat's that it did not make.
        forgotten = (int(own[-1]) + 1) * MOVE.itemsize if len(own) and self._remembers else 0
        seat = self._seats[player] = _Seat(agent, forgotten)
        return seat

    def _leave(self, player: int) -> None:
        if (seat := self._seats.pop(player, None)) and self._copies:
            self._copies.release(seat.agent)

    def _next_seed(self) -> int:
        return int(self._seeds.integers(2**32))


class OpenSpielAgent:
    """Plays the bot that `make_bot(game, player, seed)` returns, a new one for each match.

    The bot's states are built from the agent's views alone, so they cannot hold a hidden card.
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
        self._seeds = np.random.default_rng(seed)
        self._match: _Match | None = None

    def act(self, view: View) -> int:
        if view.player != view.to_move:
            raise ValueError(f"player {view.player} is not to move, so has no action to choose")
        history = view.history[:]
        if not (self._match and self._match.catch_up(view, history)):
            game = load_game(view.rules, self.reward)
            seed = int(self._seeds.integers(2**31))
            self._match = _Match(game, self.make_bot(game, view.player, seed), view, history)
        return self._match.step(history)


class _Match:
    """A bot in one seat, told of every action as OpenSpiel's `evaluate_bots` would.

    A view's history lacks the cards of a round's final reveal, so each round begins with `restart_at`.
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
        # The C++ searches' own `step` lets go of the GIL, and cloning a Python game's state then crashes the process.
        step = pyspiel.Bot.step if type(self.bot) in (pyspiel.MCTSBot, pyspiel.ISMCTSBot) else type(self.bot).step
        self.action = step(self.bot, self.state.clone())
        self.history = history
        return self.action

    def catch_up(self, view: View, history: tuple[Move, ...]) -> bool:
        """Tell the bot what has happened since its last move. False if the view is not the next of this match."""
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
        """At the round's start, if this is the seat's first decision and no move is missing. Otherwise at the view."""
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
    """As `mcts.RandomRolloutEvaluator`, but a scripted bot plays on, in one compiled call."""

    def __init__(self, bot: str = "greedy", rollouts: int = 10, seed: int | None = None) -> None:
        self._bot = Bot(bot).number
        self._rollouts = checks.integer("rollouts", rollouts, 1, _MOST_ROLLOUTS)
        self._generator = np.random.default_rng(seed)

    def evaluate(self, state: SkyjoState) -> Array:
        """The mean returns. For the margin only this round is played: later ones would add little but noise."""
        sums = np.zeros((2, state.node.rules.num_players))
        key = int(self._generator.integers(2**63))
        _roll_out(
            state.node.records, self._bot, self._rollouts, key, state.descent.reward == "margin", sums[0], sums[1]
        )
        return state.descent.rewards_for(*sums / self._rollouts)

    def prior(self, state: SkyjoState) -> list[tuple[int, float]]:
        if state.is_chance_node():
            return state.chance_outcomes()
        actions = state.legal_actions()
        return [(action, 1 / len(actions)) for action in actions]


@kernel
def _roll_out(nodes: Array, bot: int, rollouts: int, key: int, one_round: bool, wins: Array, totals: Array) -> None:
    """Add up how matches from the node end, with this scripted bot in every seat."""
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
