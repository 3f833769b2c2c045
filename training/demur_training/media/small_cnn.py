"""The network that small images train from scratch."""

import torch
from torch import Tensor, nn

LONGEST_SIDE = 64
_STRIDED_FROM = 41
_JITTER = 0.125


class SmallCnn(nn.Module):
    """(rows, channels, height, width) in 0 to 1, to `outputs` logits or targets."""

    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        height, width, channels = shape

        def block(inputs: int, filters: int, size: int, pool: bool, stride: int = 1) -> nn.Module:
            return nn.Sequential(
                nn.Conv2d(inputs, filters, size, stride, size // 2),
                # Pooling first leaves a quarter of the values for the next two layers.
                nn.MaxPool2d(2, ceil_mode=True) if pool else nn.Identity(),
                nn.BatchNorm2d(filters),
                nn.ReLU(inplace=True),
            )

        stride = 2 if max(height, width) >= _STRIDED_FROM else 1
        self.early = nn.Sequential(
            block(channels, 24, 5, True, stride), block(24, 48, 3, True), block(48, 48, 3, False)
        )
        self.late = nn.Sequential(block(48, 96, 3, True), nn.Flatten())
        with torch.no_grad():
            flat = self.late.eval()(self.early.eval()(torch.zeros(1, channels, height, width)))
        self.hidden = nn.Sequential(
            nn.Linear(flat.shape[1], 128),
            nn.BatchNorm1d(128),
            nn.ReLU(),
        )
        self.last = nn.Linear(128, outputs)
        self.train().to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        outputs: Tensor = self.last(self.hidden(self.late(self.early(images))))
        return outputs


def jittered(images: Tensor) -> Tensor:
    """Shift, turn and stretch each image a little. Nothing is mirrored: that can change a class."""
    noise = torch.rand(len(images), 2, 3, device=images.device) * 2 - 1
    transforms = torch.eye(2, 3, device=images.device) + _JITTER * noise
    grid = nn.functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
