"""sb3-contrib's MaskablePPO, as it comes, against a fixed opponent: one rollout and one update an iteration."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from skyjo_agents.checkpoint import MAX_WEIGHT, Checkpoint
from skyjo_agents.loading import load
from skyjo_agents.sb3 import SkyjoVecEnv, to_checkpoint
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State, check_indices, restore_array, restore_optimizer
from skyjo_agents.training.team import Team
from skyjo_agents.training.trainer import Iteration, round_figures
from skyjo_env.integrity import check_games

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
    def __init__(self, settings: Settings, team: Team) -> None:
        self.sb3 = sb3 = settings.sb3
        self.rules, self.seed, self.updates = settings.rules, team.seed, 0
        self.moves = sb3.games * sb3.horizon
        options = {"opponents": load(sb3.opponent), "reward": sb3.reward, "purpose": "train", **vars(self.rules)}
        self.env = SkyjoVecEnv(sb3.games, seed=team.seed, **options)
        self.model = MaskablePPO(
            "MlpPolicy",
            self.env,
            n_steps=sb3.horizon,
            batch_size=self.moves // sb3.minibatches,
            n_epochs=sb3.epochs,
            gamma=sb3.gamma,
            gae_lambda=sb3.gae_lambda,
            clip_range=sb3.clip,
            stats_window_size=self.moves,
            policy_kwargs={"net_arch": [sb3.width] * 2, "activation_fn": torch.nn.ReLU},
            device=team.device,
        )
        self.model.set_logger(Logger(folder=None, output_formats=[]))
        self.policy = self.model.policy
        self.policy.optimizer.register_step_pre_hook(lambda *_: team.average_gradients(self.policy.parameters()))
        self.model.learn(0)  # deals the first matches

    def iterate(self, spent: float) -> Iteration:
        self.model.lr_schedule = lambda _: self.sb3.learning_rate * (1 - spent)
        self.model.ent_coef = self.sb3.entropy_bonus * (1 - spent)
        self.updates += 1
        try:
            with _seeded_globals(self.seed, self.updates):
                self.model.learn(self.moves, reset_num_timesteps=False)
        except ValueError:  # torch refuses logits that are NaN before any loss could show it
            if all(weight.abs().max() <= MAX_WEIGHT for weight in self.policy.parameters()):
                raise
            return Iteration(self.moves, {"loss": math.nan})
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
        figures = round_figures(rounds[rounds["turns"] > 0], self.rules.num_players)
        if wins := self.model.ep_success_buffer:
            figures["win_rate"] = float(np.mean(wins))
            wins.clear()
        return figures

    def checkpoint(self) -> Checkpoint:
        return to_checkpoint(self.model, self.rules)

    def state(self) -> State:
        games = self.env.games.state()
        return {
            "policy": self.policy.state_dict(),
            "optimizer": self.policy.optimizer.state_dict(),
            "updates": self.updates,
            "games": games,
            "layout": str(games["games"].dtype),
        }

    def restore(self, state: State) -> None:
        self.policy.load_state_dict(state["policy"])
        restore_optimizer(self.policy.optimizer, state["optimizer"])
        self.updates, games = state["updates"], self.env.games
        if state["layout"] == str(games.state()["games"].dtype):
            for name, array in games.state().items():
                restore_array(array, state["games"][name])
            restored = games.state()
            check_games(restored["games"], [games.rules])
            check_indices(restored["learner_seats"], 0, games.rules.num_players - 1)
            check_indices(np.append(restored["seats"], restored["waiting"]), 0, len(games.runner.agents) - 1)
            check_indices(restored["moves"], 0, 2**20)
            while games.runner.log.moves.shape[1] <= restored["moves"].max():
                games.runner.log.make_room()
        else:  # a release has changed the engine's records since: each game starts its next match
            restore_array(games.matches, state["games"]["matches"])
            games.reset()
        self.model._last_obs = games.look().observation


@contextmanager
def _seeded_globals(seed: int, update: int) -> Iterator[None]:
    """MaskablePPO draws from the global generators. Seeding them for each update lets a resumed run repeat exactly."""
    generator, callers = np.random.default_rng([seed, update]), np.random.get_state()
    np.random.seed(generator.integers(2**32))
    torch.manual_seed(generator.integers(2**62))
    try:
        yield
    finally:
        np.random.set_state(callers)
