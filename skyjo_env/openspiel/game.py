"""The game `python_skyjo`: OpenSpiel's states and observers, over the nodes of the game tree."""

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

        turns = (rules.max_turns + 1) * players - 1  # the last turn within the limit finishes, and the others answer
        decisions = rules.max_rounds * (OPENING_FLIPS * players + 2 * turns)
        self._chance_nodes = rules.max_rounds * (rules.slots * players + turns + 2)  # with a first discard and a lot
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
        return self._chance_nodes

    def new_initial_state(self) -> "SkyjoState":
        return SkyjoState(self, self.first)

    def state_at(self, view: View) -> "SkyjoState":
        """The state in the mover's view, with an empty history."""
        if not isinstance(view, View) or view.rules != self.rules or view.player != view.to_move:
            rules = self.rules.describe()
            raise ValueError(f"expected the view of the player to move, under this game's rules ({rules})")
        return SkyjoState(self, Nodes.of(view))

    def make_py_observer(self, iig_obs_type: Any = None, params: dict[str, Any] | None = None) -> "Observer":
        if isinstance(iig_obs_type, dict):  # C++ passes the parameters first when it has no type
            iig_obs_type, params = None, iig_obs_type
        if params:
            raise ValueError(f"Skyjo's observations take no parameters, not {params}")
        return Observer(self.first, iig_obs_type or pyspiel.IIGObservationType(perfect_recall=False), self.observation)


class Descent(NamedTuple):
    """A way down the tree. Nothing in it is ever changed, so a state's clones share it."""

    root: Nodes  # one row
    node: Nodes  # likewise
    player: int  # the node's
    moves: bytes  # packed, since the root
    reward: ZeroSumReward

    def __deepcopy__(self, _: object) -> Self:
        return self

    def step(self, branch: int) -> "Descent":
        if self.player == TERMINAL:
            raise self.node.refusal(0, branch)
        child = self.node.step([branch])
        player = child.records["player"].item()
        move = child.records["move"].item()
        moves = self.moves if move == NO_MOVE else self.moves + MOVE.type(move).tobytes()
        return Descent(self.root, child, player, moves, self.reward)

    def rewards_for(self, wins: Array, totals: Array) -> Array:
        """What each seat is paid for a match that goes from the root to these shares of the win, and these totals."""
        if self.reward == "win":
            return wins - 1 / len(wins)
        scores = (totals - self.root.totals[0]).tolist()
        margins = [(sum(scores) - score) / (len(scores) - 1) - score for score in scores]
        return np.array([margin / POINTS_PER_REWARD for margin in margins])


class SkyjoState(pyspiel.State):
    """Holds no card that has not shown, so a clone has no future in common with it."""

    def __init__(self, game: SkyjoGame, root: Nodes) -> None:
        super().__init__(game)
        self.descent = Descent(root, root, root.records["player"].item(), b"", game.reward)

    @property
    def node(self) -> Nodes:
        return self.descent.node

    def view(self, player: int) -> View:
        """What that player knows. A move that waits for chance is not yet made in it."""
        return View(self.node.rules, player, self.node.view(0, player).tables.tobytes(), self.descent.moves)

    @property
    def began_the_match(self) -> bool:
        """Whether its root is the game's initial state."""
        return bool(self.descent.root.records.tobytes() == self.get_game().first.records.tobytes())

    def current_player(self) -> int:
        return self.descent.player

    def is_terminal(self) -> bool:
        return self.descent.player == TERMINAL

    def _legal_actions(self, _: int) -> list[int]:
        return list(self.node.mask.nonzero()[1].tolist())

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if self.descent.player != CHANCE:
            raise ValueError("only a chance node has outcomes")
        return [(outcome, odds) for outcome, odds in enumerate(self.node.odds[0].tolist()) if odds]

    def _apply_action(self, action: int) -> None:
        self.descent = self.descent.step(action)

    def returns(self) -> list[float]:
        """All the rewards since the root, at the match's end; 0 before."""
        if self.descent.player != TERMINAL:
            return [0.0] * self.node.rules.num_players
        return list(self.descent.rewards_for(self.node.wins[0], self.node.totals[0]).tolist())

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "SkyjoState":
        """A state that `player` cannot tell from this one: another's drawn card is drawn anew."""
        if drawer(self.node) in (None, player):
            clone: SkyjoState = self.clone()
            return clone
        state = SkyjoState(self.get_game(), self.descent.root)
        drawn = drawn_card_index(self)
        if drawn < 0:
            raise ValueError("this state began with the card in hand, so it has no draw to make anew")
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
    """OpenSpiel's observer of one kind. Only the default kind has a tensor: the environments' observation."""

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
        if self.tensor is None:
            raise ValueError("Skyjo has this kind of observation only as a string: use the observation tensor")
        self.tensor[:] = state.view(player).observation(self._observation)

    def string_from(self, state: SkyjoState, player: int) -> str:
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
        """A seat that knows just what this kind of observation may tell."""
        if (seat := drawer(node)) is None or self._private == pyspiel.PrivateInfoType.SINGLE_PLAYER:
            return player
        if self._private == pyspiel.PrivateInfoType.ALL_PLAYERS:
            return seat
        return 1 if seat == 0 else 0


def drawer(node: Nodes) -> int | None:
    """The player who holds a card that the others have not seen."""
    table = node.records[0]["table"]
    return int(table["to_move"]) if table["phase"] == HOLDING_DRAWN else None


def waiting_action(node: Nodes) -> int | None:
    """A player's choice that still waits for chance."""
    action = int(node.records["action"].item())
    return None if action == NO_ACTION else action


def drawn_card_index(state: SkyjoState) -> int:
    """Where in the history the card in the drawer's hand came. Below 0 if that was before the root."""
    return int(state.move_number()) - (1 if waiting_action(state.node) is None else 2)


def describe_branch(player: int, branch: int) -> str:
    if player == CHANCE:
        return f"card {LOWEST + branch}" if branch < STARTS else f"player {branch - STARTS} starts"
    return action_words(branch)


def describe_node(node: Nodes, seat: int) -> str:
    """All that decides the future, as far as that seat knows it."""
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
    """`pyspiel.load_game("python_skyjo", ...)` for these rules."""
    return SkyjoGame(_parameters(checked_rules(rules), reward, observation))


pyspiel.register_game(GAME_TYPE, SkyjoGame)
