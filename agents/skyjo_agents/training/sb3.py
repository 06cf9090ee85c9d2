"""sb3-contrib's MaskablePPO as a trainer, against snapshots of itself and bots, or against fixed opponents."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.logger import Logger

from skyjo_agents.checkpoint import Checkpoint, check_weights
from skyjo_agents.models import check_repeats, gather_statistics, module_arrays
from skyjo_agents.policy.architecture import USER_SB3
from skyjo_agents.policy.torch_agent import TorchAgent
from skyjo_agents.sb3 import SkyjoVecEnv, SymmetricPolicy, TablePolicy, to_checkpoint
from skyjo_agents.sb3.policies import AsModel, ExtractorArchitecture, ExtractorPolicy, policy_keywords
from skyjo_agents.support.validation import Keywords
from skyjo_agents.training.league import League
from skyjo_agents.training.ppo import LARGEST_ROLLOUT, Share
from skyjo_agents.training.run import Run, round_figures
from skyjo_env import Pool

BOTS = {"greedy": 0.1, "guide": 0.1}  # and their shares of the seats; past selves have the rest
PAST_SELVES = 4
UPDATES_A_SELF = 5
FIGURES = {"policy_loss": "policy_gradient_loss"} | {  # our name for each, and MaskablePPO's
    name: name for name in ("loss", "value_loss", "approx_kl", "clip_fraction", "learning_rate", "explained_variance")
}


@dataclass(frozen=True, kw_only=True)
class SB3Settings:
    """The settings of `--algo sb3`. Each is a flag of `skyjo train`, such as `--sb3.learning-rate`."""

    opponent: str | tuple[str, ...] | None = None
    """An agent for the other seats, or several, drawn for each match. Default: the policy's snapshots and two bots."""
    opponent_weights: tuple[NonNegativeFloat, ...] = ()
    """How often each of those opponents is drawn. Default: equally often."""
    network: Literal["symmetric", "table", "mlp"] | None = None
    """symmetric, the default: all slots share their weights. table: `TablePolicy`, which reads tokens, learns more from
    each move and needs torch to play. mlp, the default with policy_kwargs or --model: SB3's MlpPolicy."""
    policy_kwargs: Keywords = field(default_factory=dict)
    """Keywords of the MlpPolicy, such as net_arch. Name activation_fn and optimizer_class as torch does."""
    width: Annotated[int, Field(ge=8, le=2048)] = 96
    """Units in each hidden layer; a slot's layers have a quarter as many."""
    reward: Literal["margin", "win"] | None = None
    """margin: each round's lead in points. win: winning the match. Default: margin, but win for one-round matches."""
    games: Annotated[int, Field(ge=2)] = 512
    """Matches that each process plays side by side, elsewhere called n_envs."""
    horizon: Annotated[int, Field(ge=2)] = 32
    """The learner's moves in each match between updates: MaskablePPO's n_steps."""
    epochs: Annotated[int, Field(ge=1, le=100)] = 2
    """Passes over each rollout: MaskablePPO's n_epochs."""
    minibatches: Annotated[int, Field(ge=1)] = 16
    """Gradient steps in a pass. It must divide games times horizon."""
    optimizer: Literal["soap", "adam"] = "soap"
    """soap learns more from each sample than adam, and takes a little longer for it."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 6e-3
    """The learning rate at the start. It falls linearly to zero over the budget."""
    gamma: Share = 0.99
    """The discount for each of the learner's moves."""
    gae_lambda: Share = 0.8
    """The λ of generalised advantage estimation."""
    clip: Annotated[float, Field(gt=0, le=1)] = 0.2
    """How far the ratio of a move's new probability to its old one may stray from 1: MaskablePPO's clip_range."""
    entropy_bonus: Share = 0.03
    """The weight of the policy's entropy at the start; it falls to zero over the budget."""

    def __post_init__(self) -> None:
        moves = self.games * self.horizon
        if moves % self.minibatches or not 2 * self.minibatches <= moves <= LARGEST_ROLLOUT:
            raise ValueError(
                f"{self.minibatches} minibatches must divide {moves:,} moves (games times horizon, at most "
                f"{LARGEST_ROLLOUT:,}) evenly, into two or more each"
            )


class SB3:
    """The trainer that runs sb3-contrib's MaskablePPO. A step is one action by the learner."""

    Settings = SB3Settings
    looks_ahead = False

    def __init__(self, run: Run, **algo_args: Any) -> None:
        settings = self.Settings(**algo_args)
        self.run = run
        self.settings = settings
        self.moves = settings.games * settings.horizon
        self.updates = 0
        described = bool(run.model or settings.policy_kwargs)
        if settings.network not in (None, "mlp") and described:
            raise ValueError(f"a model and policy_kwargs are for network = mlp, not {settings.network}")
        self.keywords: dict[str, Any] = {"optimizer_class": "Soap"} if settings.optimizer == "soap" else {}
        if settings.network == "mlp" or described:
            self.keywords |= {"net_arch": [settings.width] * 2, "activation_fn": "ReLU"} | settings.policy_kwargs
            self.policy_class: Any = ExtractorPolicy if run.model else MaskableActorCriticPolicy
            self.policy_kwargs = policy_keywords(self.keywords, run.model, run.model_args)
        elif settings.network == "table":
            run.choose_network("table", settings.width)  # chooses tokens, and refuses any other observation
            self.policy_class = TablePolicy
            shape = {"width": settings.width, "clear_rows": run.rules.clear_rows}
            self.policy_kwargs = policy_keywords({"optimizer_class": "Adam"} | self.keywords, None, {}) | shape
        else:
            self.policy_class = SymmetricPolicy
            self.policy_kwargs = policy_keywords(self.keywords, None, {}) | {"width": settings.width}

        opponents = run.opponents(settings.opponent, settings.opponent_weights)
        self.league = None if opponents else League(self._past_self, run, PAST_SELVES, samples=False)
        reward = settings.reward or ("win" if run.rules.max_rounds == 1 else "margin")
        options: dict[str, Any] = {"reward": reward, "observation": run.observation, "rules": run.rules}
        options["opponents"] = opponents or Pool([*BOTS, self.league], [*BOTS.values(), 1 - sum(BOTS.values())])
        self.env = SkyjoVecEnv(settings.games, seed=run.seed, purpose="train", record=True, **options)
        self.algorithm = self._build_algorithm()
        policy: Any = self.algorithm.policy
        self.module = policy.eval()
        self.module.set_training_mode = lambda _: None  # in training mode, dropout would move the ratio off 1
        self.module.optimizer.register_step_pre_hook(lambda *_: run.average_gradients(self.module.parameters()))
        if self.league:
            self.league.add(AsModel(self.module))
        self.algorithm.learn(0)  # deals the first matches
        check_repeats(AsModel(self.module), self._observations())

    def _build_algorithm(self) -> MaskablePPO:
        settings = self.settings
        try:
            algorithm = MaskablePPO(
                self.policy_class,
                self.env,
                n_steps=settings.horizon,
                batch_size=self.moves // settings.minibatches,
                n_epochs=settings.epochs,
                gamma=settings.gamma,
                gae_lambda=settings.gae_lambda,
                clip_range=settings.clip,
                stats_window_size=self.moves,
                policy_kwargs=self.policy_kwargs,
                device=self.run.device,
            )
        except (TypeError, AssertionError) as error:
            raise ValueError(f"Stable-Baselines3 refuses the policy_kwargs {settings.policy_kwargs}: {error}") from None
        algorithm.set_logger(Logger(folder=None, output_formats=[]))
        return algorithm

    def _past_self(self) -> AsModel:
        spaces = self.env.observation_space, self.env.action_space
        return AsModel(self.policy_class(*spaces, lr_schedule=lambda _: 1.0, **self.policy_kwargs))

    def _observations(self) -> torch.Tensor:
        return torch.as_tensor(self.algorithm._last_obs, device=self.run.device)

    def iterate(self, spent: float) -> dict[str, float]:
        """Play one rollout, and learn from it."""
        self.algorithm.lr_schedule = lambda _: self.settings.learning_rate * (1 - spent)
        self.algorithm.ent_coef = self.settings.entropy_bonus * (1 - spent)
        if self.league:
            self.league.pick()
        try:
            self.algorithm.learn(self.moves, reset_num_timesteps=False)
        except (ValueError, RuntimeError):  # torch refuses logits that are NaN before any loss could show it
            check_weights("the policy", {name: each.numpy(force=True) for name, each in self.module.named_parameters()})
            raise
        gather_statistics(AsModel(self.module), self._observations())
        self.updates += 1
        if self.league and self.updates % UPDATES_A_SELF == 0:
            self.league.add(AsModel(self.module))

        logged = self.algorithm.logger.name_to_value
        rounds = self.env.games.runner.matches.games["scored"]
        figures = {ours: logged[f"train/{theirs}"] for ours, theirs in FIGURES.items()}
        if wins := self.algorithm.ep_success_buffer:
            figures["win_rate"] = float(np.mean(wins))
            wins.clear()
        figures |= {"steps": self.moves, "actions": self.moves, "entropy": -logged["train/entropy_loss"]}
        return figures | round_figures(rounds[rounds["turns"] > 0])

    def agent(self) -> TorchAgent:
        """Return an agent that plays the likeliest legal action."""
        return TorchAgent(AsModel(self.module), self.run.rules, self.run.observation)

    def checkpoint(self) -> Checkpoint:
        """Return a checkpoint of the policy, which plays without this class."""
        run = self.run
        if not run.model:
            return to_checkpoint(self.algorithm, run.rules)
        architecture = ExtractorArchitecture(
            model=run.model_name, model_args=run.model_args, observation=run.observation, policy_kwargs=self.keywords
        )
        return Checkpoint(USER_SB3, run.rules, dataclasses.asdict(architecture), module_arrays(self.module))

    def state_dict(self) -> dict[str, Any]:
        """Return all that exact resume needs beside the policy's weights."""
        parts = {"optimizer": self.module.optimizer, "games": self.env.games, "league": self.league}
        return {name: part.state_dict() for name, part in parts.items() if part} | {"updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the trainer from what `state_dict` returned."""
        self.module.optimizer.load_state_dict(state["optimizer"])
        self.env.games.load_state_dict(state["games"])
        if self.league:
            self.league.load_state_dict(state["league"])
        self.algorithm._last_obs = self.env.games.look().observation
        self.updates = state["updates"]
