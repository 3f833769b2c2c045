"""Muon (Jordan et al. 2024), for a batch of weight matrices.

It steps along the momentum made orthogonal. torch's own takes single matrices only, and computes
in bfloat16, which most CPUs do slowly.
"""

import torch
from torch import Tensor

_MOMENTUM = 0.9
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 4


def orthogonalised(matrices: Tensor) -> Tensor:
    """Push the singular values of each (rows, columns) matrix towards 1, by Newton and Schulz."""
    tall = matrices.shape[1] > matrices.shape[2]
    result = matrices.mT if tall else matrices
    result = result / (torch.linalg.matrix_norm(result, keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        result = torch.baddbmm(result, polynomial, result, beta=_LINEAR)
    return result.mT if tall else result


class Muon:
    def __init__(self, weights: list[Tensor], decay: float) -> None:
        self._weights = weights
        self._momenta = [torch.zeros_like(weight) for weight in weights]
        self._decay = decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weight, momentum in zip(self._weights, self._momenta, strict=True):
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM))
            widening = max(1, weight.shape[2] / weight.shape[1]) ** 0.5
            weight.mul_(1 - rate * self._decay).add_(direction, alpha=-rate * widening)
