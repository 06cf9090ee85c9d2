"""SOAP (Vyas and others, 2024): Adam, run in the eigenbasis of each matrix's gradient statistics.

Targets with the luck taken out are nearly exact, so curvature rather than noise is what holds Adam back.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.9, 0.99
STEPS_PER_BASIS = 20
LARGEST_SIDE = 1024  # of a matrix: beyond it, the eigenvectors take too long
LARGEST_GRADIENT = 2.0  # times the usual norm: one wild sample would otherwise push in every direction at once


def suits_soap(parameter: Tensor) -> bool:
    return parameter.ndim == 2 and max(parameter.shape) <= LARGEST_SIDE and parameter.dtype == torch.float32


class Soap(torch.optim.Optimizer):
    """For matrices only."""

    def __init__(self, matrices: Iterable[Tensor]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for matrix in self.param_groups[0]["params"]:
            if (gradient := matrix.grad) is None:
                continue
            state = self.state[matrix]
            if not state:
                state.update(step=0, mean=torch.zeros_like(matrix), square=torch.zeros_like(matrix))
                state.update(rows=gradient @ gradient.T, columns=gradient.T @ gradient)
            usual = state["rows"].trace().sqrt() + 1e-6
            gradient = gradient * (LARGEST_GRADIENT * usual / gradient.norm()).clamp(max=1)
            state["rows"].addmm_(gradient, gradient.T, beta=DECAY, alpha=1 - DECAY)
            state["columns"].addmm_(gradient.T, gradient, beta=DECAY, alpha=1 - DECAY)
            if state["step"] % STEPS_PER_BASIS == 0:
                # Both come sorted by eigenvalue, so the squares gathered so far still fit them.
                state.update(left=_eigenvectors(state["rows"]), right=_eigenvectors(state["columns"]))
            state["step"] += 1

            left, right = state["left"], state["right"]
            state["mean"].lerp_(gradient, 1 - MOMENTUM)
            state["square"].lerp_((left.T @ gradient @ right).square_(), 1 - DECAY)
            direction = (left.T @ state["mean"] @ right).div_(state["square"].sqrt().add_(1e-8))
            unbiased = (1 - DECAY ** state["step"]) ** 0.5 / (1 - MOMENTUM ** state["step"])
            direction.mul_(unbiased).clamp_(-1, 1)  # where the basis has just turned, a square may be far too small
            matrix.addmm_(left @ direction, right.T, alpha=-self.param_groups[0]["lr"])


def _eigenvectors(statistics: Tensor) -> Tensor:
    vectors: Tensor = torch.linalg.eigh(statistics.double().nan_to_num()).eigenvectors.float().contiguous()
    return vectors
