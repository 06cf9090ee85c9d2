"""`Run`: what a trainer is given. Files that it asks for are rank 0's, for every rank."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import nn

from skyjo_agents import loading
from skyjo_agents.arena.entrants import Entrant
from skyjo_agents.arena.identity import as_stored, fits, identity_of, version_of
from skyjo_agents.checkpoint import USER_TRAINER, Checkpoint, Probe, is_trainer
from skyjo_agents.models import LOADING_SEED, build_model, module_arrays, with_weights
from skyjo_agents.policy.architecture import PPO, USER_POLICY, UserPolicyArchitecture
from skyjo_agents.policy.networks import network_checkpoint
from skyjo_agents.policy.torch_agent import TorchAgent
from skyjo_agents.support.validation import Address, Keywords
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.settings import OBJECT_PREFIX, Settings, code_of
from skyjo_agents.training.state import pack, unpack
from skyjo_agents.value.architecture import KIND as VALUE
from skyjo_agents.value.champion import champion_checkpoint, is_champion
from skyjo_env import Agent, Pool, Rules, checks
from skyjo_env.agent import check_agent, checked_agent, reset_agent
from skyjo_env.engine.observation import Observation
from skyjo_env.engine.state import Array
from skyjo_env.generators import borrowed_globals


class Trainer(Protocol):
    """Built as `Trainer(run, **algo_args)`. It may also have `state_dict`, `load_state_dict` and `checkpoint`."""

    module: nn.Module
    """What is learnt: its `state_dict` is the checkpoint."""

    def iterate(self, spent: float) -> Mapping[str, Any]:
        """Play and learn for about a second. Returns the "steps" taken, the learner's "actions", and figures to log."""

    def agent(self) -> Agent:
        """An agent that plays by `module`."""


@dataclass(frozen=True, kw_only=True)
class TrainerArchitecture:
    trainer: Address  # only ever shown, as the model is: a file chooses no code to run
    algo_args: Keywords
    model: Address | None
    model_args: Keywords
    observation: Observation


class Run:
    """A training run, as one of its processes sees it. All must load the same things, in the same order.

    `objects` are those that the caller passed in place of names, and `identities` are the opponents' so far.
    """

    def __init__(
        self,
        settings: Settings,
        group: ProcessGroup,
        objects: Mapping[str, Any],
        saved: Checkpoint | None = None,
        identities: Mapping[str, str] | None = None,
    ) -> None:
        self._settings, self._group, self._objects = settings, group, objects
        self.rules, self.observation = settings.rules, settings.observation
        self.rank, self.ranks, self.seed = group.rank, group.size, group.seed_for(settings.seed)
        self.workers, self.device = group.workers_for(settings.workers), group.device_for(settings.device)
        self.model = settings.model and code_of(settings.model, objects)
        self.model_name, self.model_args = settings.model or "", settings.model_args
        self.saved = self._from_rank_zero(saved)
        """The checkpoint that the module is about to be restored to, if the run is resumed or played."""
        self.identities: dict[str, str] = json.loads(group.broadcast(json.dumps(identities or {}).encode()))
        self._algo = code_of(settings.algo, objects)
        self._model_class: type | None = None

    def build_model(self, inputs: int) -> nn.Module:
        """A new instance of the user's model, in evaluation mode and on the run's device."""
        if not self.model:
            raise ValueError(f"{self._settings.algo} needs a model: give it as --model my_module:Net")
        module = build_model(self.model, self.rules, inputs, self.model_args)
        self._model_class = type(module)
        return module.to(self.device)

    def average_gradients(self, parameters: Iterable[torch.Tensor]) -> None:
        """Average over the ranks. Call it between `backward` and `step`, equally often in each."""
        self._group.average_gradients(parameters)

    def load(self, name: str) -> Agent:
        """The agent of that name, which must stay the same all through the run."""
        return self.entrant(name).agent

    def opponents(self, names: str | Sequence[str] | None, weights: Sequence[float] = ()) -> Pool | None:
        """The agents of these names as one pool; None for none."""
        if not names:
            return None
        entrants = [self.entrant(name) for name in ([names] if isinstance(names, str) else names)]
        return Pool([entrant.player for entrant in entrants], weights or None)

    def entrant(self, name: str) -> Entrant:
        given = self._object(name)
        if given is None:
            found = self._from_rank_zero(loading.checkpoint_named(name) if self.rank == 0 else None)
            address = loading.split_address(name)
            given = name if found is None else found.with_model(address and loading.import_code(address[0]))
        entrant = as_stored(Entrant.of(given).named(name), self.identities.get(name))
        check_agent(entrant.agent, self.rules, name)
        if self._group.broadcast(version := str(version_of(entrant)).encode()) != version:
            raise ValueError(f"the opponent {name} of rank {self.rank} is not the same as that of rank 0")
        if name not in self.identities:
            self.identities[name] = identity_of(entrant, self.rules)
        elif not fits(entrant, self.identities[name], self.rules):
            raise ValueError(
                f"cannot resume {self._settings.out}: its opponent {name} has changed since. Put it back as it was; "
                "or, if it only evaluates, give the new one another name"
            )
        if entrant.batched:
            reset_agent(entrant.agent, checks.stream(self.seed, f"opponent {name}") % 2**32, name)
        return entrant

    def starting_point(self, init: str | None, players: int | None = None) -> Checkpoint | None:
        """The checkpoint to build the module like: the run's own if it has one, or else that named by `init`.

        Its model's keywords become the run's `model_args`.
        """
        if (start := self.saved) is None and init is not None:
            start = self._named_checkpoint(init, players or self.rules.num_players)
        if start is not None:
            usual = self.observation if start.kind == VALUE else "full"  # the built-in value network reads neither
            stored = {"observation": usual, "model_args": self.model_args} | start.architecture
            if stored["observation"] != self.observation:
                raise ValueError(f"{start.name} was trained with --observation {stored['observation']}: give that too")
            if self.model_args not in ({}, stored["model_args"]) or not isinstance(stored["model_args"], dict):
                raise ValueError(f"{start.name} has model_args {stored['model_args']}, and keeps them: leave yours out")
            self.model_args = stored["model_args"]
        return start

    def warm_start(self, policy: nn.Module, start: Checkpoint | None) -> None:
        """Give a policy the weights of its `starting_point`. Layers that this lacks stay as they are."""
        if start is None or start is self.saved:
            return
        if start.kind not in (PPO, USER_POLICY, USER_TRAINER):
            raise ValueError(f"init is of the kind {start.kind[:40]!r}: clone its moves into a policy first")
        tensors = {name: tensor.T if start.kind == PPO else tensor for name, tensor in start.tensors.items()}
        with_weights(policy, dataclasses.replace(start, tensors=tensors), new_layers=True)
        loading.check_probe(TorchAgent(policy, self.rules, self.observation), start)

    def policy_checkpoint(self, policy: nn.Module) -> Checkpoint | None:
        """A checkpoint that plays without the trainer, if the policy is a built-in network or the run's model."""
        built_in = network_checkpoint(policy, self.rules, self.observation)
        if built_in or type(policy) is not self._model_class:
            return built_in
        architecture = UserPolicyArchitecture(
            model=self.model_name, model_args=self.model_args, observation=self.observation
        )
        return Checkpoint(USER_POLICY, self.rules, dataclasses.asdict(architecture), module_arrays(policy))

    def build_trainer(self) -> Trainer:
        trainer: Trainer = self._algo(self, **json.loads(json.dumps(self._settings.algo_args)))
        if not isinstance(getattr(trainer, "module", None), nn.Module):
            raise ValueError(f"trainer {self._settings.algo} must keep the torch module that it trains as self.module")
        return trainer

    def checkpoint_of(self, trainer: Any) -> Checkpoint:
        """The trainer's weights, with the code that plays them."""
        checkpoint: Checkpoint | None = trainer.checkpoint() if getattr(trainer, "checkpoint", None) else None
        if checkpoint is None:
            settings = self._settings
            named = {name: getattr(settings, name) for name in ("algo_args", "model", "observation")}
            architecture = vars(TrainerArchitecture(trainer=settings.algo, model_args=self.model_args, **named))
            checkpoint = Checkpoint(USER_TRAINER, self.rules, architecture, module_arrays(trainer.module))
        return self.with_code(checkpoint)

    def with_code(self, checkpoint: Checkpoint) -> Checkpoint:
        """A checkpoint of this run, with its trainer and model where it needs them."""
        code = (self._algo, self.model) if self.model else self._algo
        return checkpoint.with_model(code) if checkpoint.needs_model else checkpoint

    def _object(self, name: str) -> Any:
        if name.startswith(OBJECT_PREFIX) and name not in self._objects:
            raise ValueError(f"{self._settings.out} was given {name} in Python: to go on, name it again")
        return self._objects.get(name)

    def _named_checkpoint(self, name: str, players: int) -> Checkpoint:
        if isinstance(given := self._object(name), nn.Module):
            plain = Checkpoint(USER_POLICY, self.rules, {"observation": self.observation}, module_arrays(given))
            return dataclasses.replace(network_checkpoint(given, self.rules, self.observation) or plain, name=name)
        if is_champion(name):
            return champion_checkpoint(players, name)
        checkpoint = self._from_rank_zero((given or loading.read_checkpoint(name)) if self.rank == 0 else None)
        assert checkpoint is not None
        if checkpoint.is_onnx:
            raise ValueError(f"{name} is only for playing: to train on, start from the run that it was exported from")
        if not checkpoint.needs_model:
            loading.load(checkpoint)  # which checks its architecture
        return checkpoint

    def _from_rank_zero(self, checkpoint: Checkpoint | None) -> Checkpoint | None:
        if self.ranks == 1:
            return checkpoint
        fields = checkpoint and dataclasses.asdict(dataclasses.replace(checkpoint, model=None))
        received = unpack(self._group.broadcast(pack({"fields": fields})), self.device)["fields"]
        if not received:
            return None
        probe = received["probe"] and Probe(**received["probe"])
        return Checkpoint(**received | {"rules": Rules(**received["rules"]), "probe": probe})


class _RunForPlay(Run):
    """For a trainer that is built only to play a checkpoint."""

    def entrant(self, name: str) -> Entrant:
        """The names come from the file, which may not choose code. A bot stands in for any that is not plain data."""
        try:
            return Entrant.of("random" if loading.names_code(name) else name)
        except (OSError, ValueError):
            return Entrant.of("random")


def from_checkpoint(checkpoint: Checkpoint) -> Agent:
    """The agent of a user's trainer, which is built anew for it."""
    stored = vars(checkpoint.read_architecture(TrainerArchitecture))
    code = checkpoint.model if isinstance(checkpoint.model, tuple) else [checkpoint.model]
    if not is_trainer(code[0]):
        raise ValueError(f"{checkpoint.name} is played by its trainer: name it as {checkpoint.address('PATH')}")
    objects = dict(zip([stored["trainer"], stored["model"]], code, strict=False))
    settings = Settings(out=Path(checkpoint.name), algo=stored.pop("trainer"), rules=checkpoint.rules, **stored)
    with borrowed_globals(LOADING_SEED):
        trainer = _RunForPlay(settings, ProcessGroup(), objects, checkpoint).build_trainer()
        with_weights(trainer.module, checkpoint).eval()
        return checked_agent(trainer.agent(), f"what {settings.algo}.agent() returns")


def round_figures(scored: Array) -> dict[str, float]:
    """The figures to log for these scored tables: none, if there are none."""
    if not len(scored):
        return {}
    players = scored["rules"]["num_players"]
    return {
        "round_score": (scored["scores"].sum(axis=1) / players).mean(),
        "turns_per_round": (scored["turns"] / players).mean(),
    }
