"""The layout of the observation, and the options that all environments share."""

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
Illegal = Literal["raise", "forfeit"]  # for an agent's moves; an environment's caller also has "random"


def observation_slices(rules: Rules, kind: Observation = "full") -> dict[str, slice]:
    """Where each named part lies in that kind of observation."""
    slices = {}
    start = 0
    for field in FIELDS_OF[checks.observation(kind)]:
        stop = start + field.size * (checked_rules(rules).num_players if field.per_player else 1)
        slices[field.name] = slice(start, stop)
        start = stop
    return slices


def observation_space(rules: Rules, kind: Observation = "full") -> Box:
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
    return Dict(observation=observation_space(rules, kind), action_mask=Box(0, 1, (ACTIONS,), np.int8))


def privileged_slices(rules: Rules) -> dict[str, slice]:
    """Where each named part lies in a privileged state: those of the full observation, and then the hidden ones."""
    slices = observation_slices(rules)
    cards = observation_size(rules.num_players)
    draws = cards + SLOTS * rules.num_players
    return slices | {"face_down_cards": slice(cards, draws), "next_draws": slice(draws, draws + NEXT_DRAWS)}


def privileged_states(rules: Rules, games: Array, observers: Array) -> Array:
    """A row for each engine record, from that seat."""
    states = np.empty((len(games), privileged_slices(rules)["next_draws"].stop), np.float32)
    observe_privileged(games, observers.astype(np.int64), states)
    return states


def reward_kind(reward: Reward, rules: Rules) -> int:
    reward = checks.choice("reward", reward, get_args(Reward))
    if reward == "score" and rules.max_rounds != 1:
        raise ValueError('reward="score" needs max_rounds=1: over a whole match it pays for losing early')
    return get_args(Reward).index(reward)


def forfeits(illegal: Illegal) -> bool:
    """Check what is to become of an agent's illegal move, and say whether it loses the match."""
    if checks.as_listed(illegal, ["random"]) == "random":
        raise ValueError(
            'illegal="random" is for the environments that agents train in. A result counts only the agent\'s own '
            'moves, so use "raise" or "forfeit", and let the agent play its best legal action'
        )
    return bool(checks.choice("illegal option", illegal, get_args(Illegal)) == "forfeit")
