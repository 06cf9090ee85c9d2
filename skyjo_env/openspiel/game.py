"""The OpenSpiel game `python_skyjo`, whose states and observers are built on `Nodes`."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import pyspiel

from skyjo_env import checks
from skyjo_env.engine import calls
from skyjo_env.engine.moves import MOVE
from skyjo_env.engine.observation import KINDS, Observation
from skyjo_env.engine.rewards import POINTS_PER_REWARD
from skyjo_env.engine.state import (
    ACTIONS,
    HOLDING_DRAWN,
    LOWEST,
    MAX_PLAYERS,
    MIN_PLAYERS,
    OPENING_FLIPS,
    UNKNOWN,
    Array,
)
from skyjo_env.engine.tree import CHANCE, NO_ACTION, NO_MOVE, STARTS, TERMINAL
from skyjo_env.nodes import Nodes
from skyjo_env.render.text import render_text
from skyjo_env.render.words import action_words
from skyjo_env.rules import Rules, best_score, checked_rules
from skyjo_env.spaces import observation_slices
from skyjo_env.view import View

ZeroSumReward = Literal["win", "margin"]
_LONGEST_HISTORY = 2**31 - 1  # OpenSpiel counts moves in an int


def _parameters(rules: Rules, reward: ZeroSumReward, observation: Observation = "full") -> dict[str, Any]:
    fields = {"players" if name == "num_players" else name: value for name, value in vars(rules).items()}
    return fields | {"copies": str(rules.copies), "reward": reward, "observation": observation}


GAME_TYPE = pyspiel.GameType(
    short_name="python_skyjo",
    long_name="Skyjo",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
    information=pyspiel.GameType.Information.IMPERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    max_num_players=MAX_PLAYERS,
    min_num_players=MIN_PLAYERS,
    provides_information_state_string=True,
    provides_information_state_tensor=False,  # with perfect recall, it would be as long as the longest match
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_parameters(Rules(), "win"),
)


class SkyjoGame(pyspiel.Game):
    """Skyjo as an OpenSpiel game, with explicit chance nodes and zero-sum returns at the end of the match.

    Get one from `load_game`, or from `pyspiel.load_game("python_skyjo", params)`.

    Args:
        params: The fields of `Rules`, with `players` in place of `num_players`, and with `copies` as text such as
            `"-1:10 2:10 5..8:4"`. Also `reward` and `observation`, as for `load_game`.

    Raises:
        ValueError: If a parameter is unknown or invalid, or a match could have more moves than OpenSpiel can count.
    """

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        self.parameters = GAME_TYPE.parameter_specification | (params or {})
        for name in self.parameters:
            checks.exactly("parameter", name, list(GAME_TYPE.parameter_specification))
        fields = dict(self.parameters)
        players = checks.integer("players", fields.pop("players"), MIN_PLAYERS, MAX_PLAYERS)
        self.reward = reward = checks.choice("reward", fields.pop("reward"), get_args(ZeroSumReward))
        self.observation = checks.choice("observation", fields.pop("observation"), KINDS)
        self.rules = rules = Rules(players, **fields)
        self.first = Nodes.new(rules)

        # In the longest round, a player finishes on the last turn within the limit, and each other player has one more.
        turns = (rules.max_turns + 1) * players - 1
        decisions = rules.max_rounds * (OPENING_FLIPS * players + 2 * turns)
        self._chance_nodes = rules.max_rounds * (rules.slots * players + turns + 2)  # 2: first discard, tied opening
        if decisions + self._chance_nodes > _LONGEST_HISTORY:
            raise ValueError("OpenSpiel cannot count the moves of so long a match: lower max_rounds or max_turns")
        widest_lead = calls.above_all_totals(self.first.records) - best_score(rules) * rules.max_rounds
        widest_margin = widest_lead / POINTS_PER_REWARD
        info = pyspiel.GameInfo(
            num_distinct_actions=ACTIONS,
            max_chance_outcomes=STARTS + players,
            num_players=players,
            min_utility=-1 / players if reward == "win" else -widest_margin,
            max_utility=1 - 1 / players if reward == "win" else widest_margin,
            utility_sum=0.0,
            max_game_length=decisions,
        )
        super().__init__(GAME_TYPE, info, self.parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parameters,)  # OpenSpiel's own pickle would lose the attributes

    def max_chance_nodes_in_history(self) -> int:
        """Return an upper bound on the number of chance nodes in one match."""
        return self._chance_nodes

    def new_initial_state(self) -> "SkyjoState":
        """Return the start of a match, which is the chance node that decides the first discard."""
        return SkyjoState(self, self.first)

    def state_at(self, view: View) -> "SkyjoState":
        """Return the state that a view shows, with an empty history.

        Args:
            view: The view of the player to move.

        Raises:
            ValueError: If the view's player is not to move, or its rules are not this game's.
        """
        if not isinstance(view, View) or view.rules != self.rules or view.player != view.to_move:
            rules = self.rules.describe()
            raise ValueError(f"expected the view of the player to move, under this game's rules ({rules})")
        return SkyjoState(self, Nodes.of(view))

    def make_py_observer(self, iig_obs_type: Any = None, params: dict[str, Any] | None = None) -> "Observer":
        """Return the observer that OpenSpiel uses for one type of observation.

        Args:
            iig_obs_type: A `pyspiel.IIGObservationType`. By default, one player's observation without perfect recall.
            params: Must be empty, since Skyjo's observations take no parameters.
        """
        if isinstance(iig_obs_type, dict):  # C++ passes the parameters first when it has no type
            iig_obs_type, params = None, iig_obs_type
        if params:
            raise ValueError(f"Skyjo's observations take no parameters, not {params}")
        return Observer(self.first, iig_obs_type or pyspiel.IIGObservationType(perfect_recall=False), self.observation)


class Descent(NamedTuple):
    """A path down the game tree, from a root to the current node. It never changes, so a state's clones share it."""

    root: Nodes  # a single node, where the path starts
    node: Nodes  # a single node, where the path ends
    player: int  # who moves at `node`: a seat, CHANCE or TERMINAL
    moves: bytes  # the packed moves from `root` to `node`
    reward: ZeroSumReward

    def __deepcopy__(self, _: object) -> Self:
        return self

    def step(self, branch: int) -> "Descent":
        """Return a new path down the game tree, which is this one extended by `branch`, an action or chance outcome."""
        if self.player == TERMINAL:
            raise self.node.refusal(0, branch)
        child = self.node.step([branch])
        player = child.records["player"].item()
        move = child.records["move"].item()
        moves = self.moves if move == NO_MOVE else self.moves + MOVE.type(move).tobytes()
        return Descent(self.root, child, player, moves, self.reward)

    def rewards_for(self, wins: Array, totals: Array) -> Array:
        """Return each seat's zero-sum return from the root of this path down the game tree to the end of the match.

        `wins` holds each seat's share of the win, and `totals` its final points. Under the reward `"win"`, the return
        is that share minus `1 / players`. Under `"margin"`, it is the other seats' mean points since the root minus the
        seat's own, divided by `POINTS_PER_REWARD`.
        """
        if self.reward == "win":
            return wins - 1 / len(wins)
        scores = (totals - self.root.totals[0]).tolist()
        margins = [(sum(scores) - score) / (len(scores) - 1) - score for score in scores]
        return np.array([margin / POINTS_PER_REWARD for margin in margins])


class SkyjoState(pyspiel.State):
    """A state of the OpenSpiel game.

    It holds no hidden card, since a chance node decides each card as it shows. So a search that clones the state learns
    nothing about the cards to come.
    """

    def __init__(self, game: SkyjoGame, root: Nodes) -> None:
        super().__init__(game)
        self.descent = Descent(root, root, root.records["player"].item(), b"", game.reward)

    @property
    def node(self) -> Nodes:
        """The state as a `Nodes` with one row."""
        return self.descent.node

    def view(self, player: int) -> View:
        """Return what one player knows. At a chance node that follows a move, that move is not yet made in the view.

        Args:
            player: The player's seat, from 0.
        """
        return View(self.node.rules, player, self.node.view(0, player).tables.tobytes(), self.descent.moves)

    @property
    def began_the_match(self) -> bool:
        """Whether the state's history starts at the game's initial state, and not at a later position."""
        return bool(self.descent.root.records.tobytes() == self.get_game().first.records.tobytes())

    def current_player(self) -> int:
        """Return the seat to move, or OpenSpiel's id for a chance node or a terminal state."""
        return self.descent.player

    def is_terminal(self) -> bool:
        """Return whether the match is over."""
        return self.descent.player == TERMINAL

    def _legal_actions(self, _: int) -> list[int]:
        return list(self.node.mask.nonzero()[1].tolist())

    def chance_outcomes(self) -> list[tuple[int, float]]:
        """Return the possible `(outcome, probability)` pairs of a chance node.

        An outcome is a card's value + 2, or 15 + the seat that wins a tied opening.

        Raises:
            ValueError: If the state is not a chance node.
        """
        if self.descent.player != CHANCE:
            raise ValueError("only a chance node has outcomes")
        return [(outcome, odds) for outcome, odds in enumerate(self.node.odds[0].tolist()) if odds]

    def _apply_action(self, action: int) -> None:
        self.descent = self.descent.step(action)

    def returns(self) -> list[float]:
        """Return each player's reward, summed from the start of the state's history. It is 0 until the match ends."""
        if self.descent.player != TERMINAL:
            return [0.0] * self.node.rules.num_players
        return list(self.descent.rewards_for(self.node.wins[0], self.node.totals[0]).tolist())

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "SkyjoState":
        """Return a state that `player` cannot tell from this one, in which another player's drawn card is drawn again.

        Args:
            player: The seat whose knowledge is kept.
            sampler: A function that returns a uniform random number from 0 to 1.

        Raises:
            ValueError: If the other player's card was drawn before the state's history starts.
        """
        if drawer(self.node) in (None, player):
            clone: SkyjoState = self.clone()
            return clone
        state = SkyjoState(self.get_game(), self.descent.root)
        drawn = drawn_card_index(self)
        if drawn < 0:
            raise ValueError("the held card was drawn before this state's history starts, so it cannot be resampled")
        for index, action in enumerate(self.history()):
            if index == drawn:
                action, _ = pyspiel.sample_action(state.chance_outcomes(), sampler())
            state.apply_action(action)
        return state

    def _action_to_string(self, player: int, action: int) -> str:
        return describe_branch(player, action)

    def __str__(self) -> str:
        return describe_node(self.node, drawer(self.node) or 0)


class Observer:
    """Writes what a player observes of a state, for one of OpenSpiel's observation types (`IIGObservationType`).

    Every type is available as a string. Only the default type, one player's view without perfect recall, is also
    available as a tensor, which is the environments' observation vector.
    """

    def __init__(self, first: Nodes, kind: Any, observation: Observation) -> None:
        self._recalls = kind.perfect_recall
        self._public = kind.public_info
        self._private = kind.private_info
        self.tensor = None
        self.dict = {}
        self._observation = observation
        if self._public and not self._recalls and self._private == pyspiel.PrivateInfoType.SINGLE_PLAYER:
            self.tensor = np.zeros_like(first.observation(observation)[0], np.float32)
            self.dict = {name: self.tensor[part] for name, part in observation_slices(first.rules, observation).items()}

    def set_from(self, state: SkyjoState, player: int) -> None:
        """Fill `tensor` with the player's observation of the state."""
        if self.tensor is None:
            raise ValueError("Skyjo has this kind of observation only as a string: use the observation tensor")
        self.tensor[:] = state.view(player).observation(self._observation)

    def string_from(self, state: SkyjoState, player: int) -> str:
        """Return the player's observation of the state as text."""
        node = state.node
        own = self._private == pyspiel.PrivateInfoType.SINGLE_PLAYER
        if not self._public:
            held = node.view(0, self._witness(node, player)).held if drawer(node) is not None else None
            return "" if held is None else f"drew {held}"
        heading = f"seen by player {player}\n" if own else ""
        if not self._recalls:
            return heading + describe_node(node, self._witness(node, player))
        history = list(map(str, state.history()))
        if drawer(node) not in (None, self._witness(node, player)) and (drawn := drawn_card_index(state)) >= 0:
            history[drawn] = "?"
        root = state.descent.root
        start = "" if state.began_the_match else describe_node(root, self._witness(root, player))
        return heading + start + " ".join(history)

    def _witness(self, node: Nodes, player: int) -> int:
        """Return the seat from whose view to describe `node`, for this type of OpenSpiel observation.

        The seat is chosen so that a privately drawn card shows only if the observation may include it.
        """
        if (seat := drawer(node)) is None or self._private == pyspiel.PrivateInfoType.SINGLE_PLAYER:
            return player
        if self._private == pyspiel.PrivateInfoType.ALL_PLAYERS:
            return seat
        return 1 if seat == 0 else 0


def drawer(node: Nodes) -> int | None:
    """Return the seat that holds a drawn card, which the other players have not seen, or None."""
    table = node.records[0]["table"]
    return int(table["to_move"]) if table["phase"] == HOLDING_DRAWN else None


def waiting_action(node: Nodes) -> int | None:
    """Return the action that a player has chosen and whose chance outcome is still to come, or None."""
    action = int(node.records["action"].item())
    return None if action == NO_ACTION else action


def drawn_card_index(state: SkyjoState) -> int:
    """Return the index in the state's history of the chance outcome that gave the held card.

    The index is negative if the card was drawn before the history starts.
    """
    return int(state.move_number()) - (1 if waiting_action(state.node) is None else 2)


def describe_branch(player: int, branch: int) -> str:
    """Return an action, or a chance outcome if `player` is CHANCE, in words."""
    if player == CHANCE:
        return f"card {LOWEST + branch}" if branch < STARTS else f"player {branch - STARTS} starts"
    return action_words(branch)


def describe_node(node: Nodes, seat: int) -> str:
    """Describe the node as `seat` knows it, in text that includes everything on which the rest of the match depends."""
    view = node.view(0, seat)
    table = view.tables[0]
    card = node.records["card"].item()
    pools = "unseen", *(["pile"] if table["reshuffled"] else []), "discards"
    lines = [f"{pool} by value: {' '.join(map(str, table[pool].tolist()))}" for pool in pools]
    lines.append(f"top discards {list(view.discards[-2:])}, turns {view.turns}, starter {table['starter']}")
    if (action := waiting_action(node)) is not None:
        shown = "" if card == UNKNOWN else f", which shows {card}"
        lines.append(f"chosen: {describe_branch(seat, action)}{shown}")
    return render_text(view) + "".join(f"\n{line}" for line in lines) + "\n"


def load_game(
    rules: Rules = Rules(),  # noqa: B008 (frozen)
    reward: ZeroSumReward = "win",
    observation: Observation = "full",
) -> SkyjoGame:
    """Return the OpenSpiel game for a `Rules`, as `pyspiel.load_game("python_skyjo", ...)` does for parameters.

    Args:
        rules: The rules of the match.
        reward: `"win"` or `"margin"`, as for `SkyjoEnv`, but summed and returned at the end of the match.
        observation: `"full"`, `"no_counts"` or `"tokens"`. The observation tensor holds tokens as floats.

    Example:
        >>> from skyjo_env import Rules
        >>> from skyjo_env.openspiel import load_game
        >>> load_game(Rules(num_players=3)).new_initial_state().is_chance_node()
        True
    """
    return SkyjoGame(_parameters(checked_rules(rules), reward, observation))


pyspiel.register_game(GAME_TYPE, SkyjoGame)
