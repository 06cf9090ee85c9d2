"""SOAP (Vyas and others, 2024): Adam, run in the eigenbasis of each matrix's gradient statistics."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.9, 0.99
STEPS_PER_BASIS = 20
LARGEST_SIDE = 1024  # the eigenvectors of a larger matrix take too long
LARGEST_GRADIENT = 2.0  # times the usual norm: one wild sample would otherwise push in every direction at once


def _suits(parameter: Tensor) -> bool:
    return parameter.ndim == 2 and max(parameter.shape) <= LARGEST_SIDE and parameter.dtype == torch.float32


class SOAP(torch.optim.Optimizer):
    """The optimiser SOAP (Vyas and others, 2024): Adam, run in the eigenbasis of each matrix's gradient statistics.

    It applies to float32 matrices with at most 1,024 rows and columns. All other parameters are updated by AdamW.

    Args:
        params: The parameters, or groups of parameters, as for any torch optimiser.
        lr: The learning rate.
        betas: The decay rates of the gradient's running mean, and of its running second moments.
        eps: Added to the denominator of each update, for numerical stability.
        weight_decay: Decoupled weight decay, as in AdamW.

    Example:
        >>> import torch
        >>> layer = torch.nn.Linear(4, 2)
        >>> optimizer = SOAP(layer.parameters(), lr=0.01)
        >>> layer(torch.ones(8, 4)).square().mean().backward()
        >>> optimizer.step()
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 3e-3,
        betas: tuple[float, float] = (MOMENTUM, DECAY),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "fused": True})
        others = [{"params": [each for each in group["params"] if not _suits(each)]} for group in self.param_groups]
        self._adam = torch.optim.AdamW(others, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the parameters from their gradients. `closure` is ignored."""
        self._adam.state = self.state
        for group, others in zip(self.param_groups, self._adam.param_groups, strict=True):
            others.update({name: group[name] for name in ("lr", "betas", "eps", "weight_decay")})
            for matrix in group["params"]:
                if _suits(matrix) and matrix.grad is not None:
                    self._step_matrix(matrix, matrix.grad, group)
        self._adam.step()

    def _step_matrix(self, matrix: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[matrix]
        rate = float(group["lr"])
        momentum, decay = group["betas"]
        if not state:
            state.update(step=0, mean=torch.zeros_like(matrix), square=torch.zeros_like(matrix))
            state.update(rows=gradient @ gradient.T, columns=gradient.T @ gradient)
        usual = state["rows"].trace().sqrt() + 1e-6
        gradient = gradient * (LARGEST_GRADIENT * usual / gradient.norm()).clamp(max=1)
        state["rows"].addmm_(gradient, gradient.T, beta=decay, alpha=1 - decay)
        state["columns"].addmm_(gradient.T, gradient, beta=decay, alpha=1 - decay)
        if state["step"] % STEPS_PER_BASIS == 0:
            # Eigenvectors are sorted by eigenvalue, so the second moments so far roughly fit the new basis.
            state.update(left=_eigenvectors(state["rows"]), right=_eigenvectors(state["columns"]))
        state["step"] += 1

        left, right = state["left"], state["right"]
        state["mean"].lerp_(gradient, 1 - momentum)
        state["square"].lerp_((left.T @ gradient @ right).square_(), 1 - decay)
        direction = (left.T @ state["mean"] @ right).div_(state["square"].sqrt().add_(group["eps"]))
        unbiased = (1 - decay ** state["step"]) ** 0.5 / (1 - momentum ** state["step"])
        direction.mul_(unbiased).clamp_(-1, 1)  # where the basis has just turned, a square may be far too small
        matrix.addmm_(left @ direction, right.T, beta=1 - rate * group["weight_decay"], alpha=-rate)


def _eigenvectors(statistics: Tensor) -> Tensor:
    doubles = (statistics.cpu() if statistics.is_mps else statistics).double()  # Apple's GPUs have no float64
    vectors: Tensor = torch.linalg.eigh(doubles.nan_to_num()).eigenvectors.float().to(statistics.device).contiguous()
    return vectors
