"""Fit a backbone with a DAPPr head."""

import math

import torch
from torch import Tensor, nn

from demur_training.dappr.loss import alpha_of, bounded, loss_of_alpha
from demur_training.job import Job
from demur_training.networks.backbones import Backbone
from demur_training.networks.blending import blend_weights
from demur_training.networks.ensemble import BatchedLinear
from demur_training.networks.fitting import batches, fit

_PENALTIES_TIMES_ROWS = (0.3, 0.03, 3.0)
"""λ is a prior against evidence, so it fades as rows are added. The first is kept in a near tie."""
_NEAR_TIE = 0.98
_RAMP = 0.2
_VALIDATION_CELLS = 200_000


class DapprNetwork(nn.Module):
    """Encoded rows to α. While it trains, each member has one head for each candidate λ."""

    blend: Tensor

    def __init__(self, job: Job, backbone: Backbone, classes: int, penalties: list[float]) -> None:
        super().__init__()
        members = backbone.members
        self.classes = classes
        self.rows = len(job.train)
        self.exponential = job.recipe.exponential_evidence
        self.backbone = backbone
        self.head = BatchedLinear(members, backbone.width, len(penalties) * classes, gain=0.1)
        self.register_buffer("blend", torch.full((members,), 1 / members))
        if self.exponential:
            # Where labels are noisy, the loss is lowest at a total evidence of about λ^(-1/3).
            start = torch.tensor(penalties).pow(-1 / 3).div(classes).clamp(min=1).log()
            self.head.bias.data[:] = start.repeat_interleave(classes)

    def member_logits(self, features: Tensor) -> Tensor:
        """Shape: (members, rows, heads, classes)."""
        logits: Tensor = self.head(features)
        return logits.reshape(*logits.shape[:2], -1, self.classes)

    def alpha(self, logits: Tensor) -> Tensor:
        return alpha_of(logits, exponential=self.exponential)

    def keep_head(self, index: int) -> None:
        own = slice(index * self.classes, (index + 1) * self.classes)
        for parameter in self.head.parameters():
            parameter.data = parameter.data[:, :, own].contiguous()

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return α (rows, classes) and the backbone's features."""
        features = self.backbone(inputs)
        alpha = self.alpha((self.head(features) * self.blend[:, None, None]).sum(dim=0))
        return bounded(alpha, self.rows) if self.exponential else alpha, features


def penalties_for(job: Job) -> list[float]:
    """Return the candidates for λ, the likeliest first."""
    if job.recipe.penalty is not None:
        return [job.recipe.penalty]
    return [weight / len(job.train) for weight in _PENALTIES_TIMES_ROWS]


def ramp(progress: float) -> float:
    """Return the share of λ that applies, early in training."""
    return min(1, progress / _RAMP)


def fit_classifier(
    job: Job, backbone: Backbone, classes: int
) -> tuple[DapprNetwork, dict[str, float]]:
    """Return the network, and what the validation rows chose for it."""
    train, device = job.train, job.train.inputs.device
    penalties = penalties_for(job)
    network = DapprNetwork(job, backbone, classes, penalties)
    schedule = backbone.schedule
    drawn = batches(len(train), schedule.batch_rows, device)
    penalty = torch.tensor(penalties, device=device)
    validation = job.validation.sample(max(1000, _VALIDATION_CELLS // classes))

    def loss(step: int) -> Tensor:
        rows = next(drawn)
        alpha = network.alpha(network.member_logits(network.backbone(train.inputs[rows])))
        one_hot = nn.functional.one_hot(train.truth[rows], classes).float()[:, None]
        return loss_of_alpha(alpha, one_hot, penalty * ramp(step / schedule.steps)).mean()

    def validation_logits() -> Tensor:
        return network.member_logits(network.backbone(validation.inputs))

    def log_loss(logits: Tensor) -> Tensor:
        return tempered_log_loss(network.alpha(logits), validation.truth)

    step = fit(
        job,
        "Classifier",
        network,
        schedule,
        loss,
        lambda: log_loss(validation_logits()[:, :, 0].mean(dim=0)).item(),
    )
    logits = validation_logits()
    losses = [log_loss(head).item() for head in logits.mean(dim=0).unbind(dim=1)]
    best = losses.index(min(losses)) if min(losses) < _NEAR_TIE * losses[0] else 0
    network.keep_head(best)
    network.blend = blend_weights(logits[:, :, best], log_loss)
    return network, {"lambda": penalties[best], "steps": step}


def tempered_log_loss(alpha: Tensor, truth: Tensor) -> Tensor:
    """The log loss at the best of a few temperatures, as calibration will later bring about."""
    inverse = torch.logspace(math.log10(0.5), math.log10(3), 10, device=alpha.device)
    scores = (alpha - 0.98).log() * inverse[:, None, None]
    losses = scores.logsumexp(dim=2) - scores[:, torch.arange(len(truth)), truth]
    return losses.mean(dim=1).min()
