"""Weigh an ensemble's members by how they do together on validation rows."""

from collections.abc import Callable

import torch
from torch import Tensor

_ROUNDS = 4
_PULL_TO_EQUAL = 8.0


def blend_weights(outputs: Tensor, loss: Callable[[Tensor], Tensor]) -> Tensor:
    """Return weights that sum to 1, for `outputs` (members, rows, ...).

    Starting from one vote each, votes go to whichever member helps most. The gain must outweigh a
    pull towards equal weights that weakens with the number of rows, so few rows change little.
    """
    members, rows = outputs.shape[:2]

    def cost(votes: Tensor) -> float:
        weights = votes / votes.sum()
        uneven = members * (weights - 1 / members).square().sum()
        blended = torch.tensordot(weights, outputs, dims=1)
        return float(loss(blended).clamp(min=1e-9).log() + _PULL_TO_EQUAL * uneven / rows)

    votes = outputs.new_ones(members)
    for _ in range(_ROUNDS * members):
        best = min([votes, *(votes + torch.eye(members, device=votes.device))], key=cost)
        if best is votes:
            break
        votes = best
    return votes / votes.sum()
