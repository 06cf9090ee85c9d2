"""`Run`: the settings and services that every trainer is given."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from skyjo_agents import loading
from skyjo_agents.checkpoint import USER_TRAINER, Checkpoint, Probe
from skyjo_agents.entrants import Entrant
from skyjo_agents.identity import as_stored, fits, identity_of, version_of
from skyjo_agents.models import build_model, module_arrays, with_weights
from skyjo_agents.policy.architecture import PPO, TABLE, USER_POLICY, UserPolicyArchitecture
from skyjo_agents.policy.networks import NETWORKS, network_checkpoint
from skyjo_agents.policy.torch_agent import TorchAgent
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.settings import DEFAULT_MINUTES, OBJECT_PREFIX, Settings, code_of
from skyjo_agents.training.state import pack, unpack
from skyjo_agents.value.champion import champion_checkpoint, is_champion
from skyjo_env import Agent, Pool, Rules, checks
from skyjo_env.agent import check_agent, reset_agent
from skyjo_env.engine.observation import KINDS, Observation
from skyjo_env.engine.state import Array


class Run:
    """What a trainer is given: the run's settings, and the services that depend on its processes and its folder.

    `train` builds it and passes it to the trainer's constructor, so do not call the constructor yourself. Under
    `torchrun`, every process must load the same agents and checkpoints in the same order: only rank 0 reads files.

    Example:
        The start of a trainer that works with the built-in networks and with a user's model:

        >>> from skyjo_env import Batch
        >>> class MyTrainer:
        ...     def __init__(self, run):
        ...         network, width = run.choose_network(None, None)
        ...         self.batch = Batch(run.rules, 64, run.seed, observation=run.observation, purpose="train")
        ...         self.step = self.batch.reset()
        ...         self.module = run.build_policy(self.step.observation.shape[1], network, width)
    """

    rules: Rules
    """The rules to train under."""
    seed: int
    """The seed of this process's games: give it to `Batch`, with `purpose="train"`."""
    device: torch.device
    """The device for the trainer's module and tensors."""
    workers: int
    """How many cores this process may use."""
    rank: int
    """This process's number under `torchrun`, from 0."""
    ranks: int
    """How many processes train together."""
    saved: Checkpoint | None
    """The checkpoint whose weights the trainer's module is about to get, when resuming or loading a run; else None."""

    def __init__(
        self,
        settings: Settings,
        group: ProcessGroup,
        objects: Mapping[str, Any],
        saved: Checkpoint | None = None,
        identities: Mapping[str, str] | None = None,
    ) -> None:
        self._settings = settings
        self._group = group
        self._objects = objects  # the classes and agents that the caller passed in, by name
        self.rules = settings.rules
        self.seed = group.seed_for(settings.seed)
        self.device = group.device_for(settings.device)
        self.workers = group.workers_for(settings.workers)
        self.rank, self.ranks = group.rank, group.size
        self.saved = self._from_rank_zero(saved)
        self.identities: dict[str, str] = json.loads(group.broadcast(json.dumps(identities or {}).encode()))
        self.model_name = settings.model or ""
        self._algo = code_of(settings.algo, objects)
        self._model = settings.model and code_of(settings.model, objects)
        self._model_args = settings.model_args
        self._model_class: type | None = None
        self._observation = settings.observation
        self._settings_read: set[str] = set()
        self._agents_loaded: set[str] = set()

    @property
    def observation(self) -> Observation:
        """The observation to train on: the one that the user gave, or else "full"."""
        return self.choose_observation("full")

    def choose_observation(self, default: Observation) -> Observation:
        """Choose the observation to train on, for a trainer whose default is not "full".

        Args:
            default: The observation to use if the user gave none.

        Returns:
            The observation that the user gave, or else `default`. From then on, `run.observation` is the same.
        """
        self._settings_read.add("observation")
        self._observation = self._observation or default
        return self._observation

    @property
    def model(self) -> Any:
        """The class of the user's model, or None if the trainer is to use its own."""
        self._settings_read.add("model")
        return self._model

    @property
    def model_args(self) -> dict[str, Any]:
        """The keyword arguments that `build_model` passes to the constructor of the user's model class."""
        self._settings_read.add("model_args")
        return self._model_args

    def build_model(self, inputs: int) -> nn.Module:
        """Build a new instance of the user's model.

        Args:
            inputs: The length of an observation.

        Returns:
            The model, in evaluation mode and on the run's device.

        Raises:
            ValueError: If the user named no model, or its constructor fails.
        """
        if not self.model:
            raise ValueError(f"{self._settings.algo} needs a model: give it as --model my_module:Net")
        module = build_model(self.model, self.rules, inputs, self.model_args)
        self._model_class = type(module)
        return module.to(self.device)

    def choose_network(
        self, network: str | None, width: int | None, start: Checkpoint | None = None, own_model: bool = False
    ) -> tuple[str | None, int | None]:
        """Choose a built-in policy network, and the observation that it reads. Call it before `observation` is read.

        Args:
            network: "table", "symmetric" or "mlp", if the user chose one. Default: "table", unless another observation
                than "tokens" is given.
            width: The network's width, if the user chose one. Default: 64 for "table", and otherwise 96.
            start: What `starting_point` returned. If it holds a built-in network, that network and width are chosen.
            own_model: Whether the trainer builds a model of its own, whose observation is to be "full" by default.

        Returns:
            The network and the width for `build_policy`. Both are None if the user gave a model.

        Raises:
            ValueError: If the user's choice contradicts the model, the starting point or the observation.
        """
        if self._model and not own_model:
            if network or width:
                raise ValueError("network and width shape the built-in network: for a model of yours, use model_args")
            return None, None
        if start and start.kind in (TABLE, PPO):
            shape = start.architecture["network"], start.architecture["width"]
            if start is not self.saved and (network or shape[0], width or shape[1]) != shape:
                raise ValueError(f"{start.name} has the network {shape[0]} of width {shape[1]}: leave yours out")
            network, width = shape
        observation = self.choose_observation("tokens" if network == "table" or not (network or own_model) else "full")
        network = network or ("table" if observation == "tokens" and not own_model else "symmetric")
        if network == "table" and observation != "tokens":
            raise ValueError(f"the network table reads tokens, not the observation {observation!r}: leave one out")
        return network, width or (64 if network == "table" else 96)

    def build_policy(self, inputs: int, network: str | None, width: int | None) -> nn.Module:
        """Build the user's model if there is one, and otherwise a built-in network.

        Args:
            inputs: The length of an observation.
            network: The network that `choose_network` returned.
            width: The width that `choose_network` returned.

        Returns:
            A new model, in evaluation mode and on the run's device.
        """
        if self.model or not (network and width):
            return self.build_model(inputs)
        return NETWORKS[network](self.rules, inputs, width).to(self.device).eval()

    def expected_steps(self, steps_per_second: float) -> float:
        """Estimate how many steps this process will take, so that a trainer can fit its sizes to the budget.

        Args:
            steps_per_second: The trainer's usual speed, for a budget in minutes. Give a constant, so that the same
                settings give the same sizes on every machine.

        Returns:
            This process's share of the whole budget, in steps.
        """
        if steps := self._settings.last_step:
            return steps / self.ranks
        return 60 * (self._settings.minutes or DEFAULT_MINUTES) * steps_per_second

    def average_gradients(self, parameters: Iterable[torch.Tensor]) -> None:
        """Average the gradients over all processes. Call it between `backward` and `step`, equally often in each.

        Args:
            parameters: The parameters that the optimiser updates.
        """
        self._group.average_gradients(parameters)

    def load(self, name: str) -> Agent:
        """Load an agent that must stay the same all through the run, such as a teacher.

        Args:
            name: A name that `skyjo_agents.load` takes, or the name that the trainer got for an agent in `algo_args`.

        Returns:
            The agent.

        Raises:
            ValueError: If the agent cannot play these rules, or has changed since the run began.
        """
        self._agents_loaded.add(name)
        return self.entrant(name).agent

    def opponents(self, names: str | Sequence[str] | None, weights: Sequence[float] = ()) -> Pool | None:
        """Load opponents for `Batch`, as `load` does.

        Args:
            names: One agent's name or several.
            weights: How often each is drawn. Default: equally often.

        Returns:
            A pool from which each seat draws an agent for each match, or None if there are no names.
        """
        if not names:
            return None
        names = [names] if isinstance(names, str) else names
        self._agents_loaded.update(names)
        return Pool([self.entrant(name).player for name in names], weights or None)

    def entrant(self, name: str) -> Entrant:
        """Load an agent as `load` does, and return it as an `Entrant`: a wrapper with its name and its identity.

        The built-in trainers and the evaluations need that wrapper.

        :meta private:
        """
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
        """Return the checkpoint that training resumes or warm-starts from, or None.

        Call it before `observation` is read. The trainer must build its module with the checkpoint's architecture. The
        checkpoint's observation and `model_args` become the run's.

        Args:
            init: The name of a run or a checkpoint to start from, or None.
            players: The table size, where `init` is a champion. Default: that of the rules.

        Returns:
            The run's own checkpoint if it is resumed, or else that of `init`, or None.

        Raises:
            ValueError: If the user gave another observation or other `model_args` than the checkpoint has.
        """
        if (start := self.saved) is None and init is not None:
            start = self._named_checkpoint(init, players or self.rules.num_players)
        if start is None:
            return None
        observation = start.architecture.get("observation", "full" if start.kind == PPO else None)
        if observation in KINDS and self.choose_observation(observation) != observation:
            raise ValueError(f"{start.name} was trained with --observation {observation}: give that too")
        model_args = start.architecture.get("model_args", self._model_args)
        if self._model_args not in ({}, model_args) or not isinstance(model_args, dict):
            raise ValueError(f"{start.name} has model_args {model_args}, and keeps them: leave yours out")
        self._model_args = model_args
        return start

    def warm_start(self, policy: nn.Module, start: Checkpoint | None) -> None:
        """Load the weights of the checkpoint `start` into a new policy. Layers that it lacks stay as they are.

        Args:
            policy: The trainer's module.
            start: What `starting_point` returned.

        Raises:
            ValueError: If the checkpoint holds no policy, or does not fit.
        """
        if start is None or start is self.saved:
            return
        if start.kind not in (TABLE, PPO, USER_POLICY, USER_TRAINER):
            raise ValueError(f"init is of the kind {start.kind[:40]!r}: clone its moves into a policy first")
        tensors = {name: tensor.T if start.kind == PPO else tensor for name, tensor in start.tensors.items()}
        with_weights(policy, dataclasses.replace(start, tensors=tensors), new_layers=True)
        loading.check_probe(TorchAgent(policy, self.rules, self.observation), start)

    def policy_checkpoint(self, policy: nn.Module) -> Checkpoint | None:
        """Make a checkpoint that plays a policy's best legal action without the trainer, for `checkpoint()`.

        Args:
            policy: The trainer's module.

        Returns:
            The checkpoint, or None unless the policy is a built-in network or the user's model.
        """
        built_in = network_checkpoint(policy, self.rules, self.observation)
        if built_in or type(policy) is not self._model_class:
            return built_in
        architecture = UserPolicyArchitecture(
            model=self.model_name, model_args=self.model_args, observation=self.observation
        )
        return Checkpoint(USER_POLICY, self.rules, dataclasses.asdict(architecture), module_arrays(policy))

    def _object(self, name: str) -> Any:
        """Return the agent or module that was passed to `train` as an object, and that the settings call `name`.

        It is None for any other name, such as a bot's or a path.
        """
        if name.startswith(OBJECT_PREFIX) and name not in self._objects:
            raise ValueError(f"{self._settings.out} was given {name} in Python: to go on, name it again")
        return self._objects.get(name)

    def _named_checkpoint(self, name: str, players: int) -> Checkpoint:
        """Return the checkpoint that `init` names: that of a torch module, a champion, a run or a file."""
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
            loading.load(checkpoint)  # loading checks the architecture
        return checkpoint

    def _from_rank_zero(self, checkpoint: Checkpoint | None) -> Checkpoint | None:
        """Send rank 0's checkpoint to every process, and return it."""
        if self.ranks == 1:
            return checkpoint
        fields = checkpoint and dataclasses.asdict(dataclasses.replace(checkpoint, model=None))
        received = unpack(self._group.broadcast(pack({"fields": fields})), self.device)["fields"]
        if not received:
            return None
        probe = received["probe"] and Probe(**received["probe"])
        return Checkpoint(**received | {"rules": Rules(**received["rules"]), "probe": probe})


def round_figures(scored: Array) -> dict[str, float]:
    """Return a player's mean score and turns in these finished rounds, or an empty dict if there are no rounds."""
    if not len(scored):
        return {}
    players = scored["rules"]["num_players"]
    return {
        "round_score": (scored["scores"].sum(axis=1) / players).mean(),
        "turns_per_round": (scored["turns"] / players).mean(),
    }
