"""Masked PPO by self-play: one policy moves for every seat of a `Batch`, in some matches against its past selves.

An iteration plays a rollout, estimates advantages along each seat's own moves, and learns from them.
"""

import dataclasses
from collections import deque
from typing import NamedTuple

import numpy as np
import torch

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.networks.policies import Architecture, Network, Ops, Weights
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State, batch_state, restore_batch, restore_optimizer
from skyjo_agents.training.team import Team
from skyjo_agents.training.trainer import Iteration, round_figures
from skyjo_env import Batch
from skyjo_env.engine.state import Array

TORCH = Ops(torch.addmm, torch.relu_, torch.cat)
ILLEGAL = -1e4  # added to a logit, it leaves a probability of exactly 0; minus infinity would make the entropy NaN


class Rollout(NamedTuple):
    """Every array is [horizon, games, ...]."""

    features: Array
    mask: Array
    player: Array
    action: Array
    log_probability: Array
    value: Array
    by_learner: Array  # False where a past self moved
    rewards: Array  # [horizon, games, players]: what the move paid to every seat
    ended: Array  # whether the move ended the episode


class PPOTrainer:
    def __init__(self, settings: Settings, team: Team) -> None:
        self.ppo, self.rules, self.team = settings.ppo, settings.rules, team
        self.architecture = Architecture(self.ppo.network, self.ppo.width)
        self.network = self.architecture.build(self.rules.num_players)
        self.weights = initial_weights(self.network, team.device)
        self.optimizer = torch.optim.Adam(self.weights.values(), eps=1e-5, fused=True)
        self.generator = np.random.default_rng(team.seed)
        self.batch = Batch(self.rules, self.ppo.games, team.seed, reward=self.ppo.reward, purpose="train")
        self.step = self.batch.reset()
        self.pool: deque[Weights] = deque(maxlen=self.ppo.pool_size)
        self.updates = 0

    def iterate(self, spent: float) -> Iteration:
        if self.updates % self.ppo.pool_every == 0:
            self.pool.append({name: weight.detach().clone() for name, weight in self.weights.items()})
        rollout, played = self.play()
        learnt = self.learn(rollout, remaining=1 - spent)
        self.updates += 1
        return Iteration(rollout.action.size, played | learnt)

    def policy(self, weights: Weights, features: Array, mask: Array) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probabilities of all actions, and the mover's value."""
        logits, value = self.network.forward(weights, self.tensor(features), TORCH)
        return torch.log_softmax(logits + ILLEGAL * (1 - self.tensor(mask)), dim=1), value

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.team.device)

    @torch.inference_mode()
    def play(self) -> tuple[Rollout, dict[str, float]]:
        """Make `horizon` moves in every game."""
        games = np.arange(self.ppo.games)
        past_self = self.pool[self.generator.integers(len(self.pool))]
        against_past = games < self.ppo.pool_share * self.ppo.games
        learner_seat = games % self.rules.num_players  # in the games against it
        moves, rounds = [], []
        for _ in range(self.ppo.horizon):
            features, mask, player = (
                self.network.features(self.step.observation),
                self.step.action_mask,
                self.step.player,
            )
            log_policy, value = (output.cpu().numpy() for output in self.policy(self.weights, features, mask))
            by_past = against_past & (player != learner_seat)
            if by_past.any():
                log_policy[by_past] = self.policy(past_self, features[by_past], mask[by_past])[0].cpu().numpy()
            action = sample(np.exp(log_policy), self.generator)

            step = self.step = self.batch.step(action)
            # A round's margin hardly bears on the next, so under that reward each round is an episode.
            ended = step.round_over if self.ppo.reward == "margin" else step.done
            moves.append(
                (features, mask, player, action, log_policy[games, action], value, ~by_past, step.rewards, ended)
            )
            rounds.append(self.batch.games["scored"][step.round_over & ~against_past])
        figures = round_figures(np.concatenate(rounds), self.rules.num_players)
        return Rollout(*map(np.stack, zip(*moves, strict=True))), figures

    def learn(self, rollout: Rollout, remaining: float) -> dict[str, float]:
        """Clipped policy-gradient steps on the learner's own moves."""
        ppo = self.ppo
        moved = rollout.player[:, :, None] == np.arange(self.rules.num_players)
        rewards = rollout.rewards - ppo.move_cost * remaining * moved
        advantage, known = advantages(rollout.player, rollout.value, rewards, rollout.ended, ppo.gae_lambda)
        usable = np.nonzero(known & rollout.by_learner)
        returns = advantage + rollout.value
        explained_variance = 1 - advantage[usable].var() / (returns[usable].var() + 1e-8)
        advantage = (advantage - advantage[usable].mean()) / (advantage[usable].std() + 1e-8)
        self.optimizer.param_groups[0]["lr"] = learning_rate = ppo.learning_rate * remaining

        figures = []
        for _ in range(ppo.epochs):
            # The number of minibatches is fixed, so that all processes average their gradients equally often.
            for chosen in np.array_split(self.generator.permutation(len(usable[0])), ppo.minibatches):
                moves = usable[0][chosen], usable[1][chosen]
                log_policy, value = self.policy(self.weights, rollout.features[moves], rollout.mask[moves])
                log_probability = log_policy.gather(1, self.tensor(rollout.action[moves])[:, None])[:, 0]
                log_ratio = log_probability - self.tensor(rollout.log_probability[moves])
                ratio, gain = log_ratio.exp(), self.tensor(advantage[moves])

                policy_loss = -torch.min(ratio * gain, ratio.clamp(1 - ppo.clip, 1 + ppo.clip) * gain).mean()
                value_loss = (value - self.tensor(returns[moves])).square().mean()
                entropy = -(log_policy.exp() * log_policy).sum(1).mean()
                loss = policy_loss + ppo.value_weight * value_loss - ppo.entropy_bonus * remaining * entropy

                self.optimizer.zero_grad()
                loss.backward()
                self.team.average_gradients(self.weights.values())
                norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), ppo.max_gradient_norm, foreach=True)
                self.optimizer.step()

                with torch.no_grad():
                    kl, clipped = (ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > ppo.clip).float().mean()
                    figures.append(torch.stack([loss, policy_loss, value_loss, entropy, kl, clipped, norm]))
        names = "loss", "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "gradient_norm"
        means = dict(zip(names, torch.stack(figures).mean(0).tolist(), strict=True))
        return means | {"explained_variance": explained_variance, "learning_rate": learning_rate}

    def checkpoint(self) -> Checkpoint:
        tensors = {name: weight.numpy(force=True).copy() for name, weight in self.weights.items()}
        return Checkpoint("ppo", self.rules, dataclasses.asdict(self.architecture), tensors)

    def state(self) -> State:
        return {
            "weights": self.weights,
            "optimizer": self.optimizer.state_dict(),
            "generator": self.generator.bit_generator.state,
            "batch": batch_state(self.batch),
            "pool": list(self.pool),
            "updates": self.updates,
        }

    @torch.no_grad()
    def restore(self, state: State) -> None:
        for name, weight in self.weights.items():
            weight.copy_(state["weights"][name])
        restore_optimizer(self.optimizer, state["optimizer"])
        self.generator.bit_generator.state = state["generator"]
        self.step = restore_batch(self.batch, state["batch"])
        self.pool.extend({name: past[name].to(self.team.device) for name in self.weights} for past in state["pool"])
        self.updates = state["updates"]


def initial_weights(network: Network, device: torch.device) -> dict[str, torch.Tensor]:
    """Orthogonal layers, with logits near zero so that the first policy is uniform."""
    weights = {}
    for name, (inputs, outputs) in network.layers.items():
        gain = 0.01 if name.endswith("_logits") else 1.0
        weights[f"{name}.weight"] = torch.nn.init.orthogonal_(torch.empty(inputs, outputs), gain)
        weights[f"{name}.bias"] = torch.zeros(outputs)
    return {name: weight.to(device).requires_grad_() for name, weight in weights.items()}


def sample(probabilities: Array, generator: np.random.Generator) -> Array:
    """An action for each row. The threshold is above 0 and at most the row's sum, so no masked action can come."""
    cumulative = probabilities.cumsum(1)
    threshold = (1 - generator.random((len(cumulative), 1))) * cumulative[:, -1:]
    actions: Array = (cumulative >= threshold).argmax(1)
    return actions


def advantages(player: Array, value: Array, rewards: Array, ended: Array, gae_lambda: float) -> tuple[Array, Array]:
    """Generalised advantage estimates, undiscounted, along each seat's own moves; and where they are known.

    A move leads to the same seat's next move, and earns all that the seat is paid until then, whoever moves. If the
    rollout stops first, the move's advantage is unknown, and its value only bootstraps the moves before it.
    """
    horizon, size, players = rewards.shape
    advantage, known = np.zeros_like(value), np.zeros_like(ended)
    # For each seat, walking backwards: what it has been paid, and its next move's value and advantage.
    paid, next_value, next_advantage = np.zeros((3, size, players), np.float32)
    future_known = np.zeros((size, players), bool)
    for time in reversed(range(horizon)):
        over, seat = ended[time], (np.arange(size), player[time])
        paid[over], next_value[over], next_advantage[over], future_known[over] = 0, 0, 0, True
        paid += rewards[time]
        surprise = paid[seat] + next_value[seat] - value[time]
        known[time] = future_known[seat]
        advantage[time] = np.where(known[time], surprise + gae_lambda * next_advantage[seat], 0)
        paid[seat], next_value[seat], next_advantage[seat], future_known[seat] = 0, value[time], advantage[time], True
    return advantage, known
