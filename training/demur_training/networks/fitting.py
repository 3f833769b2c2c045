"""The one training loop."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from demur.errors import TrainingError
from demur_training.job import Job
from demur_training.networks.ensemble import Ensemble
from demur_training.networks.muon import Muon

_MUON_RATE = 0.02
_WEIGHT_DECAY = 0.1
_PATIENCE = 8


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_rows: int
    rate: float = 4e-3
    """Adam's, for all that Muon does not train."""
    annealed: bool = True
    decay: float = 0
    """Of Adam's weight matrices."""
    checks: int = 20
    """How often the validation rows are looked at."""

    def share_of_rate(self, step: int) -> float:
        """Warm up over the first twentieth, and fall to zero over the last seven tenths."""
        if not self.annealed:
            return 1
        return min(1, (step + 1) / (0.05 * self.steps), (self.steps - step) / (0.7 * self.steps))


def batches(rows: int, size: int, device: torch.device) -> Iterator[Tensor]:
    """Yield row indices without end, reshuffling after each pass."""
    while True:
        yield from torch.randperm(rows, device=device)[: rows - rows % size].split(size)


def fit(
    job: Job,
    stage: str,
    network: nn.Module,
    schedule: Schedule,
    loss: Callable[[int], Tensor],
    validation_loss: Callable[[], float] | None = None,
) -> int:
    """Minimise `loss(step)`, and return the step whose weights are kept.

    With `validation_loss`, that is the step at which it was lowest, and training ends early once
    it has long stopped falling.
    """
    network.to(job.train.inputs.device).train()
    ensembles = [part for part in network.modules() if isinstance(part, Ensemble)]
    matrices = [m for ensemble in ensembles for m in ensemble.matrices()] if job.recipe.muon else []
    muon = Muon(matrices, _WEIGHT_DECAY)
    others = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
    groups = [
        {"params": [p for p in others if p.squeeze().ndim > 1], "weight_decay": schedule.decay},
        {"params": [p for p in others if p.squeeze().ndim <= 1], "weight_decay": 0},
    ]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)
    interval = max(1, schedule.steps // schedule.checks)
    lowest, best_step, best_weights = math.inf, schedule.steps, None
    for step in job.steps(schedule.steps, stage):
        value = loss(step)
        if not value.isfinite():
            raise TrainingError(
                f"{stage}: the loss became {value.item()} at step {step + 1}, so nothing was "
                "written. Look for extreme values in the data, or try another --seed."
            )
        network.zero_grad()
        value.backward()
        share = schedule.share_of_rate(step)
        for group in adam.param_groups:
            group["lr"] = schedule.rate * share
        adam.step()
        muon.step(_MUON_RATE * share)
        if validation_loss and (schedule.steps - step - 1) % interval == 0:
            network.eval()
            with torch.no_grad():
                current = validation_loss()
            network.train()
            if current < lowest:
                lowest, best_step = current, step + 1
                best_weights = copy.deepcopy(network.state_dict())
            # A loss that only hovers will still fall as the rate does, so it must be clearly worse.
            elif step + 1 - best_step >= _PATIENCE * interval and current > lowest + 0.03 * abs(
                lowest
            ):
                break
    if best_weights:
        network.load_state_dict(best_weights)
    network.eval().requires_grad_(False)
    return best_step
