"""Playing a checkpoint of a user's trainer: the trainer is built again, given the weights, and asked for its agent."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skyjo_agents import loading
from skyjo_agents.checkpoint import USER_TRAINER, Checkpoint, is_trainer
from skyjo_agents.entrants import Entrant
from skyjo_agents.models import LOADING_SEED, with_weights
from skyjo_agents.training.array_module import module_of
from skyjo_agents.training.distributed import ProcessGroup
from skyjo_agents.training.managed_run import ManagedRun, TrainerArchitecture
from skyjo_agents.training.settings import OBJECT_PREFIX, Objects, Settings
from skyjo_env import Agent, Bot, View, Views
from skyjo_env.agent import checked_agent
from skyjo_env.engine.state import Array
from skyjo_env.generators import borrowed_globals


class Twin:
    """A second instance of a user's trainer, which never learns and only plays checkpoints.

    A run checks and evaluates every checkpoint with its twin. The twin is built before the real trainer, so that the
    real trainer is the last to cause a constructor's side effects, such as opening a log.
    """

    def __init__(
        self, settings: Settings, objects: Objects, saved: Checkpoint | None, identities: Mapping[str, str]
    ) -> None:
        self._algo = settings.algo
        # A checkpoint holds no seed or device, so the twin gets the defaults, as it will when a file is loaded.
        settings = dataclasses.replace(settings, seed=Settings.seed, device=Settings.device, workers=Settings.workers)
        run = _RunForPlay(settings, ProcessGroup(), objects, saved, identities)
        with borrowed_globals(LOADING_SEED):
            self._trainer = run.build_trainer()
        run.is_playing = True

    def agent(self, checkpoint: Checkpoint) -> Agent:
        """Load the checkpoint's weights into the trainer, and return its agent. Earlier agents share those weights."""
        with borrowed_globals(LOADING_SEED):
            with_weights(module_of(self._trainer), checkpoint).eval()
            return checked_agent(self._trainer.agent(), f"what {self._algo}.agent() returns")


def played_by(twin: Twin | None, checkpoint: Checkpoint) -> Checkpoint:
    """Return the checkpoint, set up to load into `twin`, a spare instance of the user's trainer.

    Loading it then builds no new trainer. A checkpoint that needs no trainer to play is returned unchanged.
    """
    if twin is None or checkpoint.kind != USER_TRAINER:
        return checkpoint
    return checkpoint.with_model((twin, *checkpoint.model[1:]) if isinstance(checkpoint.model, tuple) else twin)


def from_checkpoint(checkpoint: Checkpoint) -> Agent:
    """Return the agent of a checkpoint that a user's trainer wrote, by building that trainer with the saved weights."""
    code = checkpoint.model if isinstance(checkpoint.model, tuple) else [checkpoint.model]
    if isinstance(code[0], Twin):
        return code[0].agent(checkpoint)
    if not is_trainer(code[0]):
        raise ValueError(f"{checkpoint.name} is played by its trainer: name it as {checkpoint.address('PATH')}")
    stored: dict[str, Any] = dataclasses.asdict(checkpoint.read_architecture(TrainerArchitecture))
    algo = stored.pop("trainer")
    identities = stored.pop("agents")
    objects = dict(zip([algo, stored["model"]], code, strict=False))
    settings = Settings(out=Path(checkpoint.name), algo=algo, rules=checkpoint.rules, **stored)
    return Twin(settings, objects, checkpoint, identities).agent(checkpoint)


class _RunForPlay(ManagedRun):
    """The `Run` for a trainer that is built only to play a checkpoint.

    The names of its opponents and teachers come from a file, so it refuses to load a name that refers to Python code.
    """

    is_playing = False

    def entrant(self, name: str) -> Entrant:
        if loading.names_code(name) or name.startswith(OBJECT_PREFIX):
            cause = "is code, which a checkpoint may not choose: import it in the trainer's file, without run.load"
        else:
            try:
                return super().entrant(name)
            except (OSError, ValueError):
                cause = "has gone or changed since the training: put it back as it was"
        complaint = f"the agent of {self._settings.algo} plays by {name}, but that {cause}"
        return Entrant.of(_MissingAgent(self, complaint)).named(name)


class _MissingAgent:
    """A stand-in for an agent that cannot be loaded. The trainer can be built with it, but playing it raises."""

    thread_safe = True

    def __init__(self, run: _RunForPlay, complaint: str) -> None:
        self._run = run
        self._complaint = complaint

    def act(self, view: View) -> int:
        return int(self.act_batch(Views.of(view))[0])

    def act_batch(self, views: Views) -> Array:
        if self._run.is_playing:
            raise ValueError(self._complaint)
        return Bot("greedy").act_batch(views)  # a constructor deals games, in which opponents may move first
