"""The nodes of a match's game tree, for algorithms that branch on chance themselves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skyjo_env import checks
from skyjo_env.bots import bot_move
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls, tree
from skyjo_env.engine.chance import below, derive
from skyjo_env.engine.moves import MOVE
from skyjo_env.engine.rewards import MARGIN_REWARD
from skyjo_env.engine.state import ACTIONS, HOLDING_DRAWN, MAX_PLAYERS, NOBODY, TABLE, Array
from skyjo_env.engine.tree import CHANCE, NO_ACTION, NO_MOVE, NODE, OUTCOMES, TERMINAL, descend
from skyjo_env.jit import assign, kernel, scratch
from skyjo_env.rules import Rules, new_games
from skyjo_env.view import View, actions_in

_TICKETS = 2**30  # an outcome of chance is drawn by one of these


@dataclass(frozen=True, slots=True)
class Node:
    """A decision, a chance node or the end of a match. Frozen, so a copy of a search's state can share it."""

    rules: Rules
    record: bytes  # the engine's NODE
    moves: bytes  # packed, since the root
    player: int  # a seat, CHANCE or TERMINAL
    legal: int  # a bit for each branch

    @classmethod
    def first(cls, rules: Rules, reward: int) -> Self:
        tables = new_games(rules, 1)["table"]
        tables["starter"] = NOBODY
        return cls.root(rules, tables, reward, new_round=True)

    @classmethod
    def root(cls, rules: Rules, tables: Array, reward: int, new_round: bool) -> Self:
        """At the mover's table, or with `new_round`, where that table's round began."""
        nodes = np.zeros(1, NODE)
        nodes["table"] = tables
        tree.begin(nodes, reward, new_round)
        return cls(rules, nodes.tobytes(), b"", nodes["player"].item(), nodes["legal"].item())

    def __deepcopy__(self, _: object) -> Self:
        return self

    @property
    def nodes(self) -> Array:
        """For kernels: a new array that holds this one record."""
        return np.frombuffer(bytearray(self.record), NODE)

    @property
    def fields(self) -> Any:
        return np.frombuffer(self.record, NODE)[0]

    @property
    def branches(self) -> list[int]:
        """The legal actions, or the outcomes that can come."""
        return actions_in(self.legal)

    def child(self, branch: int) -> "Node":
        if not (0 <= branch < ACTIONS and self.legal >> branch & 1):
            if self.player == CHANCE:
                raise IllegalAction(f"outcome {branch} cannot come: chance has only {self.branches}")
            raise self.view(max(self.player, 0)).refusal(branch)
        nodes = self.nodes
        move, player, legal = tree.step(nodes, branch)
        moves = self.moves if move == NO_MOVE else self.moves + MOVE.type(move).tobytes()
        return Node(self.rules, nodes.tobytes(), moves, player, legal)

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if self.player != CHANCE:
            raise ValueError("only a chance node has outcomes")
        return [(outcome, odds) for outcome, odds in enumerate(self.fields["odds"].tolist()) if odds]

    def returns(self) -> list[float]:
        """All the rewards of the match, at its end; 0 before."""
        players = self.rules.num_players
        return list(self.fields["paid"][:players].tolist()) if self.player == TERMINAL else [0.0] * players

    @property
    def waiting_action(self) -> int | None:
        """A player's choice that still waits for chance."""
        action = int(self.fields["action"])
        return None if action == NO_ACTION else action

    @property
    def drawer(self) -> int | None:
        """The player who holds a card that the others have not seen."""
        table = self.fields["table"]
        return int(table["to_move"]) if table["phase"] == HOLDING_DRAWN else None

    def view(self, player: int) -> View:
        """What the player knows. A move that waits for chance is not yet made in it."""
        player, tables = checks.integer("player", player, 0, self.rules.num_players - 1), np.empty(1, TABLE)
        calls.information_state_of(self.nodes, player, tables)
        return View(self.rules, player, tables.tobytes(), self.moves)

    def mean_returns(self, bot: int, rollouts: int, key: int) -> Array:
        """Over matches played out from here, with this scripted bot in every seat.

        For the margin only this round is played: later ones between equal bots would add little but noise.
        """
        sums = np.zeros(MAX_PLAYERS)
        _roll_out(self.nodes, bot, rollouts, key, sums)
        return sums[: self.rules.num_players] / rollouts


@kernel
def _roll_out(nodes: Array, bot: int, rollouts: int, key: int, sums: Array) -> None:
    node, steps = scratch(NODE), 0
    for _ in range(rollouts):
        assign(node, nodes[0])
        while node.player != TERMINAL and (node.reward != MARGIN_REWARD or node.table.round == nodes[0].table.round):
            bits, steps = derive(key, steps), steps + 1
            descend(node, _pick_outcome(node.odds, bits) if node.player == CHANCE else bot_move(bot, node.table, bits))
        for player in range(MAX_PLAYERS):
            sums[player] += node.paid[player]


@kernel
def _pick_outcome(odds: Array, bits: int) -> int:
    left, outcome = (below(bits, _TICKETS) + 0.5) / _TICKETS, 0  # the half keeps clear of the odds' rounding
    while outcome < OUTCOMES - 1 and left > odds[outcome]:
        left, outcome = left - odds[outcome], outcome + 1
    return outcome
