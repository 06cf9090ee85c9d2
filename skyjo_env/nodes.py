"""Many nodes of the game tree at once, for a search that branches on chance itself."""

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
    """Decisions, chance nodes and ends of matches, under the same rules. Get them from `Nodes.new` or `Nodes.of`.

    A node holds no card that has not shown. Its branches are the actions of the player to move, or the outcomes of
    chance: a card + 2, or 15 + the seat that wins a tied opening. Every array and `Nodes` that it gives is new.
    """

    __slots__ = ("records", "rules")

    def __init__(self, rules: Rules, records: Array) -> None:
        if not (isinstance(records, np.ndarray) and records.dtype == NODE and records.ndim == 1):
            raise ValueError("get nodes from Nodes.new(rules, count) or Nodes.of(views)")
        self.rules = rules
        self.records = records  # the engine's, for kernels

    @classmethod
    def new(cls, rules: Rules, count: int = 1) -> Self:
        """Matches before their first card."""
        tables = new_games(rules, 1)["table"].copy()
        tables["starter"] = NOBODY
        first = cls.from_tables(rules, tables, new_round=True)
        return first[np.zeros(checks.integer("count", count, 0, checks.MAX_GAMES), np.intp)]

    @classmethod
    def of(cls, views: Views | View | Iterable[View]) -> Self:
        """The decisions in these views, each of the player to move."""
        if not isinstance(views, Views):
            listed = list(views) if isinstance(views, Iterable) else [views]
            if not listed:
                raise ValueError("expected at least one view")
            views = Views.of(*listed)
        return cls.from_tables(views.rules, views.tables)

    @classmethod
    def from_tables(cls, rules: Rules, tables: Array, new_round: bool = False) -> Self:
        """Unchecked: at the movers' engine tables, or where their rounds began."""
        records = np.empty(len(tables), NODE)
        tree.begin(records, tables, new_round)
        return cls(rules, records)

    @classmethod
    def concatenate(cls, parts: Iterable["Nodes"]) -> Self:
        """The rows of all these, in order."""
        listed = list(parts)
        if not (listed and isinstance(listed[0], Nodes)):
            raise ValueError("expected a list of one or more Nodes")
        return cls(listed[0].rules, np.concatenate([listed[0]._bytes_of(part) for part in listed]).view(NODE))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: Any) -> Self:
        """A copy of these rows, chosen as numpy does: by indices, with repeats, by booleans or by a slice."""
        chosen = self.records.view(_BYTES)[_index(rows)]
        return type(self)(self.rules, (chosen.copy() if isinstance(rows, slice) else chosen).view(NODE))

    def __setitem__(self, rows: Any, nodes: "Nodes") -> None:
        """Overwrite these rows, as in a search's pool. Nothing else changes a `Nodes`."""
        self.records.view(_BYTES)[_index(rows)] = self._bytes_of(nodes)

    def _bytes_of(self, other: object) -> Array:
        if not isinstance(other, Nodes) or other.rules != self.rules:
            raise ValueError(
                f"expected Nodes under the same rules ({self.rules.describe()}), not {reprlib.repr(other)}"
            )
        return other.records.view(_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self.rules, self.records.tobytes())  # numba keeps every dtype object that it meets

    def __repr__(self) -> str:
        return f"<{len(self)} Nodes: {self.rules.describe()}>"

    @property
    def player(self) -> Array:
        """`[n]`: the seat to move, CHANCE or TERMINAL."""
        return self.records["player"].astype(np.int64)

    @property
    def mask(self) -> Array:
        """`[n, 26]` booleans: the legal actions, or the outcomes that can come. A terminal row has none."""
        masks = np.empty((len(self), ACTIONS), bool)
        tree.write_masks(self.records, masks)
        return masks

    @property
    def odds(self) -> Array:
        """`[n, 26]`: the chance of each outcome at a chance node, and 0 in other rows."""
        odds = np.zeros((len(self), ACTIONS))
        tree.write_odds(self.records, odds)
        return odds

    @property
    def totals(self) -> Array:
        """`[n, players]`: the sums of the rounds that have been scored."""
        totals: Array = self.records["table"]["totals"][:, : self.rules.num_players].copy()
        return totals

    @property
    def wins(self) -> Array:
        """`[n, players]`: each seat's share of the win at a terminal node, and 0 in other rows."""
        wins = np.zeros((len(self), self.rules.num_players))
        tree.write_wins(self.records, wins)
        return wins

    def step(self, branches: Any) -> Self:
        """Each row's child along its branch. A terminal row ignores its branch, and stays as it is."""
        branches = checks.one_for_each(branches, len(self), "nodes")
        children = np.empty(len(self), NODE)
        if (row := tree.step(self.records, branches, children)) != NOBODY:
            raise IllegalAction(f"row {row}: {self.refusal(row, branches.item(row))}")
        return type(self)(self.rules, children)

    def refusal(self, row: int, branch: int) -> IllegalAction:
        """The error that explains why that row has no such branch."""
        node = self[row]
        if (player := node.player.item()) == CHANCE:
            return IllegalAction(f"outcome {branch} cannot come: chance has only {np.flatnonzero(node.mask).tolist()}")
        return node.view(0, max(player, 0)).refusal(branch)

    def sample(self, generator: np.random.Generator) -> Array:
        """`[n]`: a random branch for each row: an outcome by its odds, or a uniform legal action."""
        branches = np.empty(len(self), np.int64)
        tree.sample(self.records, _key(generator), branches)
        return branches

    def skip_chance(self, generator: np.random.Generator) -> Self:
        """Where sampled outcomes lead each chance node: to the next decision, or the end. Other rows stay."""
        nodes = self[:]
        tree.skip_chance(nodes.records, _key(generator))
        return nodes

    def observation(self, kind: Observation = "full") -> Array:
        """The movers' observations, as the environments give them. Where no seat is to move, a row of zeros."""
        number = checks.observation(kind)
        observations = empty_observations(self.rules.num_players, number, len(self))
        tree.write_observations(self.records, number, observations)
        return observations

    def views(self) -> Views:
        """The movers' views, with empty histories. A seat must be to move in every row."""
        for row in np.flatnonzero(self.records["player"] < 0):
            raise ValueError(f"row {row}: no seat is to move: take the views of nodes[nodes.player >= 0]")
        return Views.from_engine(self.rules, tables_at(self.records, np.arange(len(self))), no_histories(len(self)))

    def view(self, row: int, player: int) -> View:
        """What that seat knows in any row. A move that waits for chance is not yet made in it."""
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
