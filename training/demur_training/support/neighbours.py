"""Distance to the nearest centroids, relative to how far their own neighbours lie."""

import torch
from torch import Tensor, nn

from demur_training.support.geometry import centroids, nearest_few

_NEAREST = 2
_PRIOR_ROWS = 2


class Neighbours(nn.Module):
    """As in the local outlier factor, the local scale spares regions that are sparse but real."""

    points: Tensor
    radii: Tensor

    def __init__(self, points: Tensor, most: int) -> None:
        super().__init__()
        self.register_buffer("points", centroids(points, most))
        found = [nearest_few(part, self.points, 2 * _NEAREST) for part in points.split(1024)]
        distances, index = map(torch.cat, zip(*found, strict=True))
        reach = distances.mean(dim=1, keepdim=True).expand_as(distances).flatten()
        sums = torch.zeros_like(self.points[:, 0]).index_add_(0, index.flatten(), reach)
        counts = torch.bincount(index.flatten(), minlength=len(sums))
        self.register_buffer("radii", (sums + _PRIOR_ROWS * reach.mean()) / (counts + _PRIOR_ROWS))

    def forward(self, points: Tensor) -> Tensor:
        distances, index = nearest_few(points, self.points, _NEAREST)
        return distances.mean(dim=1) / self.radii[index].mean(dim=1)
