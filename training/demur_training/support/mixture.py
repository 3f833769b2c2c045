"""The Mahalanobis distance to the nearest of several Gaussians, each inside one class."""

import torch
from torch import Tensor, nn

from demur_training.support.geometry import centroids, distinct, nearest

_MULTIPLICATIONS = 40_000
_MOST_GAUSSIANS = 64
_ROWS_A_DIMENSION = 8
_FEWEST_ROWS = 3


def within_scatter(groups: list[Tensor]) -> Tensor:
    """Return the covariance of points about the mean of their own group."""
    residuals = torch.cat([group - group.mean(dim=0) for group in groups]).double()
    return residuals.T @ residuals / len(residuals)


def by_class(points: Tensor, classes: Tensor) -> list[Tensor]:
    return [points[classes == label] for label in classes.unique()]


class Mixture(nn.Module):
    """It sees a broken relation between columns, which a plain distance barely notices."""

    whitening: Tensor
    shift: Tensor

    def __init__(self, points: Tensor, classes: Tensor, grain: Tensor) -> None:
        super().__init__()
        rows, self.width = points.shape
        groups = by_class(points, classes)
        # Each class gets a Gaussian of its own, unless that would cost several times the budget.
        if len(groups) * self.width**2 > 2 * _MULTIPLICATIONS:
            groups = [points]
        wanted = min(
            _MOST_GAUSSIANS,
            _MULTIPLICATIONS // self.width**2,
            rows // (_ROWS_A_DIMENSION * self.width),
        )
        clusters = [
            cluster
            for group in groups
            for cluster in by_class(
                group, nearest(group, centroids(group, round(wanted * len(group) / rows)))
            )
            if len(distinct(cluster)) >= _FEWEST_ROWS
        ] or [points]
        pooled = within_scatter(clusters)
        floor = torch.diag(grain.double() + 2e-4)
        whitenings = []
        for cluster in clusters:
            own = len(cluster) / (len(cluster) + self.width)
            covariance = own * within_scatter([cluster]) + (1 - own) * pooled + floor
            whitenings.append(torch.linalg.inv(torch.linalg.cholesky(covariance)).T)
        shifts = [-c.double().mean(dim=0) @ w for c, w in zip(clusters, whitenings, strict=True)]
        self.register_buffer("whitening", torch.cat(whitenings, dim=1).float())
        self.register_buffer("shift", torch.cat(shifts).float())

    def forward(self, points: Tensor) -> Tensor:
        whitened = torch.addmm(self.shift, points, self.whitening)
        whitened = whitened.reshape(-1, len(self.shift) // self.width, self.width)
        return ((whitened * whitened).sum(dim=2).amin(dim=1) + 1e-2).sqrt()
