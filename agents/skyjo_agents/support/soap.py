"""SOAP (Vyas and others, 2024): Adam, run in the eigenbasis of each matrix's gradient statistics."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.9, 0.99
STEPS_PER_BASIS = 20
LARGEST_SIDE = 1024  # of a matrix: beyond it, the eigenvectors take too long
LARGEST_GRADIENT = 2.0  # times the usual norm: one wild sample would otherwise push in every direction at once


def _suits(parameter: Tensor) -> bool:
    return parameter.ndim == 2 and max(parameter.shape) <= LARGEST_SIDE and parameter.dtype == torch.float32


class Soap(torch.optim.Optimizer):
    """Parameters that are no matrices of a fitting size get plain Adam."""

    def __init__(self, parameters: Iterable[Tensor], lr: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "betas": (MOMENTUM, DECAY), "fused": True})
        self._matrices = [each for each in self.param_groups[0]["params"] if _suits(each)]
        others = [each for each in self.param_groups[0]["params"] if not _suits(each)]
        self._adam = torch.optim.Adam([{"params": others}], fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate, (momentum, decay) = self.param_groups[0]["lr"], self.param_groups[0]["betas"]
        self._adam.state = self.state
        self._adam.param_groups[0].update(lr=rate, betas=(momentum, decay))
        self._adam.step()
        for matrix in self._matrices:
            if (gradient := matrix.grad) is None:
                continue
            state = self.state[matrix]
            if not state:
                state.update(step=0, mean=torch.zeros_like(matrix), square=torch.zeros_like(matrix))
                state.update(rows=gradient @ gradient.T, columns=gradient.T @ gradient)
            usual = state["rows"].trace().sqrt() + 1e-6
            gradient = gradient * (LARGEST_GRADIENT * usual / gradient.norm()).clamp(max=1)
            state["rows"].addmm_(gradient, gradient.T, beta=decay, alpha=1 - decay)
            state["columns"].addmm_(gradient.T, gradient, beta=decay, alpha=1 - decay)
            if state["step"] % STEPS_PER_BASIS == 0:
                # Both come sorted by eigenvalue, so the squares gathered so far still fit them.
                state.update(left=_eigenvectors(state["rows"]), right=_eigenvectors(state["columns"]))
            state["step"] += 1

            left, right = state["left"], state["right"]
            state["mean"].lerp_(gradient, 1 - momentum)
            state["square"].lerp_((left.T @ gradient @ right).square_(), 1 - decay)
            direction = (left.T @ state["mean"] @ right).div_(state["square"].sqrt().add_(1e-8))
            unbiased = (1 - decay ** state["step"]) ** 0.5 / (1 - momentum ** state["step"])
            direction.mul_(unbiased).clamp_(-1, 1)  # where the basis has just turned, a square may be far too small
            matrix.addmm_(left @ direction, right.T, alpha=-rate)


def _eigenvectors(statistics: Tensor) -> Tensor:
    doubles = (statistics.cpu() if statistics.is_mps else statistics).double()  # Apple's GPUs have no float64
    vectors: Tensor = torch.linalg.eigh(doubles.nan_to_num()).eigenvectors.float().to(statistics.device).contiguous()
    return vectors
