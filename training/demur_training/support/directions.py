"""The support scores of frozen features, and of the layers before them."""

import torch
from torch import Tensor, nn

from demur_training.support.geometry import centroids, distinct, principal_axes
from demur_training.support.mixture import Mixture, by_class, within_scatter

_ROWS_A_CENTROID = 5
_FEWEST_ROWS = 3
_WHITENED_AXES = 384
_MIXTURE_AXES = 48
_VIEW_AXES = 32
_VIEW_CENTROIDS = 320
_VIEW_ROWS = 8_000


def unit(points: Tensor) -> Tensor:
    return points * ((points * points).sum(dim=1, keepdim=True) + 1e-12).rsqrt()


def class_centroids(points: Tensor, classes: Tensor, most: int) -> Tensor:
    """Every class gets an equal share, so that a rare one is not strange for being rare."""
    groups = [g for g in by_class(points, classes) if len(distinct(g)) >= _FEWEST_ROWS] or [points]
    share = max(1, most // len(groups))
    return torch.cat([centroids(g, min(share, len(g) // _ROWS_A_CENTROID)) for g in groups])


class Direction(nn.Module):
    """The log of the distance from a point's direction to the nearest centroid's.

    Hard but normal rows lie many times further out than easy ones. Without the logarithm they
    would outrank garbage that only an earlier layer can tell.
    """

    points: Tensor

    def __init__(self, points: Tensor, classes: Tensor, most: int) -> None:
        super().__init__()
        self.register_buffer("points", unit(class_centroids(unit(points), classes, most)).T)

    def forward(self, points: Tensor) -> Tensor:
        return (1.001 - (unit(points) @ self.points).amax(dim=1)).log()


class DirectionSupport(nn.Module):
    """Features to named distances. `collapsed` says that they were trained on these classes."""

    centre: Tensor
    whitening: Tensor
    mixture_axes: Tensor
    log_length: Tensor

    def __init__(self, features: Tensor, classes: Tensor, *, collapsed: bool) -> None:
        super().__init__()
        points = unit(features)
        centre, axes, variances = principal_axes(points, _WHITENED_AXES)
        # Directions in which a class varies little count for more.
        scatter = within_scatter(by_class((points - centre) @ axes, classes))
        spreads, turn = torch.linalg.eigh(scatter)
        whitening = turn / (spreads.clamp(min=0) + spreads.mean() + 1e-9).sqrt()
        self.register_buffer("centre", centre)
        self.register_buffer("whitening", axes @ whitening.float())
        self.register_buffer("log_length", _log_length(features).mean())
        self.raw = Direction(features, classes, 192 if collapsed else 1024)
        self.whitened = Direction(
            (points - centre) @ self.whitening, classes, 192 if collapsed else 1024
        )
        self.mixture = None
        if collapsed:
            scale = (spreads.sum() / min(len(variances), _MIXTURE_AXES) + 1e-9).sqrt().float()
            self.register_buffer("mixture_axes", axes[:, :_MIXTURE_AXES] / scale)
            reduced = (points - centre) @ self.mixture_axes
            self.mixture = Mixture(reduced, classes, torch.full_like(reduced[0], 0.03))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        centred = unit(features) - self.centre
        distances = {
            "direction" if self.mixture else "frozen_direction": self.raw(features),
            "whitened_direction": self.whitened(centred @ self.whitening),
            "length": (_log_length(features) - self.log_length).abs(),
        }
        if self.mixture:
            distances["class_mixture"] = self.mixture(centred @ self.mixture_axes).log()
        return distances


def _log_length(features: Tensor) -> Tensor:
    return ((features * features).sum(dim=1) + 1e-12).log() / 2


class ViewDistance(nn.Module):
    """The distance to the nearest centroid, in a view that training has not folded into classes.

    Centroids lie on the main axes, and what those leave out counts in full.
    """

    centre: Tensor
    weights: Tensor
    axes: Tensor
    points: Tensor
    lengths: Tensor

    def __init__(self, view: Tensor, classes: Tensor, *, by_column: bool) -> None:
        super().__init__()
        view, classes = view[:_VIEW_ROWS], classes[:_VIEW_ROWS]
        variances = view.var(dim=0)
        weights = 1 / (
            variances * by_column + 0.1 * variances.median() + 1e-6 * variances.mean() + 1e-12
        )
        weights /= (weights * variances).sum().clamp(min=1e-6)
        self.register_buffer("centre", view.mean(dim=0))
        self.register_buffer("weights", weights.sqrt())
        scaled = (view - self.centre) * self.weights
        self.register_buffer("axes", principal_axes(scaled, _VIEW_AXES)[1])
        points = class_centroids(scaled @ self.axes, classes, _VIEW_CENTROIDS)
        self.register_buffer("points", -2 * points.T)
        self.register_buffer("lengths", points.square().sum(dim=1) + 1e-2)

    def forward(self, view: Tensor) -> Tensor:
        scaled = (view - self.centre) * self.weights
        nearest = torch.addmm(self.lengths, scaled @ self.axes, self.points).amin(dim=1)
        return (nearest + (scaled * scaled).sum(dim=1)).sqrt()
