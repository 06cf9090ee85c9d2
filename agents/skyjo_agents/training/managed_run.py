"""`ManagedRun`: a `Run` with the methods that the training loop needs, and that no trainer calls."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from skyjo_agents.checkpoint import USER_TRAINER, Checkpoint
from skyjo_agents.models import module_arrays
from skyjo_agents.support.validation import Address, Keywords, as_storable
from skyjo_agents.training.arguments import default_arguments, settings_fields
from skyjo_agents.training.array_module import module_of
from skyjo_agents.training.run import Run
from skyjo_agents.training.settings import Settings
from skyjo_env import Agent
from skyjo_env.engine.observation import KINDS, Observation


class Trainer(Protocol):
    """What the loop needs of a trainer, which it builds as `Trainer(run, **algo_args)`.

    A trainer may also have `state_dict`, `load_state_dict` and `checkpoint`.
    """

    module: Any
    """What is learnt: a torch module, or any object with `state_dict` and `load_state_dict` over arrays."""

    def iterate(self, spent: float) -> Mapping[str, Any]:
        """Play and learn for up to about a second, and return a dict of figures to log.

        Its "steps" is how many steps of the budget this call took. An optional "actions" counts the learner's moves.
        """

    def agent(self) -> Agent:
        """Return an agent that plays with the current weights of `module`."""


@dataclass(frozen=True, kw_only=True)
class TrainerArchitecture:
    """What a checkpoint of a user's trainer stores, so that the trainer can be built again to play it."""

    trainer: Address  # for messages only, like `model`: a file never chooses code to run
    algo_args: Keywords
    model: Address | None
    model_args: Keywords
    observation: Observation | None
    agents: dict[str, str] = dataclasses.field(default_factory=dict)  # the identity of each loaded agent, by name


class ManagedRun(Run):
    """A `Run` that also builds the trainer, records the defaults that the trainer chose, and makes its checkpoints."""

    def build_trainer(self) -> Trainer:
        """Build the run's trainer, with the stored `algo_args` as the keywords of its constructor.

        A keyword that equals its default is not passed. It is stored as JSON, so a default tuple would arrive as a
        list.
        """
        defaults = default_arguments(self._algo)
        arguments = json.loads(json.dumps(self._settings.algo_args))
        for name in defaults.keys() - settings_fields(self._algo):
            if arguments.get(name) == defaults[name]:
                arguments.pop(name, None)
        trainer: Trainer = self._algo(self, **arguments)
        module_of(trainer)  # refuses a trainer without a module
        return trainer

    def settle(self, trainer: Any) -> Settings:
        """Return the settings to store, completed with what the built trainer chose.

        That is the kind of observation that its agent uses, and a value for each of its settings that was None.

        Raises:
            ValueError: If the run is new, and the trainer ignores a model or an observation that the user gave.
        """
        settings = self._settings
        stated = getattr(trainer.agent(), "observation", None)
        stated = stated if isinstance(stated, str) and stated in KINDS else None
        if self.saved is None:
            self._refuse_ignored(stated)
            self._observation = stated or self._observation
        chosen = getattr(trainer, "settings", None)
        left_open = [name for name in settings_fields(self._algo) if settings.algo_args.get(name, ...) is None]
        algo_args = settings.algo_args | {name: getattr(chosen, name, None) for name in left_open}
        self._settings = dataclasses.replace(settings, algo_args=as_storable(algo_args), observation=self._observation)
        return self._settings

    def _refuse_ignored(self, stated: str | None) -> None:
        """Raise ValueError if the user gave a `model`, `model_args` or `observation` that the trainer does not use.

        `stated` is the kind of observation that the trainer's agent says it plays on, if it says so.
        """
        settings = self._settings
        if stated and settings.observation not in (None, stated):
            raise ValueError(
                f"observation {settings.observation!r} would be ignored, since the agent of {settings.algo} plays on "
                f"{stated!r}: leave it out, or give run.observation to the trainer's Batch and to its agent"
            )
        used = self._settings_read | ({"observation"} if stated else set())
        for name in "model", "model_args", "observation":
            if getattr(settings, name) and name not in used:
                advice = "give run.observation to Batch" if name == "observation" else "call run.build_model(inputs)"
                raise ValueError(
                    f"{name} {getattr(settings, name)!r} would be ignored, since {settings.algo} reads no run.{name} "
                    f"when it is built: leave it out, or let the trainer {advice}"
                )

    def checkpoint_of(self, trainer: Any) -> Checkpoint:
        """Return a checkpoint of the trainer's current weights, with any code that it needs to play."""
        has_own = getattr(trainer, "checkpoint", None) and not _overrides_agent_alone(type(trainer))
        checkpoint: Checkpoint | None = trainer.checkpoint() if has_own else None
        if checkpoint is None:
            architecture = TrainerArchitecture(
                trainer=self._settings.algo,
                algo_args=self._settings.algo_args,
                model=self._settings.model,
                model_args=self._model_args,
                observation=self._observation,
                agents={name: self.identities[name] for name in sorted(self._agents_loaded)},
            )
            checkpoint = Checkpoint(USER_TRAINER, self.rules, vars(architecture), module_arrays(module_of(trainer)))
        return self.with_code(checkpoint)

    def with_code(self, checkpoint: Checkpoint) -> Checkpoint:
        """Attach the user's trainer or model class to a checkpoint of this run, if it cannot be loaded without them."""
        code = (self._algo, self._model) if self._model else self._algo
        return checkpoint.with_model(code) if checkpoint.needs_model else checkpoint


def _overrides_agent_alone(trainer: type) -> bool:
    """Return whether a trainer overrides `agent()` but inherits `checkpoint()`, which would then play differently."""
    definer = next(base for base in trainer.__mro__ if {"agent", "checkpoint"} & vars(base).keys())
    return "checkpoint" not in vars(definer)
