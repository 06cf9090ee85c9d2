"""Masked PPO (Schulman and others, 2017), by self-play with past selves, or against fixed opponents.

An iteration plays a rollout, estimates advantages along each seat's own moves, and learns from them. The model is any
`nn.Module` from observations to logits and a value. A recurrent one learns through runs of one seat's moves.
"""

import dataclasses
from collections import deque
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from skyjo_agents.checkpoint import Checkpoint
from skyjo_agents.models import blamed_on, build_model, call_policy, initial_state, is_recurrent, module_arrays
from skyjo_agents.policy.architecture import USER_POLICY, UserPolicyArchitecture
from skyjo_agents.policy.networks import NETWORKS, BuiltInPolicy
from skyjo_agents.support.soap import Soap
from skyjo_agents.training.ppo.games import AgainstOpponents, Games, SelfPlay
from skyjo_agents.training.ppo.replicas import Replicas
from skyjo_agents.training.ppo.rollout import NO_MOVE, Rollout, advantages, sample, sequences
from skyjo_agents.training.process_group import ProcessGroup
from skyjo_agents.training.resources import Resources
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.state import State, restore_array, restore_optimizer
from skyjo_agents.training.trainer import Iteration, round_figures
from skyjo_env.engine.state import Array

ILLEGAL = -1e4  # as a logit, it leaves a probability of exactly 0; minus infinity would make the entropy NaN
MOVES_A_THREAD = 256  # of a minibatch: with fewer, threads only wait for each other
FIGURES = "loss", "policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "gradient_norm"


class PPOTrainer:
    def __init__(self, settings: Settings, group: ProcessGroup, resources: Resources) -> None:
        self.settings, self.ppo, self.rules, self.group = settings, settings.ppo, settings.rules, group
        ppo, players = self.ppo, self.rules.num_players
        table = self.rules, ppo.games, group.seed, ppo.reward, settings.observation
        opponents = resources.pool(ppo.opponent, ppo.opponent_weights, group.seed)
        self.games: Games = AgainstOpponents(*table, opponents) if opponents else SelfPlay(*table)
        self.against_past = np.arange(ppo.games) < (0 if opponents else ppo.pool_share * ppo.games)

        model, arguments = (
            (resources.model, settings.model_args) if settings.model else (NETWORKS[ppo.network], {"width": ppo.width})
        )
        self.module, self.past_self = (
            build_model(model, self.rules, self.games.observation.shape[1], arguments).to(group.device)
            for _ in range(2)
        )
        most_threads = ppo.games * ppo.horizon // (ppo.minibatches * MOVES_A_THREAD) if settings.device == "cpu" else 1
        threads = max(min(group.workers, most_threads, ppo.games), 1)
        self.replicas = Replicas(self.module, threads, cores_each=max((settings.workers or 1) // threads, 1))
        self.learning = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        parameters = self.module.parameters()
        self.optimizer = (
            Soap(parameters) if ppo.optimizer == "soap" else torch.optim.Adam(parameters, eps=1e-5, fused=True)
        )
        self.pool: deque[dict[str, Tensor]] = deque(maxlen=ppo.pool_size)
        self.generator, self.updates = np.random.default_rng(group.seed), 0

        self.unmoved = np.ones((ppo.games, players), bool)  # the seats that are yet to move in their match
        self.states = None  # a recurrent model's, [games, players, ...]
        if is_recurrent(self.module):
            self.states = (
                initial_state(self.module, self.unmoved.size).detach().unflatten(0, self.unmoved.shape).clone()
            )

    def iterate(self, spent: float) -> Iteration:
        if self.updates % self.ppo.pool_every == 0 and self.against_past.any():
            self.pool.append({name: tensor.clone() for name, tensor in self.module.state_dict().items()})
        self.replicas.train(False)
        rollout, states, played = self.play()
        self.replicas.train(True)
        learnt = self.learn(rollout, states, remaining=1 - spent)
        self.updates += 1
        return Iteration(rollout.action.size, played | learnt)

    def policy(self, module: torch.nn.Module, observation: Array, mask: Array, state: Tensor | None) -> list[Tensor]:
        """The log-probabilities of all actions, the mover's value, and a recurrent model's next state."""
        logits, value, *after = call_policy(module, self.tensor(observation), state)
        masked = logits.float().clamp(min=ILLEGAL).masked_fill(self.tensor(mask == 0), 2 * ILLEGAL)
        return [masked.log_softmax(1), value.float(), *after]

    def act(self, observation: Array, mask: Array, state: Tensor | None) -> list[Tensor]:
        @torch.no_grad()
        def part(module: torch.nn.Module, rows: Array) -> list[Tensor]:
            return self.policy(module, observation[rows], mask[rows], state if state is None else state[rows])

        parts = self.replicas.map(part, np.array_split(np.arange(len(mask)), len(self.replicas)))
        return [torch.cat(each) for each in zip(*parts, strict=True)]

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.group.device)

    def starting(self, module: torch.nn.Module, states: Tensor, first: Array) -> Tensor:
        """These states, but the initial one where a seat's match begins."""
        begins = self.tensor(first).view(-1, *[1] * (states.ndim - 1))
        return torch.where(begins, initial_state(module, len(first)), states)

    @torch.no_grad()
    def play(self) -> tuple[Rollout, Tensor | None, dict[str, float]]:
        """Make `horizon` moves in every game. Also returns a recurrent model's state before each."""
        games, rows = self.games, np.arange(self.ppo.games)
        if self.pool:
            self.past_self.load_state_dict(self.pool[self.generator.integers(len(self.pool))])
        learner_seat = rows % self.rules.num_players  # in the games against it
        moves, states, rounds = [], [], []
        for _ in range(self.ppo.horizon):
            observation, mask, player = games.observation, games.mask, games.player
            first, self.unmoved[rows, player] = self.unmoved[rows, player], False
            state = None if self.states is None else self.starting(self.module, self.states[rows, player], first)
            outputs = self.act(observation, mask, state)
            by_past = self.against_past & (player != learner_seat)
            if by_past.any():
                past = self.policy(
                    self.past_self, observation[by_past], mask[by_past], state if state is None else state[by_past]
                )
                outputs = [
                    ours.index_put((self.tensor(by_past),), theirs) for ours, theirs in zip(outputs, past, strict=True)
                ]
            if self.states is not None and state is not None:
                states.append(state)
                self.states[rows, player] = outputs[2]
            log_policy, value = outputs[0].numpy(force=True), outputs[1].numpy(force=True)
            action = sample(np.exp(log_policy), self.generator)

            rewards, round_over, done, scored = games.step(action)
            self.unmoved[done] = True
            # A round's margin hardly bears on the next, so under that reward each round is an episode.
            ended = round_over if self.ppo.reward == "margin" else done
            moves.append(
                (observation, mask, player, first, action, log_policy[rows, action], value, ~by_past, rewards, ended)
            )
            rounds.append(scored[~self.against_past[round_over]])
        figures = round_figures(np.concatenate(rounds))
        return Rollout(*map(np.stack, zip(*moves, strict=True))), torch.cat(states) if states else None, figures

    def learn(self, rollout: Rollout, states: Tensor | None, remaining: float) -> dict[str, float]:
        """Clipped policy-gradient steps on the learner's own moves."""
        ppo = self.ppo
        moved = rollout.player[:, :, None] == np.arange(self.rules.num_players)
        rewards = rollout.rewards - ppo.move_cost * remaining * moved
        advantage, known = advantages(rollout.player, rollout.value, rewards, rollout.ended, ppo.gae_lambda)
        usable, returns = known & rollout.by_learner, advantage + rollout.value
        explained_variance = 1 - advantage[usable].var() / (returns[usable].var() + 1e-8)
        advantage = (advantage - advantage[usable].mean()) / (advantage[usable].std() + 1e-8)
        self.optimizer.param_groups[0]["lr"] = learning_rate = ppo.learning_rate * remaining

        runs, figures = sequences(rollout, usable, 1 if states is None else ppo.sequence), []
        flat = Rollout(*(array.reshape(-1, *array.shape[2:]) for array in rollout))
        gradients = partial(self.gradients, flat, states, advantage.ravel(), returns.ravel(), remaining)
        for _ in range(ppo.epochs):
            # The number of minibatches is fixed, so that all processes average their gradients equally often.
            fewest = 2 * ppo.minibatches * len(self.replicas)
            shuffled = np.resize(self.generator.permutation(runs.shape[1]), max(runs.shape[1], fewest))
            for chosen in np.array_split(shuffled, ppo.minibatches):
                shares = np.array_split(runs[:, chosen], len(self.replicas), axis=1)
                parts = self.replicas.map(partial(gradients, int((runs[:, chosen] != NO_MOVE).sum())), shares)
                for parameter, *each in zip(self.learning, *(found for found, _ in parts), strict=True):
                    used = [gradient for gradient in each if gradient is not None]
                    parameter.grad = sum(used[1:], used[0]).contiguous() if used else None
                self.group.average_gradients(self.learning)
                norm = torch.nn.utils.clip_grad_norm_(self.learning, ppo.max_gradient_norm, foreach=True)
                self.optimizer.step()
                figures += [torch.cat([own, norm[None]]) for _, own in parts]
        means = dict(zip(FIGURES, torch.stack(figures).mean(0).tolist(), strict=True))
        return means | {"explained_variance": explained_variance, "learning_rate": learning_rate}

    def gradients(
        self,
        flat: Rollout,
        states: Tensor | None,
        advantage: Array,
        returns: Array,
        remaining: float,
        minibatch_moves: int,
        module: torch.nn.Module,
        runs: Array,
    ) -> tuple[tuple[Tensor | None, ...], Tensor]:
        """One replica's share of a minibatch's gradients, and its figures."""
        ppo, (moves, log_policy, value) = self.ppo, self.unroll(module, flat, states, runs)
        log_probability = log_policy.gather(1, self.tensor(flat.action[moves])[:, None])[:, 0]
        log_ratio = log_probability - self.tensor(flat.log_probability[moves])
        ratio, gain = log_ratio.exp(), self.tensor(advantage[moves])

        policy_loss = -torch.min(ratio * gain, ratio.clamp(1 - ppo.clip, 1 + ppo.clip) * gain).mean()
        value_loss = (value - self.tensor(returns[moves])).square().mean()
        entropy = -(log_policy.exp() * log_policy).sum(1).mean()
        loss = policy_loss + ppo.value_weight * value_loss - ppo.entropy_bonus * remaining * entropy
        with blamed_on(type(module).__name__, module.forward):
            found = torch.autograd.grad(loss * len(moves) / minibatch_moves, self.learning, allow_unused=True)
        with torch.no_grad():
            kl, clipped = (ratio - 1 - log_ratio).mean(), ((ratio - 1).abs() > ppo.clip).float().mean()
            return found, torch.stack([loss, policy_loss, value_loss, entropy, kl, clipped])

    def unroll(
        self, module: torch.nn.Module, flat: Rollout, states: Tensor | None, runs: Array
    ) -> tuple[Array, Tensor, Tensor]:
        """The moves of these runs, with the model's log-probabilities and values for them now."""
        if states is None:
            log_policy, value = self.policy(module, flat.observation[runs[0]], flat.mask[runs[0]], None)
            return runs[0], log_policy, value
        state, outputs = self.starting(module, states[runs[0]], flat.first[runs[0]]), []
        runs = runs[(runs != NO_MOVE).any(axis=1)]
        for moves in np.where(runs == NO_MOVE, runs[0], runs):
            log_policy, value, state = self.policy(module, flat.observation[moves], flat.mask[moves], state)
            outputs.append((log_policy, value))
        real = np.flatnonzero(runs != NO_MOVE)
        log_policy, value = (torch.cat(each)[real] for each in zip(*outputs, strict=True))
        return runs.ravel()[real], log_policy, value

    def checkpoint(self) -> Checkpoint:
        settings = self.settings
        if not settings.model:
            return cast(BuiltInPolicy, self.module).checkpoint(self.rules, settings.observation)
        architecture = UserPolicyArchitecture(
            model=settings.model, model_args=settings.model_args, observation=settings.observation
        )
        return Checkpoint(USER_POLICY, self.rules, dataclasses.asdict(architecture), module_arrays(self.module))

    def state(self) -> State:
        return {
            "module": self.module.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "generator": self.generator.bit_generator.state,
            "games": self.games.state(),
            "pool": list(self.pool),
            "updates": self.updates,
            "unmoved": self.unmoved,
            "states": self.states,
        }

    def restore(self, state: State) -> None:
        self.module.load_state_dict(state["module"])
        restore_optimizer(self.optimizer, state["optimizer"])
        self.generator.bit_generator.state = state["generator"]
        self.games.restore(state["games"])
        self.pool.extend(state["pool"])
        self.updates = state["updates"]
        if self.states is not None:
            restore_array(self.unmoved, state["unmoved"])
            self.states.copy_(state["states"])
