"""Fit the backbone that a VIDS head stands on, and freeze it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from demur_training.job import Job
from demur_training.networks.backbones import Backbone
from demur_training.networks.blending import blend_weights
from demur_training.networks.ensemble import BatchedLinear
from demur_training.networks.fitting import batches, fit
from demur_training.support.geometry import principal_axes, side_by_side

_COMPONENTS = 15
_NOISE_WEIGHT = 0.2
_LOG_NOISE_RANGE = (-12.0, 8.0)
_SAMPLE_ROWS = 8_000


class Frozen(NamedTuple):
    """Shapes: (rows, width) for the features, else (rows, targets)."""

    features: Tensor
    noise_shape: Tensor
    disagreement: Tensor
    """The variance of the members' own predictions."""


class RegressionBackbone(nn.Module):
    """The members' blended prediction and the main axes of their features, as one short vector."""

    blend: Tensor
    centre: Tensor
    axes: Tensor

    def __init__(self, job: Job, backbone: Backbone) -> None:
        super().__init__()
        self.plain = job.recipe.plain
        self.backbone = backbone
        self.head = BatchedLinear(
            backbone.members, backbone.width, 2 * job.train.truth.shape[1], 0.1
        )

    def members(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each member's features, mean and log noise variance."""
        features = self.backbone(inputs)
        mean, log_noise = self.head(features).chunk(2, dim=2)
        return features, mean, log_noise.clamp(*_LOG_NOISE_RANGE)

    def forward(self, inputs: Tensor) -> Frozen:
        features, means, log_noise = self.members(inputs)
        mean = (means * self.blend[:, None, None]).sum(dim=0)
        disagreement = (means - mean).square().mean(dim=0)
        if self.plain:
            return Frozen(features[0], torch.ones_like(mean), disagreement)
        components = (side_by_side(features) - self.centre) @ self.axes
        return Frozen(torch.cat([mean, components], 1), log_noise.mean(dim=0).exp(), disagreement)


def fit_regression_backbone(job: Job, backbone: Backbone) -> tuple[RegressionBackbone, int]:
    """Return the frozen backbone, and the step at which it was best."""
    train, validation = job.train, job.validation
    network = RegressionBackbone(job, backbone)
    schedule = backbone.schedule
    drawn = batches(len(train), schedule.batch_rows, train.inputs.device)

    def loss(_: int) -> Tensor:
        rows = next(drawn)
        _features, mean, log_noise = network.members(train.inputs[rows])
        squares = (mean - train.truth[rows]).square()
        if job.recipe.plain:
            return squares.mean()
        # The noise learns from the errors but cannot excuse them, which would cost accuracy. The
        # logarithm keeps the two terms, and several targets, in balance however small errors get.
        noise_loss = (squares.detach() / log_noise.exp() + log_noise).mean()
        return (squares.mean(dim=1) + 1e-6).log().mean() + _NOISE_WEIGHT * noise_loss

    def error(mean: Tensor) -> Tensor:
        return ((mean - validation.truth).square().mean(dim=0) + 1e-9).log().mean().exp()

    def validation_loss() -> float:
        return error(network.members(validation.inputs)[1].mean(dim=0)).item()

    step = fit(job, "Backbone", network, schedule, loss, validation_loss)
    network.register_buffer("blend", blend_weights(network.members(validation.inputs)[1], error))
    features = side_by_side(network.members(train.sample(_SAMPLE_ROWS).inputs)[0])
    centre, axes, variances = principal_axes(features, min(_COMPONENTS, len(features) // 10))
    network.register_buffer("centre", centre)
    network.register_buffer("axes", axes / (variances + 1e-3 * variances[0] + 1e-9).sqrt())
    return network, step
