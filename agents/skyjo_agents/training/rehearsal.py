"""An iteration before the clock starts. It compiles what training needs, and tries out a user's model."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import nn

from skyjo_agents.checkpoint import BadWeights
from skyjo_agents.models import ModelError, blamed_on
from skyjo_agents.training.settings import Settings
from skyjo_agents.training.trainer import Trainer
from skyjo_env.generators import borrowed_globals


def rehearse(build: Callable[[], Trainer], settings: Settings) -> None:
    with borrowed_globals(settings.seed), suppress(BadWeights), unfit_for_training(settings):
        if settings.model:
            _check_checkpoints(build, settings)
        else:
            build().iterate(0.0)
    gc.collect()  # frees the opponents' seats in its games


@contextmanager
def unfit_for_training(settings: Settings) -> Iterator[None]:
    """torch may refuse a user's model outside its `forward`: in the optimiser, or on loading its weights."""
    try:
        yield
    except (RuntimeError, TypeError, AttributeError) as error:
        if not settings.model:
            raise
        raise ModelError(f"model {settings.model} cannot be trained: {' '.join(str(error).split())[:400]}") from error


def _check_checkpoints(build: Callable[[], Trainer], settings: Settings) -> None:
    """A model that is built anew and given the saved weights must answer as the one that learnt them."""
    trainer, twin, calls = build(), build(), list[Any]()
    users_part = "features_extractor" if settings.algo == "sb3" else ""
    learner, loaded = trainer.module.get_submodule(users_part), twin.module.get_submodule(users_part)

    def note(module: nn.Module, inputs: Any) -> None:
        if module is learner:
            calls[:] = [inputs]

    trainer.checkpoint()
    with nn.modules.module.register_module_forward_pre_hook(note):
        trainer.iterate(0.0)
    trainer.checkpoint()
    twin.module.load_state_dict(trainer.module.state_dict())
    for inputs in calls:
        if not all(map(_close, _answers(learner, inputs), _answers(loaded, inputs))):
            raise ModelError(
                f"model {settings.model} answers otherwise once it is built anew and given its state_dict, so its "
                "checkpoints would not play as it learnt: keep all that is random or learnt in parameters or "
                "persistent buffers"
            )


def _answers(module: nn.Module, inputs: Any) -> list[torch.Tensor]:
    module.eval()
    with torch.no_grad(), borrowed_globals(0), blamed_on(type(module).__name__, module.forward):
        outputs = module(*inputs)
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def _close(first: torch.Tensor, second: torch.Tensor) -> bool:
    return torch.allclose(first.float(), second.float(), rtol=1e-3, atol=1e-5, equal_nan=True)
