"""Put long-tailed columns on a logarithmic scale before distances are taken.

Otherwise the ordinary large values of one such column would be the strangest calibration rows, and
would set a threshold that outliers in every other column pass.
"""

import torch
from torch import Tensor, nn

from demur_training.networks.embedding import medians

_KURTOSIS = 15
_FEWEST_VALUES = 30
_LEAST_BULK = 0.1


class Tails(nn.Module):
    """Takes and returns standardised numbers."""

    long: Tensor
    centre: Tensor
    bulk: Tensor
    spread: Tensor

    def __init__(self, points: Tensor) -> None:
        super().__init__()
        centred = points - points.mean(dim=0)
        kurtosis = centred.pow(4).mean(dim=0) / (centred.square().mean(dim=0).square() + 1e-12)
        # A short scale that is nearly always at one end has a high kurtosis too, but no tail.
        values = (points.sort(dim=0).values.diff(dim=0) > 0).sum(dim=0) + 1
        self.register_buffer("long", (kurtosis > _KURTOSIS) & (values > _FEWEST_VALUES))
        self.register_buffer("centre", medians(points))
        bulk = (points - self.centre).abs().cpu().quantile(0.8, dim=0).clamp(min=_LEAST_BULK)
        self.register_buffer("bulk", bulk.to(points.device))
        self.register_buffer("spread", self._compressed(points).std(dim=0).clamp(min=1e-3))
        self.any_long = bool(self.long.any())

    def forward(self, points: Tensor) -> Tensor:
        if not self.any_long:
            return points
        return torch.where(self.long, self._compressed(points) / self.spread, points)

    def _compressed(self, points: Tensor) -> Tensor:
        # The inverse hyperbolic sine, from operators that every ONNX Runtime provider has.
        scaled = (points - self.centre) / self.bulk
        return scaled.sign() * (scaled.abs() + (scaled * scaled + 1).sqrt()).log()
