"""How wrong a regressor may be away from its data.

Bootstrap environments never leave the data, so they cannot teach the prior that. These two measures
supply it: how far a row lies from the data, and how much of a trend the clipped inputs have lost.
"""

import torch
from torch import Tensor, nn

from demur_training.job import TableJob
from demur_training.networks.embedding import medians, number_sample, slots_of
from demur_training.support.geometry import Standardiser, centroids, nearest_few
from demur_training.vids.regressor import VidsNetwork

_SAMPLE_ROWS = 4_000
_NEIGHBOURS = 5
_CENTROIDS = 256
_EVEN_SHARE = 0.2
"""A column that never mattered inside the data may yet matter outside it."""
_CONSTANT_SHARE = 0.5
"""Of a column that never varied nothing is known, so any change in it counts for this much."""
_RIDGE = 0.03
_LONGEST_TREND = 3.0  # standard deviations


class Extrapolation(nn.Module):
    limit: Tensor
    weights: Tensor
    points: Tensor
    low: Tensor
    high: Tensor
    slopes: Tensor

    def __init__(self, job: TableJob, network: VidsNetwork, slots: list[int]) -> None:
        super().__init__()
        self.standardiser = Standardiser(slots, job.train.inputs)
        sample = job.train.sample(_SAMPLE_ROWS)
        cells = number_sample(job.train.inputs, slots)
        constant = ((cells == medians(cells)) | cells.isnan()).all(dim=0)
        shares = (1 - _EVEN_SHARE) * _importance(network, sample.inputs, slots)
        shares += _EVEN_SHARE / len(slots) + _CONSTANT_SHARE * constant
        self.register_buffer("limit", torch.where(constant, 1, torch.inf))
        self.register_buffer("weights", shares.sqrt())

        values = self.standardiser(sample.inputs)
        self.register_buffer("points", centroids(values * self.weights, _CENTROIDS))
        ends = [self.standardiser(part).aminmax(dim=0) for part in job.train.inputs.split(20_000)]
        low, high = torch.stack([end for pair in ends for end in pair]).aminmax(dim=0)
        self.register_buffer("low", low)
        self.register_buffer("high", high)
        gram = values.T @ values + _RIDGE * len(values) * torch.eye(len(slots), device=low.device)
        self.register_buffer("slopes", torch.linalg.solve(gram, values.T @ sample.truth))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the remoteness (rows,) and the lost trend (rows, targets).

        Remoteness is the mean distance to the nearest centroids, with columns weighted by their
        importance. The trend is what a linear fit would add beyond the training range.
        """
        values = torch.clamp(self.standardiser(inputs), -self.limit, self.limit)
        distances, _ = nearest_few(values * self.weights, self.points, _NEIGHBOURS)
        beyond = values - torch.clamp(values, self.low, self.high)
        return distances.mean(dim=1), beyond.clamp(-_LONGEST_TREND, _LONGEST_TREND) @ self.slopes


def fit_extrapolation(job: TableJob, network: VidsNetwork) -> Extrapolation | None:
    """Return None for a table without numbers, in which nothing is far from anything."""
    slots = slots_of(job.schema, "number", gated_only=True)
    return Extrapolation(job, network, slots) if slots else None


def _importance(network: VidsNetwork, inputs: Tensor, slots: list[int]) -> Tensor:
    """Return each column's share of the change in predictions when it is shuffled."""
    probe = inputs[: max(32, min(512, 30_000 // len(slots)))]
    usual = network(probe)[0]
    changes = []
    for slot in slots:
        shuffled = probe.clone()
        shuffled[:, slot] = probe[:, slot].roll(1)
        changes.append((network(shuffled)[0] - usual).square().mean() + 1e-12)
    importance = torch.stack(changes)
    return importance / importance.sum()
