"""What lies under a head: the network for tables, or a light one on frozen features."""

import torch
from torch import Tensor, nn

from demur_training.job import Job, TableJob
from demur_training.networks.embedding import Embedding
from demur_training.networks.ensemble import BatchedLinear, Ensemble
from demur_training.networks.fitting import Schedule
from demur_training.support.geometry import principal_axes

CLASSIFIER_HIDDEN = 256
_MOST_FEATURES = 512
_SAMPLE_ROWS = 20_000


class Backbone(nn.Module):
    """A job's inputs to each member's features. Shape: (members, rows, width).

    Its schedule is in steps, never seconds, so that a seed gives one model on a busy machine.
    """

    members: int
    width: int
    schedule: Schedule


class TableBackbone(Backbone):
    def __init__(self, job: TableJob) -> None:
        super().__init__()
        recipe = job.recipe
        self.members, self.width, self.schedule = recipe.members, job.width, _table_schedule(job)
        self.embedding = Embedding(
            job.schema, job.train.inputs, most_bins=64 * recipe.binned, robust=not recipe.plain
        )
        sizes = [self.embedding.width, *[job.width] * 3]
        self.ensemble = Ensemble(recipe.members, sizes, recipe.dropout, relu=recipe.plain)
        if self.embedding.bins and recipe.members > 1:
            # Some tables are smooth and some have steps, so members differ in how they use bins.
            gains = torch.logspace(-1, 0, recipe.members)[:, None, None]
            self.ensemble.input_gain.data[:, :, -self.embedding.bins_width :] = gains

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.ensemble(self.embedding(inputs))
        return features


def _table_schedule(job: Job) -> Schedule:
    rows = len(job.train)
    batch_rows = min(512 if rows < 100_000 else 1024, max(64, rows // 4), rows)
    steps = min(max(300, 50 * rows // batch_rows), max(1000, 5 * rows // batch_rows))
    if job.recipe.muon:
        return Schedule(steps, batch_rows)
    # Adam needs more steps, and they cost less.
    return Schedule(2 * steps, min(batch_rows, 256))


class FeatureBackbone(Backbone):
    """The first `count` inputs, scaled, beside one hidden layer on them.

    Good features need little more than a linear head, so it is regularised hard.
    """

    centre: Tensor
    scale: Tensor
    axes: Tensor | None

    def __init__(self, job: Job, count: int, *, classifies: bool) -> None:
        super().__init__()
        rows = len(job.train)
        features = job.train.sample(_SAMPLE_ROWS).inputs[:, :count]
        axes = principal_axes(features, _MOST_FEATURES)[1] if count > _MOST_FEATURES else None
        self.register_buffer("centre", features.mean(dim=0))
        self.register_buffer("scale", features.var(dim=0).mean().sqrt().clamp(min=1e-12))
        self.register_buffer("axes", axes)
        kept, hidden = min(count, _MOST_FEATURES), CLASSIFIER_HIDDEN if classifies else 64
        self.members = 1 if classifies else min(2, job.recipe.members)
        self.width = kept + hidden
        self.dropout = nn.Dropout(0.3 if classifies else 0.05)
        self.hidden = BatchedLinear(self.members, kept, hidden)
        steps = max(400, min(15 * rows, max(10**6, 3 * rows)) // 256)
        self.schedule = Schedule(steps, min(256, rows), rate=2e-3, decay=min(1, 1000 / steps))

    def forward(self, inputs: Tensor) -> Tensor:
        features = (inputs[:, : len(self.centre)] - self.centre) / self.scale
        if self.axes is not None:
            features = features @ self.axes
        features = self.dropout(features).expand(self.members, -1, -1)
        return torch.cat([features, nn.functional.silu(self.hidden(features))], dim=2)
