"""The `VecNormalize` that stood between the games and a model's policy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sb3_contrib import MaskablePPO

from skyjo_env.engine.state import Array

_NO_CLIP = float(np.finfo(np.float32).max)  # a checkpoint's JSON cannot hold infinity
_LOAD = "MaskablePPO.load(path, env=VecNormalize.load(its_path, env))"


@dataclass(frozen=True)
class Normaliser:
    clip: float
    moments: dict[str, tuple[Array, Array]]
    """The mean and scale of each part that is normalised: "observation", "action_mask" or both."""

    @classmethod
    def of(cls, model: MaskablePPO) -> Self | None:
        """A copy of the model's, if it normalises observations. Refuses a model that has lost its own."""
        _check_is_the_trained_one(model)
        env = model.get_vec_normalize_env()
        if env is None or not env.norm_obs:
            return None
        moments = {
            part: (running.mean.astype(np.float32), (1 / np.sqrt(running.var + env.epsilon)).astype(np.float32))
            for part, running in _by_part(env.obs_rms).items()
        }
        return cls(min(float(env.clip_obs), _NO_CLIP), moments)

    def mean_and_scale(self, part: str, size: int) -> tuple[Array, Array]:
        return self.moments.get(part, (np.zeros(size, np.float32), np.ones(size, np.float32)))

    def apply(self, part: str, values: Array) -> Array:
        if part not in self.moments:
            return values
        mean, scale = self.moments[part]
        normalised: Array = ((values - mean) * scale).clip(-self.clip, self.clip)
        return normalised


def _by_part(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"observation": value}


def _check_is_the_trained_one(model: MaskablePPO) -> None:
    """SB3 saves no normaliser with a model, but keeps `_last_original_obs` in one that trained under any."""
    env, had_one = model.get_vec_normalize_env(), model._last_original_obs is not None
    if env is None:
        if had_one and not _last_saw_plain_observations(model):
            raise ValueError(f"the model was trained under a VecNormalize, and plays badly without it: use {_LOAD}")
    elif env.norm_obs and model.num_timesteps and model._last_obs is None:  # it has not trained on this environment
        if not had_one:
            raise ValueError("the model was trained without the VecNormalize that it has now: load it without one")
        if any(running.count < env.num_envs + 1 for running in _by_part(env.obs_rms).values()):
            raise ValueError(
                f"the model's VecNormalize is a new one, not the one that it was trained under: use {_LOAD}"
            )


def _last_saw_plain_observations(model: MaskablePPO) -> bool:
    """Then only its rewards were normalised: centring takes the observation's many zeros out of its space."""
    if model._last_obs is None:
        return False
    spaces = _by_part(getattr(model.observation_space, "spaces", model.observation_space))
    seen = _by_part(model._last_obs)
    return all(((space.low <= seen[part]) & (seen[part] <= space.high)).all() for part, space in spaces.items())
