"""Several small networks that run as one, in batched matrix products."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class BatchedLinear(nn.Module):
    """(members, rows, inputs) to (members, rows, outputs), with a weight matrix for each member."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        bound = gain / inputs**0.5
        self.weight = nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, 1, outputs).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class Ensemble(nn.Module):
    """Perceptrons without heads. (rows, inputs), or one such for each member, to their features."""

    def __init__(
        self, members: int, sizes: list[int], dropout: float = 0, *, relu: bool = False
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.activation = nn.ReLU() if relu else nn.SiLU()
        self.input_gain = nn.Parameter(torch.ones(members, 1, sizes[0]))
        self.layers = nn.ModuleList(BatchedLinear(members, *pair) for pair in pairwise(sizes))

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs * self.input_gain
        for depth, layer in enumerate(self.layers):
            if depth and self.training and self.dropout:
                # Members share one mask, since drawing it costs as much as a layer.
                kept = torch.rand_like(hidden[0]) > self.dropout
                hidden = hidden * (kept / (1 - self.dropout))
            hidden = self.activation(layer(hidden))
        return hidden

    def matrices(self) -> list[Tensor]:
        return [weight for name, weight in self.layers.named_parameters() if "weight" in name]
