"""The small modules that fit a network between encoded rows and a head."""

import math

import torch
from torch import Tensor, nn

_MOST_VALUES = 1_024


def network_input(inputs: Tensor) -> Tensor:
    """Images reach a network as torchvision's ToTensor gives them: channels first, in 0 to 1."""
    return (inputs.float() / 255).permute(0, 3, 1, 2) if inputs.dtype == torch.uint8 else inputs


def flat_features(values: Tensor) -> Tensor:
    """Average feature maps (rows, features, height, width) and tokens (rows, tokens, features)."""
    if values.ndim == 3:
        return values.mean(dim=1)
    return values.flatten(2).mean(dim=2) if values.ndim > 3 else values.unsqueeze(-1).flatten(1)


def coarse(values: Tensor) -> Tensor:
    """Average neighbouring values until few are left, and flatten them."""
    if values.ndim == 4:
        height, width = map(int, values.shape[2:])
        step = math.ceil(math.sqrt(int(values[0].numel()) / _MOST_VALUES))
        values = nn.functional.avg_pool2d(
            values, (min(step, height), min(step, width)), ceil_mode=True
        )
    values = values.flatten(1)
    if (step := math.ceil(int(values.shape[1]) / _MOST_VALUES)) > 1:
        values = nn.functional.avg_pool1d(values[:, None], step, ceil_mode=True)[:, 0]
    return values


class NetworkInput(nn.Module):
    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        return {"scaled": network_input(inputs)}


class InputView(nn.Module):
    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        return {"view": coarse(network_input(inputs))}


class FlatFeatures(nn.Module):
    def forward(self, values: Tensor) -> dict[str, Tensor]:
        return {"features": flat_features(values)}
