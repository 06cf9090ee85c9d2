"""What a model's spaces say of the table that it plays at."""

import itertools
from typing import Any

from gymnasium.spaces import Dict, Discrete, Space

from skyjo_env.engine.observation import KINDS, Observation, observation_size
from skyjo_env.engine.state import ACTIONS, MAX_PLAYERS, MIN_PLAYERS


def table_of(space: Space[Any], actions: Space[Any]) -> tuple[int, Observation]:
    """The table size and the kind of observation. No two of these have vectors of one length."""
    shape = {key: part.shape for key, part in space.items()} if isinstance(space, Dict) else space.shape
    for players, kind in itertools.product(range(MIN_PLAYERS, MAX_PLAYERS + 1), KINDS):
        vector = (observation_size(players, kind),)
        if shape in (vector, {"observation": vector, "action_mask": (ACTIONS,)}) and actions == Discrete(ACTIONS):
            return players, kind
    raise ValueError(
        f"the model must take Skyjo's observation, alone or with its mask, and choose among {ACTIONS} actions, but it "
        f"takes {type(space).__name__} of shape {shape} and chooses in {actions}"
    )
