"""A network that tells real rows from rows in which some cells came from other rows.

Every column keeps its own distribution in the fakes, so the critic learns which values go
together, and gains nothing by suspecting a value for being rare. It is the only score that sees
categories directly.
"""

import torch
from torch import Tensor, nn

from demur_training.job import TableJob
from demur_training.networks.embedding import Embedding
from demur_training.networks.ensemble import BatchedLinear, Ensemble
from demur_training.networks.fitting import Schedule, fit

_FEWEST_ROWS = 50
"""It would learn a smaller category's rows by heart, and then suspect every new one."""


class Critic(nn.Module):
    """Encoded rows to the log odds that they are fake."""

    def __init__(self, job: TableJob) -> None:
        super().__init__()
        embedding = Embedding(
            job.schema, job.train.inputs, most_bins=16, gated_only=True, fewest_rows=_FEWEST_ROWS
        )
        self.layers = nn.Sequential(
            embedding,
            Ensemble(1, [embedding.width, job.width, job.width]),
            BatchedLinear(1, job.width, 1, 0.1),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        odds: Tensor = self.layers(inputs)
        return odds.flatten()


def fakes(real: Tensor, donors: Tensor) -> Tensor:
    """Replace at least one cell of each row, and mostly only a few, by a random donor's."""
    draws = torch.rand_like(real)
    replaced = (draws < torch.rand_like(real[:, :1]).square()) | (draws == draws.amin(1, True))
    donated = donors.gather(0, torch.randint(len(donors), real.shape, device=real.device))
    return torch.where(replaced, donated, real)


def fit_critic(job: TableJob) -> Critic:
    inputs = job.train.inputs
    critic = Critic(job)
    schedule = Schedule(
        steps=min(800, max(200, len(inputs) // 20)), batch_rows=min(256, len(inputs))
    )

    def confusion(real: Tensor, fake: Tensor) -> Tensor:
        on_real, on_fake = critic(torch.cat([real, fake])).chunk(2)
        return (nn.functional.softplus(on_real) + nn.functional.softplus(-on_fake)).mean()

    def loss(_: int) -> Tensor:
        real = inputs[torch.randint(len(inputs), (schedule.batch_rows,), device=inputs.device)]
        return confusion(real, fakes(real, inputs))

    checks = job.validation.sample(1000).inputs
    checks = checks.repeat(1000 // len(checks), 1)
    faked = fakes(checks, inputs)
    fit(job, "Critic", critic, schedule, loss, lambda: confusion(checks, faked).item())
    return critic
