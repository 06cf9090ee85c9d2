"""The game `python_skyjo`: OpenSpiel's interface over the nodes of the game tree."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import pyspiel

from skyjo_env import checks
from skyjo_env.engine import tree
from skyjo_env.engine.rewards import POINTS_PER_REWARD
from skyjo_env.engine.state import ACTIONS, BEST_SCORE, MAX_PLAYERS, MIN_PLAYERS, OPENING_FLIPS, SLOTS
from skyjo_env.engine.tree import STARTS, TERMINAL
from skyjo_env.envs.game_tree import Node
from skyjo_env.envs.openspiel.observer import Observer, describe_branch, describe_node, drawn_card_index
from skyjo_env.rules import Rules, checked_rules
from skyjo_env.spaces import reward_kind
from skyjo_env.view import View

Reward = Literal["win", "margin"]  # those of the environments' that sum to zero
_LONGEST_HISTORY = 2**31 - 1  # OpenSpiel counts moves in an int


def _parameters(rules: Rules, reward: Reward) -> dict[str, Any]:
    fields = {"players" if name == "num_players" else name: value for name, value in vars(rules).items()}
    return fields | {"reward": reward}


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
            checks.choice("parameter", name, list(GAME_TYPE.parameter_specification))
        fields = dict(self.parameters)
        players = checks.integer("players", fields.pop("players"), MIN_PLAYERS, MAX_PLAYERS)
        checks.choice("reward", reward := fields.pop("reward"), get_args(Reward))
        self.rules = rules = Rules(players, **fields)
        self.reward = reward_kind(reward, rules)
        self.first = Node.first(rules, self.reward)

        turns = (rules.max_turns + 1) * players - 1  # the last turn within the limit finishes, and the others answer
        decisions = rules.max_rounds * (OPENING_FLIPS * players + 2 * turns)
        self._chance_nodes = rules.max_rounds * (SLOTS * players + turns + 2)  # with the first discard and the lot
        if decisions + self._chance_nodes > _LONGEST_HISTORY:
            raise ValueError("OpenSpiel cannot count the moves of so long a match: lower max_rounds or max_turns")
        widest_margin = (tree.above_all_totals(self.first.nodes) - BEST_SCORE * rules.max_rounds) / POINTS_PER_REWARD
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
        return SkyjoState(self, Node.root(self.rules, view.tables, self.reward, new_round=False))

    def make_py_observer(self, iig_obs_type: Any = None, params: dict[str, Any] | None = None) -> Observer:
        if isinstance(iig_obs_type, dict):  # C++ passes the parameters first when it has no type
            iig_obs_type, params = None, iig_obs_type
        if params:
            raise ValueError(f"Skyjo's observations take no parameters, not {params}")
        return Observer(self.first, iig_obs_type or pyspiel.IIGObservationType(perfect_recall=False))


class SkyjoState(pyspiel.State):
    """Holds no card that has not shown, so a clone has no future in common with it."""

    def __init__(self, game: SkyjoGame, root: Node) -> None:
        super().__init__(game)
        self.root = self.node = root

    def view(self, player: int) -> View:
        """What that player knows."""
        return self.node.view(player)

    def current_player(self) -> int:
        return self.node.player

    def is_terminal(self) -> bool:
        return self.node.player == TERMINAL

    def _legal_actions(self, _: int) -> list[int]:
        return self.node.branches

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return self.node.chance_outcomes()

    def _apply_action(self, action: int) -> None:
        self.node = self.node.child(action)

    def returns(self) -> list[float]:
        return self.node.returns()

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "SkyjoState":
        """A state that `player` cannot tell from this one: another's drawn card is drawn anew."""
        if self.node.drawer in (None, player):
            clone: SkyjoState = self.clone()
            return clone
        state, drawn = SkyjoState(self.get_game(), self.root), drawn_card_index(self)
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
        return describe_node(self.node, self.node.drawer or 0)


def load_game(rules: Rules = Rules(), reward: Reward = "win") -> SkyjoGame:  # noqa: B008 (frozen)
    """`pyspiel.load_game("python_skyjo", ...)` for these rules."""
    return SkyjoGame(_parameters(checked_rules(rules), reward))


pyspiel.register_game(GAME_TYPE, SkyjoGame)
