"""The layout and the Gymnasium spaces of the observations, and the checks on the `reward` and `illegal` options."""

from typing import Literal, get_args

import numpy as np
from gymnasium.spaces import Box, Dict

from skyjo_env import checks
from skyjo_env.engine.observation import (
    FIELDS_OF,
    NEXT_DRAWS,
    TOKENS,
    Observation,
    empty_observations,
    observation_size,
    observe_privileged,
)
from skyjo_env.engine.state import ACTIONS, SLOTS, WORST_SCORE, Array
from skyjo_env.rules import Rules, best_score, checked_rules

Reward = Literal["margin", "score", "win"]  # in the order of the engine's constants
Illegal = Literal["raise", "forfeit"]  # for agents' moves; `IllegalMode`, for the environments, adds "random"


def observation_slices(rules: Rules, kind: Observation = "full") -> dict[str, slice]:
    """Return where each named part lies in an observation vector.

    Args:
        rules: The rules, of which only the number of players matters.
        kind: `"full"`, `"no_counts"` or `"tokens"`.

    Returns:
        A slice for each part's name, in the order of the vector.

    Example:
        >>> from skyjo_env import Rules, observation_slices
        >>> observation_slices(Rules(num_players=2))["face_down"]
        slice(24, 48, None)
    """
    slices = {}
    start = 0
    for field in FIELDS_OF[checks.observation(kind)]:
        stop = start + field.size * (checked_rules(rules).num_players if field.per_player else 1)
        slices[field.name] = slice(start, stop)
        start = stop
    return slices


def observation_space(rules: Rules, kind: Observation = "full") -> Box:
    """Return the `Box` space of one observation vector in the encoding `kind`: "full", "no_counts" or "tokens"."""
    slices = observation_slices(rules, kind)
    number = checks.observation(kind)
    low, high = empty_observations(rules.num_players, number, 2)
    for field in FIELDS_OF[number]:
        low[slices[field.name]], high[slices[field.name]] = field.low, field.high
    if number != TOKENS:
        low[slices["totals"]] = best_score(rules) * rules.max_rounds / rules.target_score
        high[slices["totals"]] = (rules.target_score + WORST_SCORE) / rules.target_score
    return Box(low, high, dtype=low.dtype.type)


def masked_space(rules: Rules, kind: Observation = "full") -> Dict:
    """Return the `Dict` space of an `observation` together with its `action_mask`."""
    return Dict(observation=observation_space(rules, kind), action_mask=Box(0, 1, (ACTIONS,), np.int8))


def privileged_slices(rules: Rules) -> dict[str, slice]:
    """Return where each named part lies in the vector that an environment's `privileged_state` returns.

    Args:
        rules: The rules, of which only the number of players matters.

    Returns:
        A slice for each part of the full observation, then for `face_down_cards` (12 for each player, the observer
        first) and for the 8 `next_draws`. Each of these cards is its value / 6, or 0 where there is none.
    """
    slices = observation_slices(rules)
    cards = observation_size(rules.num_players)
    draws = cards + SLOTS * rules.num_players
    return slices | {"face_down_cards": slice(cards, draws), "next_draws": slice(draws, draws + NEXT_DRAWS)}


def privileged_states(rules: Rules, games: Array, observers: Array) -> Array:
    """Return a critic's input for each game: the full observation of the seat in `observers`, and the hidden cards."""
    states = np.empty((len(games), privileged_slices(rules)["next_draws"].stop), np.float32)
    observe_privileged(games, observers.astype(np.int64), states)
    return states


def reward_kind(reward: Reward, rules: Rules) -> int:
    """Check the `reward` option, "margin", "score" or "win", against the rules, and return its index in that list."""
    reward = checks.choice("reward", reward, get_args(Reward))
    if reward == "score" and rules.max_rounds != 1:
        raise ValueError(
            'reward="score" needs max_rounds=1: over several rounds it would reward losing the match early'
        )
    return get_args(Reward).index(reward)


def forfeits(illegal: Illegal) -> bool:
    """Check the `illegal` option for agents' moves, and return whether an illegal move forfeits the match."""
    if checks.as_listed(illegal, ["random"]) == "random":
        raise ValueError(
            'illegal="random" is for the environments that agents train in. A result counts only the agent\'s own '
            'moves, so use "raise" or "forfeit", and let the agent play its best legal action'
        )
    return bool(checks.choice("illegal option", illegal, get_args(Illegal)) == "forfeit")
