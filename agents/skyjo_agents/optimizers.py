"""What a trainer needs around an optimiser that a subclass may have built: its rates, its parameters and its state."""

from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer


def parameters_of(optimizer: Optimizer) -> list[nn.Parameter]:
    """Return every parameter that an optimiser updates.

    Args:
        optimizer: Any torch optimiser.

    Returns:
        The parameters of all its groups, in order.
    """
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def peak_learning_rate(optimizer: Optimizer, learning_rate: float) -> float:
    """Return the base learning rate, relative to which a schedule scales the optimiser's parameter groups.

    Args:
        optimizer: Any torch optimiser.
        learning_rate: The trainer's setting.

    Returns:
        `learning_rate` if a parameter group was built with it, and otherwise the highest rate that one was built with.
    """
    rates = _initial_rates(optimizer)
    return learning_rate if learning_rate in rates or not any(rates) else max(rates)


def set_learning_rate(optimizer: Optimizer, rate: float, learning_rate: float) -> None:
    """Set the scheduled learning rate, and keep the parameter groups' rates in the proportion that they were built in.

    Args:
        optimizer: Any torch optimiser.
        rate: The schedule's rate now.
        learning_rate: The trainer's setting: the schedule's peak.
    """
    peak = peak_learning_rate(optimizer, learning_rate)
    for group, initial in zip(optimizer.param_groups, _initial_rates(optimizer), strict=True):
        group["lr"] = rate * (initial / peak)


def optimizer_state(optimizer: Optimizer, module: nn.Module) -> dict[str, Any]:
    """Return an optimiser's `state_dict`, plus the values of any parameters that it updates outside `module`.

    Args:
        optimizer: Any torch optimiser.
        module: The trainer's module, whose parameters the run saves anyway.

    Returns:
        A state for `load_optimizer_state`.
    """
    return optimizer.state_dict() | {"outside": _outside(optimizer, module)}


@torch.no_grad()
def load_optimizer_state(optimizer: Optimizer, module: nn.Module, state: dict[str, Any]) -> None:
    """Restore an optimiser's state, and the values of any parameters that it updates outside `module`.

    Args:
        optimizer: An optimiser that was built as the saved one was.
        module: The trainer's module.
        state: What `optimizer_state` returned.
    """
    rates = _initial_rates(optimizer)
    optimizer.load_state_dict(state)
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        group["initial_lr"] = rate
    if "outside" in state:  # version 4 of a run's state lacks them
        for parameter, saved in zip(_outside(optimizer, module), state["outside"], strict=True):
            parameter.copy_(saved)


def _initial_rates(optimizer: Optimizer) -> list[float]:
    """Return the learning rate that each group was built with. It is kept as "initial_lr", as in torch's schedulers."""
    return [group.setdefault("initial_lr", float(group["lr"])) for group in optimizer.param_groups]


def _outside(optimizer: Optimizer, module: nn.Module) -> list[nn.Parameter]:
    """Return the optimiser's parameters that are not in the module."""
    inside = set(module.parameters())
    return [parameter for parameter in parameters_of(optimizer) if parameter not in inside]
