"""The layout of the observation, and the options that all environments share."""

from typing import Literal, get_args

import numpy as np
from gymnasium.spaces import Box, Dict

from skyjo_env import checks
from skyjo_env.engine.observation import (
    NEXT_DRAWS,
    Observation,
    observation_fields,
    observation_size,
    observe_privileged,
)
from skyjo_env.engine.state import ACTIONS, SLOTS, WORST_SCORE, Array
from skyjo_env.rules import Rules, best_score, checked_rules

Reward = Literal["margin", "score", "win"]  # in the order of the engine's constants
Illegal = Literal["raise", "forfeit"]

MASK_ADVICE = 'Choose among the actions that the action mask allows, or pass illegal="forfeit" for tools that ignore it'


def observation_slices(rules: Rules, kind: Observation = "full") -> dict[str, slice]:
    """Where each named part lies in that kind of observation."""
    slices, start = {}, 0
    for field in observation_fields(checks.observation(kind)):
        stop = start + field.size * (checked_rules(rules).num_players if field.per_player else 1)
        slices[field.name], start = slice(start, stop), stop
    return slices


def observation_space(rules: Rules, kind: Observation = "full") -> Box:
    slices = observation_slices(rules, kind)
    low, high = np.empty((2, max(part.stop for part in slices.values())), np.float32)
    for field in observation_fields(checks.observation(kind)):
        low[slices[field.name]], high[slices[field.name]] = field.low, field.high
    low[slices["totals"]] = best_score(rules) * rules.max_rounds / rules.target_score
    high[slices["totals"]] = (rules.target_score + WORST_SCORE) / rules.target_score
    return Box(low, high, dtype=np.float32)


def masked_space(rules: Rules, kind: Observation = "full") -> Dict:
    return Dict(observation=observation_space(rules, kind), action_mask=Box(0, 1, (ACTIONS,), np.int8))


def privileged_slices(rules: Rules) -> dict[str, slice]:
    """Where each named part lies in a privileged state: those of the full observation, and then the hidden ones."""
    slices, cards = observation_slices(rules), observation_size(rules.num_players)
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
    return bool(checks.choice("illegal option", illegal, get_args(Illegal)) == "forfeit")
