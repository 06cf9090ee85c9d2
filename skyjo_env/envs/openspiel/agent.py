"""An OpenSpiel bot as one of our agents."""

import reprlib
from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np
import pyspiel

from skyjo_env import checks
from skyjo_env.engine.state import DRAW, HIDDEN, LOWEST
from skyjo_env.engine.tree import STARTS
from skyjo_env.envs.game_tree import Node
from skyjo_env.envs.openspiel.game import Reward, SkyjoGame, SkyjoState, load_game
from skyjo_env.moves import Move
from skyjo_env.view import View

MakeBot = Callable[[SkyjoGame, int, int], Any]


class OpenSpielAgent:
    """Plays the bot that `make_bot(game, player, seed)` returns, a new one for each match.

    The bot's states are built from the agent's views alone, so they cannot hold a hidden card.
    """

    def __init__(self, make_bot: MakeBot, name: str = "openspiel", reward: Reward = "win") -> None:
        if not callable(make_bot):
            raise ValueError(f"expected a function (game, player, seed) that makes a bot, not {reprlib.repr(make_bot)}")
        checks.choice("reward", reward, get_args(Reward))
        self.make_bot, self.name, self.reward = make_bot, name, reward
        self.reset(None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_match": None}  # a copy takes another seat, and bots in C++ cannot be copied

    def reset(self, seed: int | None) -> None:
        self._seeds = np.random.default_rng(seed)
        self._match: _Match | None = None

    def act(self, view: View) -> int:
        if view.player != view.to_move:
            raise ValueError(f"player {view.player} is not to move, so has no action to choose")
        history = view.history
        if not (self._match and self._match.catch_up(view, history)):
            game, seed = load_game(view.rules, self.reward), int(self._seeds.integers(2**31))
            self._match = _Match(game, self.make_bot(game, view.player, seed), view, history)
        return self._match.step(history)


class _Match:
    """A bot in one seat, told of every action as OpenSpiel's `evaluate_bots` would.

    A view's history lacks the cards of a round's final reveal, so each round begins with `restart_at`.
    """

    def __init__(self, game: SkyjoGame, bot: Any, view: View, history: tuple[Move, ...]) -> None:
        if not isinstance(bot, pyspiel.Bot):
            raise ValueError(f"make_bot returned {reprlib.repr(bot)}, which is no pyspiel.Bot")
        self.game, self.bot, self.player, self.history, self.action = game, bot, view.player, history, 0
        bot.restart()
        self._join(view, history)

    def step(self, history: tuple[Move, ...]) -> int:
        # The C++ searches' own `step` lets go of the GIL, and cloning a Python game's state then crashes the process.
        step = pyspiel.Bot.step if type(self.bot) in (pyspiel.MCTSBot, pyspiel.ISMCTSBot) else type(self.bot).step
        self.history, self.action = history, step(self.bot, self.state.clone())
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
        face_up = [sum(card != HIDDEN for card in grid) for grid in view.grids]
        if face_up[self.player] == 0 and sum(face_up) == len(moves) and view.discard is not None:
            root = Node.root(view.rules, view.tables, self.game.reward, new_round=True)
            self._restart_at(SkyjoState(self.game, root))
            self._apply(view.discard - LOWEST)
            self._follow(moves, view)
        else:
            self._restart_at(self.game.state_at(view))

    def _restart_at(self, state: SkyjoState) -> None:
        self.state, kind = state, type(self.bot)
        if kind.__module__ == "pyspiel" or kind.restart_at is not pyspiel.Bot.restart_at:
            self.bot.restart_at(state.clone())
        elif state.root != self.game.first and kind.inform_action is not pyspiel.Bot.inform_action:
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
            if self.state.node.waiting_action is not None:
                self._apply(STARTS + (following.player if following else view.player))

    def _apply(self, action: int) -> None:
        if self.state.current_player() != self.player:
            self.bot.inform_action(self.state.clone(), self.state.current_player(), action)
        self.state.apply_action(action)
