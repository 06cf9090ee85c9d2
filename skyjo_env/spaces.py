"""The layout of the observation, and the options that all environments share."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np
from gymnasium.spaces import Box, Dict

from skyjo_env import checks
from skyjo_env.engine.observation import FIELDS, observation_size
from skyjo_env.engine.state import ACTIONS, BEST_SCORE, WORST_SCORE
from skyjo_env.rules import Rules

Reward = Literal["margin", "score", "win"]  # in the order of the engine's constants
Illegal = Literal["raise", "forfeit"]

MASK_ADVICE = 'Choose among the actions that the action mask allows, or pass illegal="forfeit" for tools that ignore it'


def observation_slices(rules: Rules) -> dict[str, slice]:
    """Where each named part lies in the observation."""
    slices, start = {}, 0
    for field in FIELDS:
        stop = start + field.size * (rules.num_players if field.per_player else 1)
        slices[field.name], start = slice(start, stop), stop
    return slices


def observation_space(rules: Rules) -> Box:
    low, high = np.empty((2, observation_size(rules.num_players)), np.float32)
    slices = observation_slices(rules)
    for field in FIELDS:
        low[slices[field.name]], high[slices[field.name]] = field.low, field.high
    low[slices["totals"]] = BEST_SCORE * rules.max_rounds / rules.target_score
    high[slices["totals"]] = (rules.target_score + WORST_SCORE) / rules.target_score
    return Box(low, high, dtype=np.float32)


def masked_space(rules: Rules) -> Dict:
    return Dict(observation=observation_space(rules), action_mask=Box(0, 1, (ACTIONS,), np.int8))


def reset_options(options: object) -> Mapping[str, Any]:
    if not isinstance(options, Mapping | None):
        raise ValueError(f'options must be a dict, such as {{"deck": [5, 5, 5]}}, not {type(options).__name__}')
    return options or {}


def reward_kind(reward: Reward, rules: Rules) -> int:
    kind = checks.choice("reward", reward, get_args(Reward))
    if reward == "score" and rules.max_rounds != 1:
        raise ValueError('reward="score" needs max_rounds=1: over a whole match it pays for losing early')
    return kind


def forfeits(illegal: Illegal) -> bool:
    checks.choice("illegal option", illegal, get_args(Illegal))
    return illegal == "forfeit"
