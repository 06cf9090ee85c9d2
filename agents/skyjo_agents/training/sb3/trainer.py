"""sb3-contrib's MaskablePPO, as it comes, against a league or fixed opponents. An iteration is one update."""

import dataclasses
import math
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import FlattenExtractor

from skyjo_agents.checkpoint import MAX_WEIGHT, Checkpoint
from skyjo_agents.models import blamed_on, call_extractor, make_contiguous, module_arrays
from skyjo_agents.policy.architecture import USER_SB3
from skyjo_agents.sb3 import SkyjoVecEnv, SymmetricPolicy, to_checkpoint
from skyjo_agents.sb3.keywords import ExtractorArchitecture, policy_keywords
from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.resources import Resources
from skyjo_agents.training.sb3.league import League
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State, learner_state, restore_learner, restore_optimizer
from skyjo_agents.training.trainer import Iteration, round_figures
from skyjo_env import AgentError, Batch

# Our name for each figure, and MaskablePPO's.
FIGURES = {
    "loss": "loss",
    "policy_loss": "policy_gradient_loss",
    "value_loss": "value_loss",
    "approx_kl": "approx_kl",
    "clip_fraction": "clip_fraction",
    "learning_rate": "learning_rate",
}


class SB3Trainer:
    def __init__(self, settings: Settings, group: ProcessGroup, resources: Resources) -> None:
        self.settings, self.sb3, self.rules = settings, settings.sb3, settings.rules
        sb3, self.moves = self.sb3, self.sb3.games * self.sb3.horizon
        opponents = resources.pool(sb3.opponent, sb3.opponent_weights, group.seed)
        options: dict[str, Any] = {"reward": sb3.reward, "observation": settings.observation, "rules": self.rules}
        self.league = None if opponents else League(self.rules.num_players, settings.observation)
        options["opponents"] = self.league.pool() if self.league else opponents
        self.env = SkyjoVecEnv(sb3.games, seed=group.seed, purpose="train", record=True, **options)
        symmetric = settings.sb3_network == "symmetric"
        self.keywords: dict[str, Any] = {} if symmetric else {"net_arch": [sb3.width] * 2, "activation_fn": "ReLU"}
        self.keywords |= ({"optimizer_class": "Soap"} if sb3.optimizer == "soap" else {}) | sb3.policy_kwargs
        self.extractor = resources.model or FlattenExtractor
        keywords = policy_keywords(self.keywords, resources.model, settings.model_args)
        policy, shape = (SymmetricPolicy, {"width": sb3.width}) if symmetric else ("MlpPolicy", {})
        with blamed_on(self.extractor.__name__, self.extractor.__init__):
            self.model = self._algorithm(policy, keywords | shape, group.device)
        self.model.set_logger(Logger(folder=None, output_formats=[]))
        self.module: torch.nn.Module = self.model.policy
        self.optimizer = self.model.policy.optimizer
        self.optimizer.register_step_pre_hook(lambda *_: group.average_gradients(self.module.parameters()))
        make_contiguous(self.module)
        if settings.model:
            self._try_extractor()
        self.checkpoint()  # refuses, before any training, what a checkpoint cannot hold
        if self.league:
            self.league.follow(self.module)
        self.model.learn(0)  # deals the first matches

    @torch.no_grad()
    def _try_extractor(self) -> None:
        """Or the first past self to move would be blamed for its faults."""
        seen = Batch(self.rules, 2, seed=0, observation=self.settings.observation).reset().observation
        self.model.policy.set_training_mode(False)
        call_extractor(self.model.policy.features_extractor, torch.from_numpy(seen).to(self.model.device))

    def _algorithm(self, policy: Any, keywords: dict[str, Any], device: torch.device) -> MaskablePPO:
        sb3 = self.sb3
        return MaskablePPO(
            policy,
            self.env,
            n_steps=sb3.horizon,
            batch_size=self.moves // sb3.minibatches,
            n_epochs=sb3.epochs,
            gamma=sb3.gamma,
            gae_lambda=sb3.gae_lambda,
            clip_range=sb3.clip,
            stats_window_size=self.moves,
            policy_kwargs=keywords,
            device=device,
        )

    def iterate(self, spent: float) -> Iteration:
        self.model.lr_schedule = lambda _: self.sb3.learning_rate * (1 - spent)
        self.model.ent_coef = self.sb3.entropy_bonus * (1 - spent)
        if self.league:
            self.league.next_rollout(self.module)
        try:
            self.model.learn(self.moves, reset_num_timesteps=False)
        except Exception as error:  # torch refuses logits that are NaN before any loss could show it
            if not all(weight.abs().max() <= MAX_WEIGHT for weight in self.module.parameters()):
                return Iteration(self.moves, {"loss": math.nan})
            if not self.settings.model or isinstance(error, AgentError):
                raise
            with blamed_on(self.extractor.__name__, self.extractor.forward):
                raise
        return Iteration(self.moves, self._learning_figures() | self._playing_figures())

    def _learning_figures(self) -> dict[str, float]:
        logged = self.model.logger.name_to_value
        figures = {ours: logged[f"train/{theirs}"] for ours, theirs in FIGURES.items()}
        figures["entropy"] = -logged["train/entropy_loss"]
        if not math.isnan(logged["train/explained_variance"]):
            figures["explained_variance"] = logged["train/explained_variance"]
        return figures

    def _playing_figures(self) -> dict[str, float]:
        """From the last round that each game has scored, and the matches that ended in this iteration."""
        rounds = self.env.games.runner.matches.games["scored"]
        figures = round_figures(rounds[rounds["turns"] > 0])
        if wins := self.model.ep_success_buffer:
            figures["win_rate"] = float(np.mean(wins))
            wins.clear()
        return figures

    def checkpoint(self) -> Checkpoint:
        settings = self.settings
        if not settings.model:
            return to_checkpoint(self.model, self.rules)
        architecture = ExtractorArchitecture(
            model=settings.model,
            model_args=settings.model_args,
            observation=settings.observation,
            policy_kwargs=self.keywords,
        )
        return Checkpoint(USER_SB3, self.rules, dataclasses.asdict(architecture), module_arrays(self.module))

    def state(self) -> State:
        games = {"games": learner_state(self.env.games), "league": self.league and self.league.state()}
        return {"policy": self.module.state_dict(), "optimizer": self.optimizer.state_dict(), **games}

    def restore(self, state: State) -> None:
        self.module.load_state_dict(state["policy"])
        restore_optimizer(self.optimizer, state["optimizer"])
        if self.league:
            self.league.restore(state["league"])
        restore_learner(self.env.games, state["games"])
        self.model._last_obs = self.env.games.look().observation
