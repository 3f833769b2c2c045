"""Train a whole torch module, demur's or a user's: by the DAPPr loss, or by squared error."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from demur.errors import InputError
from demur_training.dappr.classifier import penalties_for, ramp, tempered_log_loss
from demur_training.dappr.loss import alpha_of, loss_of_alpha
from demur_training.job import Job
from demur_training.media.adapters import network_input
from demur_training.media.small_cnn import SmallCnn, jittered
from demur_training.networks.fitting import Schedule, batches, fit

_BATCH_ROWS = 128
_VALIDATION_ROWS = 2_000
_UNDONE = torch.linspace(0, 1, 5)
_NEGLIGIBLE_LOSS = 0.002

type Loss = Callable[[Tensor, Tensor, float], Tensor]
"""Of a batch's outputs, its truth, and the share of training that is done."""


def train_module(
    job: Job,
    module: nn.Module,
    outputs: int,
    *,
    epochs: int | None = None,
    augments: bool = False,
    loss: Loss | None = None,
) -> None:
    """`augments` is for a `SmallCnn` that classifies: it jitters images, and repeats rare ones."""
    train, validation = job.train, job.validation.sample(_VALIDATION_ROWS)
    batch_rows = min(_BATCH_ROWS, max(16, len(train) // 8))
    steps_an_epoch = len(train) // batch_rows
    steps = min(max(300, 30 * steps_an_epoch), max(3_500, 3 * steps_an_epoch))
    steps = epochs * steps_an_epoch if epochs else steps
    pool = torch.arange(len(train), device=train.inputs.device)
    repeats = pool.new_ones(outputs)
    if augments:
        counts = torch.bincount(train.truth.cpu(), minlength=outputs).clamp(min=1)
        repeats = (counts.max() / counts).sqrt().round().to(pool)
        pool = pool.cpu().repeat_interleave(repeats[train.truth].cpu()).to(pool.device)
    drawn = batches(len(pool), batch_rows, pool.device)
    classifies = train.truth.ndim == 1
    objective = loss or (_dappr(job) if classifies else _squared_error)

    def run(inputs: Tensor) -> Tensor:
        found: Tensor = module(inputs)
        found = found[:, None] if found.ndim == 1 else found
        if found.shape[1:] != (outputs,):
            raise InputError(
                f"The network gives the shape {tuple(found.shape[1:])} for a row, and there are "
                f"{outputs} {'classes' if classifies else 'targets'}. Give it one output for each."
            )
        return found

    def training_loss(step: int) -> Tensor:
        rows = pool[next(drawn)]
        inputs = network_input(train.inputs[rows])
        return objective(
            run(jittered(inputs) if augments else inputs), train.truth[rows], step / steps
        )

    def validation_losses() -> list[float]:
        """One for each share of the repeats that is taken back out of the logits."""
        found = torch.cat([run(network_input(part)) for part in validation.inputs.split(250)])
        if loss or not classifies:
            return [objective(found, validation.truth, 1).item()]
        logits = found - _UNDONE.to(found.device)[:, None, None] * repeats.log()
        alphas = alpha_of(logits, exponential=job.recipe.exponential_evidence)
        return [tempered_log_loss(alpha, validation.truth).item() for alpha in alphas]

    schedule = Schedule(steps, batch_rows, rate=6e-3, decay=0.05, checks=10)
    fit(job, "Network", module, schedule, training_loss, lambda: min(validation_losses()))
    if augments and isinstance(module, SmallCnn):
        # Where classes overlap, the repeats skew the odds. Where they do not, they only help.
        losses = torch.tensor(validation_losses())
        undone = _UNDONE[: len(losses)][losses <= losses.min() + _NEGLIGIBLE_LOSS][0].item()
        module.last.bias.data -= undone * repeats.log()


def _dappr(job: Job) -> Loss:
    def loss(logits: Tensor, truth: Tensor, progress: float) -> Tensor:
        alpha = alpha_of(logits, exponential=job.recipe.exponential_evidence)
        one_hot = nn.functional.one_hot(truth, logits.shape[1]).float()
        return loss_of_alpha(alpha, one_hot, penalties_for(job)[0] * ramp(progress)).mean()

    return loss


def _squared_error(outputs: Tensor, truth: Tensor, _: float) -> Tensor:
    return (outputs - truth).square().mean()
