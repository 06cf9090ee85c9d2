"""What OpenSpiel's algorithms are told of a state: observations, information states and text."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyspiel

from skyjo_env.engine.state import DRAW, FLIP, LOWEST, TAKE, UNKNOWN
from skyjo_env.engine.tree import CHANCE, STARTS
from skyjo_env.envs.game_tree import Node
from skyjo_env.render.text import render_text
from skyjo_env.spaces import observation_slices

if TYPE_CHECKING:
    from skyjo_env.envs.openspiel.game import SkyjoState


class Observer:
    """OpenSpiel's observer of one kind. Only the default kind has a tensor: the environments' observation."""

    def __init__(self, first: Node, kind: Any) -> None:
        self._first = first
        self._recalls, self._public, self._private = kind.perfect_recall, kind.public_info, kind.private_info
        self.tensor, self.dict = None, {}
        if self._public and not self._recalls and self._private == pyspiel.PrivateInfoType.SINGLE_PLAYER:
            self.tensor = np.zeros_like(first.view(0).observation())
            self.dict = {name: self.tensor[part] for name, part in observation_slices(first.rules).items()}

    def set_from(self, state: "SkyjoState", player: int) -> None:
        if self.tensor is None:
            raise ValueError("Skyjo has this kind of observation only as a string: use the observation tensor")
        self.tensor[:] = state.view(player).observation()

    def string_from(self, state: "SkyjoState", player: int) -> str:
        node, own = state.node, self._private == pyspiel.PrivateInfoType.SINGLE_PLAYER
        if not self._public:
            held = node.view(self._witness(node, player)).held if node.drawer is not None else None
            return "" if held is None else f"drew {held}"
        heading = f"seen by player {player}\n" if own else ""
        if not self._recalls:
            return heading + describe_node(node, self._witness(node, player))
        history = list(map(str, state.history()))
        if node.drawer not in (None, self._witness(node, player)) and (drawn := drawn_card_index(state)) >= 0:
            history[drawn] = "?"
        start = "" if state.root == self._first else describe_node(state.root, self._witness(state.root, player))
        return heading + start + " ".join(history)

    def _witness(self, node: Node, player: int) -> int:
        """A seat that knows just what this kind of observation may tell."""
        if node.drawer is None or self._private == pyspiel.PrivateInfoType.SINGLE_PLAYER:
            return player
        if self._private == pyspiel.PrivateInfoType.ALL_PLAYERS:
            return node.drawer
        return 1 if node.drawer == 0 else 0


def drawn_card_index(state: "SkyjoState") -> int:
    """Where in the history the card in the drawer's hand came. Below 0 if that was before the root."""
    return int(state.move_number()) - (1 if state.node.waiting_action is None else 2)


def describe_branch(player: int, branch: int) -> str:
    if player == CHANCE:
        return f"card {LOWEST + branch}" if branch < STARTS else f"player {branch - STARTS} starts"
    if branch in (DRAW, TAKE):
        return "draw" if branch == DRAW else "take"
    return f"place {branch}" if branch < FLIP else f"flip {branch - FLIP}"


def describe_node(node: Node, seat: int) -> str:
    """All that decides the future, as far as that seat knows it."""
    view = node.view(seat)
    table, card = view.tables[0], node.fields["card"]
    pools = "unseen", *(["pile"] if table["reshuffled"] else []), "discards"
    lines = [f"{pool} by value: {' '.join(map(str, table[pool].tolist()))}" for pool in pools]
    lines.append(f"top discards {list(view.discards[-2:])}, turns {view.turns}, starter {table['starter']}")
    if node.waiting_action is not None:
        shown = "" if card == UNKNOWN else f", which shows {card}"
        lines.append(f"chosen: {describe_branch(seat, node.waiting_action)}{shown}")
    return render_text(view) + "".join(f"\n{line}" for line in lines) + "\n"
