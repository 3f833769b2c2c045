"""The support scores of a row's inputs, and of a classifier's features for it."""

import torch
from torch import Tensor, nn

from demur_training.job import Rows, TableJob
from demur_training.networks.embedding import slots_of
from demur_training.support.critic import fit_critic
from demur_training.support.geometry import Standardiser, principal_axes, side_by_side
from demur_training.support.mixture import Mixture, by_class, within_scatter
from demur_training.support.neighbours import Neighbours
from demur_training.support.tails import Tails

SAMPLE_ROWS = 10_000
_INPUT_CENTROIDS = 512
_INPUT_CELLS = 32_768
_FEATURE_CENTROIDS = 384
_FEATURE_AXES = 48


class InputSupport(nn.Module):
    """Encoded rows to named distances. Dates and time counters play no part."""

    whitening: Tensor

    def __init__(self, job: TableJob, sample: Rows, classes: Tensor) -> None:
        super().__init__()
        wanted = job.recipe.distances
        self.critic = fit_critic(job) if "critic" in wanted else None
        self.numbers = self.mixture = self.neighbours = None
        slots = slots_of(job.schema, "number", gated_only=True)
        if not slots or not wanted & {"mixture", "neighbours"}:
            return
        standardiser = Standardiser(slots, job.train.inputs)
        self.numbers = nn.Sequential(standardiser, Tails(standardiser(sample.inputs)))
        points, grain = self.numbers(sample.inputs), standardiser.grain
        if "mixture" in wanted:
            self.mixture = Mixture(points, classes, grain)
        if "neighbours" in wanted:
            # Directions in which a class varies little count for more.
            scatter = within_scatter(by_class(points, classes)) + torch.diag(grain.double())
            variances, axes = torch.linalg.eigh(scatter)
            whitening = axes / (variances.clamp(min=0) + 0.02 * variances.mean() + 1e-4).sqrt()
            self.register_buffer("whitening", whitening.float())
            most = min(_INPUT_CENTROIDS, max(128, _INPUT_CELLS // len(slots)))
            self.neighbours = Neighbours(points @ self.whitening, most)

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        distances = {"critic": self.critic(inputs)} if self.critic else {}
        if self.numbers:
            points = self.numbers(inputs)
            if self.mixture:
                distances["mixture"] = self.mixture(points)
            if self.neighbours:
                distances["neighbours"] = self.neighbours(points @ self.whitening)
        return distances


class FeatureSupport(nn.Module):
    """Members' features (members, rows, width) to named distances. These find unseen classes."""

    centre: Tensor
    axes: Tensor

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        points = _unit_length(features)
        centre, axes, _ = principal_axes(points, min(_FEATURE_AXES, len(points) // 4))
        self.register_buffer("centre", centre)
        self.register_buffer("axes", axes)
        self.neighbours = Neighbours((points - centre) @ axes, _FEATURE_CENTROIDS)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        centred = _unit_length(features) - self.centre
        along = centred @ self.axes
        across = (centred * centred).sum(dim=1) - (along * along).sum(dim=1)
        return {
            "feature_neighbours": self.neighbours(along),
            "feature_residual": (across.clamp(min=0) + 1e-2).sqrt(),
        }


def _unit_length(features: Tensor) -> Tensor:
    # A network's features grow with its input, so their length says little about strangeness.
    return side_by_side(features * ((features * features).sum(dim=2, keepdim=True) + 1e-6).rsqrt())
