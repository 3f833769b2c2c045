"""Scaling, distances, centroids and axes, which the support scores share."""

import numpy as np
import torch
from torch import Tensor, nn

from demur_training.networks.embedding import number_sample, zero_if_missing

_FEWEST_ROWS = 3
_LARGEST = 1e6  # Standard deviations. Their squares must stay within float32.
_SAMPLE_ROWS = 20_000


def side_by_side(features: Tensor) -> Tensor:
    """(members, rows, width) to (rows, members · width)."""
    return features.transpose(0, 1).flatten(1)


def nearest_few(points: Tensor, references: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the distances to, and indices of, the nearest references. Shapes: (points, count)."""
    partial = torch.addmm((references * references).sum(dim=1), points, -2 * references.T)
    partial, index = partial.topk(min(count, len(references)), largest=False)
    squares = partial + (points * points).sum(dim=1, keepdim=True)
    # Near zero a root would magnify the rounding that differs between batch sizes.
    return (squares.clamp(min=0) + 1e-2).sqrt(), index


def nearest(points: Tensor, references: Tensor) -> Tensor:
    """Return the index of each point's nearest reference."""
    lengths = references.square().sum(dim=1)
    parts = [torch.addmm(lengths, part, references.T, alpha=-2) for part in points.split(512)]
    return torch.cat([part.min(dim=1).indices for part in parts])


def distinct(points: Tensor) -> Tensor:
    """Drop repeats, keeping the order. Rows are compared by a rounded projection."""
    direction = torch.linspace(1, 2, points.shape[1], device=points.device).double().sqrt()
    keys = (points.double() @ direction).cpu().numpy().round(5)
    return points[np.sort(np.unique(keys, return_index=True)[1]).tolist()]


def centroids(points: Tensor, most: int, rounds: int = 5) -> Tensor:
    """Summarise shuffled points by k-means.

    A bundle holds no training row, so a cluster of fewer than three distinct points is merged.
    """
    points = distinct(points)
    centres = points[: max(1, min(most, len(points) // _FEWEST_ROWS))]
    for round_ in range(rounds + 1):
        owner = nearest(points, centres)
        counts = torch.bincount(owner, minlength=len(centres))
        centres = torch.zeros_like(centres).index_add_(0, owner, points) / counts[:, None]
        fewest = min(_FEWEST_ROWS, len(points)) if round_ >= rounds - 1 else 1
        centres = centres[counts >= fewest]
    return centres


def principal_axes(points: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the centre, the main axes as columns, and the variance along each, largest first."""
    centre = points.mean(dim=0)
    centred = points - centre
    variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(points))
    return centre, axes.flip(1)[:, :count].float(), variances.flip(0)[:count].clamp(min=0).float()


class Standardiser(nn.Module):
    """Numbers in standard deviations, not clipped. A missing one is estimated from the others."""

    slots: Tensor
    centre: Tensor
    scale: Tensor
    grain: Tensor
    """Each column's variance from rounding alone, below which no spread is believed."""
    low: Tensor
    high: Tensor
    estimator: Tensor

    def __init__(self, slots: list[int], inputs: Tensor) -> None:
        super().__init__()
        values = number_sample(inputs, slots)
        centre = values.nanmean(dim=0)
        known = zero_if_missing(values - centre)
        columns = [column[~column.isnan()].unique() for column in values.T]
        step = torch.stack([c.diff().median() if len(c) > 1 else c.new_ones(()) for c in columns])
        # A column of one or two values is a category in all but name: both values are usual,
        # however rare one is, and only what lies outside them counts.
        switches = torch.tensor([len(column) <= 2 for column in columns], device=inputs.device)
        scale = torch.where(switches, step, torch.maximum(known.std(dim=0), step / 2))
        self.register_buffer("slots", torch.tensor(slots, device=inputs.device))
        self.register_buffer("centre", centre.float())
        self.register_buffer("scale", scale.float())
        self.register_buffer("grain", ((step / scale).square() / 12).float())
        self.register_buffer("low", (known.amin(dim=0) / scale * switches).float())
        self.register_buffer("high", (known.amax(dim=0) / scale * switches).float())

        sample = (known / scale)[:: len(known) // _SAMPLE_ROWS + 1]
        identity = torch.eye(len(slots), device=inputs.device)
        precision = torch.linalg.inv(sample.T @ sample / len(sample) + 0.01 * identity)
        self.estimates = bool(values.isnan().any())
        estimator = identity - precision / precision.diag()
        self.register_buffer("estimator", estimator.float() if self.estimates else None)

    def forward(self, inputs: Tensor) -> Tensor:
        values = (inputs.index_select(1, self.slots) - self.centre) / self.scale
        known = zero_if_missing(values).clamp(-_LARGEST, _LARGEST)
        if self.estimates:
            known = torch.where(values.isnan(), known @ self.estimator, known)
        outside: Tensor = known - torch.clamp(known, self.low, self.high)
        return outside
