"""`Nodes`, a batch of game-tree nodes with explicit chance nodes, for writing a search."""

import reprlib
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from skyjo_env import checks
from skyjo_env.checks import IllegalAction
from skyjo_env.engine import calls, tree
from skyjo_env.engine.observation import Observation, empty_observations
from skyjo_env.engine.state import ACTIONS, NOBODY, TABLE, Array, tables_at
from skyjo_env.engine.tree import CHANCE, NODE
from skyjo_env.rules import Rules, new_games
from skyjo_env.view import View
from skyjo_env.views import Views, no_histories

_BYTES = np.dtype(f"V{NODE.itemsize}")  # numpy would copy records field by field, many times slower


class Nodes:
    """A batch of `n` game-tree nodes under the same rules, each a decision, a chance node or the end of a match.

    Get nodes from `Nodes.new` or `Nodes.of`, and do not call the constructor. A node holds no hidden card: a chance
    node decides each card at the moment that it shows. So a search over nodes cannot cheat.

    A branch of a decision is an action. A branch of a chance node is an outcome, numbered as the card's value + 2, or
    as 15 + the seat that wins a tied opening.

    `nodes[rows]` copies rows, chosen as in numpy. `nodes[rows] = others` overwrites rows, and is the only way to change
    nodes. Every property computes a new array for all rows, so write `nodes[rows].mask` and not `nodes.mask[rows]`.

    Attributes:
        rules: The `Rules` of all the nodes.

    Example:
        >>> from skyjo_env import CHANCE, FLIP, Game, Nodes
        >>> nodes = Nodes.of(Game(seed=0).view(0)).step([FLIP])  # turn up slot 0
        >>> nodes.player.tolist() == [CHANCE]
        True
        >>> nodes.step([5 + 2]).view(0, player=0).grids[0][0]  # the card is a 5
        5
    """

    __slots__ = ("records", "rules")

    def __init__(self, rules: Rules, records: Array) -> None:
        if not (isinstance(records, np.ndarray) and records.dtype == NODE and records.ndim == 1):
            raise ValueError("get nodes from Nodes.new(rules, count) or Nodes.of(views)")
        self.rules = rules
        self.records = records  # the engine's `NODE` records, to pass to compiled code

    @classmethod
    def new(cls, rules: Rules, count: int = 1) -> Self:
        """Return the roots of new matches, before their first card shows.

        Args:
            rules: The rules of the matches.
            count: The number of nodes. A search can allocate its pool of nodes this way.
        """
        tables = new_games(rules, 1)["table"].copy()
        tables["starter"] = NOBODY
        first = cls.from_tables(rules, tables, new_round=True)
        return first[np.zeros(checks.integer("count", count, 0, checks.MAX_GAMES), np.intp)]

    @classmethod
    def of(cls, views: Views | View | Iterable[View]) -> Self:
        """Return the decision node of each view.

        Args:
            views: A `Views`, a list of views or one view. Each must be the view of the player to move.

        Raises:
            ValueError: If there is no view, a view's player is not to move, or the views have different rules.
        """
        if not isinstance(views, Views):
            listed = list(views) if isinstance(views, Iterable) else [views]
            if not listed:
                raise ValueError("expected at least one view")
            views = Views.of(*listed)
        return cls.from_tables(views.rules, views.tables)

    @classmethod
    def from_tables(cls, rules: Rules, tables: Array, new_round: bool = False) -> Self:
        """Make a game-tree node from each visible game state, given as a `TABLE` record, without checking it.

        Args:
            rules: The rules of the tables.
            tables: Tables as their players to move see them.
            new_round: If True, rewind each node to the start of its round, before any card shows.

        :meta private:
        """
        records = np.empty(len(tables), NODE)
        tree.begin(records, tables, new_round)
        return cls(rules, records)

    @classmethod
    def concatenate(cls, parts: Iterable["Nodes"]) -> Self:
        """Join several batches into one, in order.

        Args:
            parts: One or more `Nodes` under the same rules.

        Raises:
            ValueError: If there is no part, or the parts have different rules.
        """
        listed = list(parts)
        if not (listed and isinstance(listed[0], Nodes)):
            raise ValueError("expected a list of one or more Nodes")
        return cls(listed[0].rules, np.concatenate([listed[0]._bytes_of(part) for part in listed]).view(NODE))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: Any) -> Self:
        """Return a copy of these rows, chosen as in numpy: by indices, which may repeat, by booleans or by a slice."""
        chosen = self.records.view(_BYTES)[_index(rows)]
        return type(self)(self.rules, (chosen.copy() if isinstance(rows, slice) else chosen).view(NODE))

    def __setitem__(self, rows: Any, nodes: "Nodes") -> None:
        """Overwrite these rows with other nodes, as a search does to store its tree. Nothing else changes a `Nodes`."""
        self.records.view(_BYTES)[_index(rows)] = self._bytes_of(nodes)

    def _bytes_of(self, other: object) -> Array:
        if not isinstance(other, Nodes) or other.rules != self.rules:
            raise ValueError(
                f"expected Nodes under the same rules ({self.rules.describe()}), not {reprlib.repr(other)}"
            )
        return other.records.view(_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self.rules, self.records.tobytes())  # numba would keep each unpickled dtype for ever

    def __repr__(self) -> str:
        return f"<{len(self)} Nodes: {self.rules.describe()}>"

    @property
    def player(self) -> Array:
        """`[n]` int64, the seat to move, or one of the negative constants `CHANCE` and `TERMINAL`."""
        return self.records["player"].astype(np.int64)

    @property
    def mask(self) -> Array:
        """`[n, 26]` bool, the legal actions of each of the `n` nodes, or the possible outcomes of a chance node.

        A column is an action's number, or an outcome's: a card's value + 2, or 15 + the seat that wins a tie for the
        first turn. A terminal node's row is all False.
        """
        masks = np.empty((len(self), ACTIONS), bool)
        tree.write_masks(self.records, masks)
        return masks

    @property
    def odds(self) -> Array:
        """`[n, 26]`, for each of the `n` nodes, the probability of each chance outcome, or 0 if it is no chance node.

        Columns 0 to 14 are the cards −2 to 12, and column `15 + seat` is that seat winning a tie for the first turn.
        The other columns are 0, and pad the row to the number of actions.
        """
        odds = np.zeros((len(self), ACTIONS))
        tree.write_odds(self.records, odds)
        return odds

    @property
    def totals(self) -> Array:
        """`[n, players]`, each seat's points, summed over the rounds that have been scored."""
        totals: Array = self.records["table"]["totals"][:, : self.rules.num_players].copy()
        return totals

    @property
    def wins(self) -> Array:
        """`[n, players]`, each seat's share of the win at a terminal node, and 0 at other nodes."""
        wins = np.zeros((len(self), self.rules.num_players))
        tree.write_wins(self.records, wins)
        return wins

    def step(self, branches: Any) -> Self:
        """Return the node that follows each node after one action or chance outcome.

        Args:
            branches: `[n]` integers, an action or an outcome for each node. A terminal node ignores its branch, and is
                its own child.

        Raises:
            IllegalAction: If a node has no such branch. The message names its row.
        """
        branches = checks.one_for_each(branches, len(self), "nodes")
        children = np.empty(len(self), NODE)
        if (row := tree.step(self.records, branches, children)) != NOBODY:
            raise IllegalAction(f"row {row}: {self.refusal(row, branches.item(row))}")
        return type(self)(self.rules, children)

    def refusal(self, row: int, branch: int) -> IllegalAction:
        """Return, without raising it, an `IllegalAction` that says why node `row` lacks this action or outcome.

        :meta private:
        """
        node = self[row]
        if (player := node.player.item()) == CHANCE:
            return IllegalAction(
                f"outcome {branch} cannot come: the possible outcomes are {np.flatnonzero(node.mask).tolist()}"
            )
        return node.view(0, max(player, 0)).refusal(branch)

    def sample(self, generator: np.random.Generator) -> Array:
        """Draw a random branch for each node, which is an outcome by its odds, or a uniformly random legal action.

        Args:
            generator: The source of randomness.

        Returns:
            `[n]` int64 branches, for `step`.
        """
        branches = np.empty(len(self), np.int64)
        tree.sample(self.records, _key(generator), branches)
        return branches

    def skip_chance(self, generator: np.random.Generator) -> Self:
        """Sample outcomes at each chance node until a decision or the end of the match is reached.

        Args:
            generator: The source of randomness.

        Returns:
            New nodes, of which none is a chance node. Decisions and terminal nodes are copied unchanged.
        """
        nodes = self[:]
        tree.skip_chance(nodes.records, _key(generator))
        return nodes

    def observation(self, kind: Observation = "full") -> Array:
        """Return the observation of each node's player to move, as the environments would give it.

        Args:
            kind: `"full"`, `"no_counts"` or `"tokens"`.

        Returns:
            A new `[n, observation size]` array, with a row of zeros for each chance node or terminal node.
        """
        number = checks.observation(kind)
        observations = empty_observations(self.rules.num_players, number, len(self))
        tree.write_observations(self.records, number, observations)
        return observations

    def views(self) -> Views:
        """Return the view of each node's player to move, with an empty history, for an agent's `act_batch`.

        Raises:
            ValueError: If any node is a chance node or a terminal node.
        """
        for row in np.flatnonzero(self.records["player"] < 0):
            raise ValueError(f"row {row}: no seat is to move: take the views of nodes[nodes.player >= 0]")
        return Views.from_engine(self.rules, tables_at(self.records, np.arange(len(self))), no_histories(len(self)))

    def view(self, row: int, player: int) -> View:
        """Return what one player knows at one node, which may be of any kind.

        At a chance node that follows a move, the view shows the table before that move.

        Args:
            row: The index of the node.
            player: The player's seat.
        """
        row = checks.integer("row", row, 0, len(self) - 1)
        tables = np.empty(1, TABLE)
        player = checks.integer("player", player, 0, self.rules.num_players - 1)
        calls.information_state_of(self.records[row : row + 1], player, tables)
        return View(self.rules, player, tables.tobytes())


def _from_bytes(rules: Rules, records: bytes) -> Nodes:
    return Nodes(rules, np.frombuffer(bytearray(records), NODE))


def _index(rows: Any) -> slice | Array:
    if isinstance(rows, slice):
        return rows
    if (index := np.atleast_1d(rows)).ndim > 1:
        raise ValueError(f"nodes are one list, so rows cannot have the shape {index.shape}: ravel them")
    return index if len(index) else np.empty(0, np.intp)


def _key(generator: object) -> int:
    if not isinstance(generator, np.random.Generator):
        raise ValueError(f"expected a generator, such as np.random.default_rng(0), not {reprlib.repr(generator)}")
    return int(generator.integers(2**63))
