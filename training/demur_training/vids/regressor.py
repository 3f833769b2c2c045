"""Fit a VIDS head on a frozen backbone."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from demur_training.job import Job
from demur_training.networks.backbones import Backbone
from demur_training.networks.fitting import Schedule, fit
from demur_training.vids.features import Frozen, RegressionBackbone, fit_regression_backbone
from demur_training.vids.head import VidsHead, beta_at, bootstrap_counts, ridge_posterior

BETAS = (1.0, 0.01, 0.1, 5.0)
"""The candidates for the final β. The first is the documented one, and is kept in a near tie."""
_NEAR_TIE = 0.005  # nats a row
_DOCUMENTED_NOISE = 0.1
_HEAD_ROWS = 2_048
_RIDGE_ROWS = 50_000
_DOCUMENTED = Schedule(steps=300, batch_rows=_HEAD_ROWS, rate=1e-3, annealed=False)
_FROM_RIDGE = Schedule(steps=50, batch_rows=_HEAD_ROWS, rate=1e-2)


class VidsNetwork(nn.Module):
    """Encoded rows to the mean, noise variance and epistemic variance of standardised targets."""

    def __init__(self, backbone: RegressionBackbone, head: VidsHead) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        frozen = self.backbone(inputs)
        mean, variance = self.head(frozen.features)
        return mean, frozen.noise_shape * self.head.log_noise.exp(), variance + frozen.disagreement


def fit_regressor(job: Job, body: Backbone) -> tuple[VidsNetwork, dict[str, float]]:
    """Return the network, and what the validation rows chose for it."""
    backbone, step = fit_regression_backbone(job, body)
    sample = job.train.sample(_RIDGE_ROWS)
    frozen = Frozen(*map(torch.cat, zip(*map(backbone, sample.inputs.split(4096)), strict=True)))
    betas = BETAS[:1] if job.recipe.plain else BETAS
    if job.recipe.vids.beta is not None:
        betas = (job.recipe.vids.beta,)
    fitted = [fit_head(job, frozen, sample.truth, beta, plain=job.recipe.plain) for beta in betas]
    networks = [VidsNetwork(backbone, head) for head, _ in fitted]
    losses = [_validation_loss(job, network) for network in networks]
    best = losses.index(min(losses)) if min(losses) < losses[0] - _NEAR_TIE else 0
    return networks[best], {"beta": betas[best], "kl": fitted[best][1], "steps": step}


def fit_head(
    job: Job,
    frozen: Frozen,
    truth: Tensor,
    beta: float,
    *,
    plain: bool,
    schedule: Schedule | None = None,
) -> tuple[VidsHead, float]:
    """Maximise the ELBO over bootstrap environments. Return the head and its last KL term."""
    options = job.recipe.vids
    schedule = schedule or (_DOCUMENTED if plain else _FROM_RIDGE)
    schedule = replace(
        schedule, steps=options.epochs or schedule.steps, rate=options.lr or schedule.rate
    )
    environment_rows = options.bootstrap_fraction * len(job.train)
    start = None
    if not plain:
        start = ridge_posterior(frozen.features, truth, frozen.noise_shape, environment_rows)
    noise = options.noise_variance_init or (_DOCUMENTED_NOISE if plain else 1)
    head = VidsHead(
        frozen.features, truth.shape[1], start, noise, options.hidden_dim, options.jitter
    )
    rows = min(len(truth), schedule.batch_rows)
    counts = bootstrap_counts(rows, options.n_environments, options.bootstrap_fraction)
    counts = counts.to(truth.device)
    divergences: list[float] = []

    def loss(step: int) -> Tensor:
        # On a long table each step sees a sample of the rows, which stands in for all of them.
        chosen = torch.randperm(len(truth))[:rows] if rows < len(truth) else slice(None)
        log_likelihood, divergence = head.objective(
            frozen.features[chosen], truth[chosen], frozen.noise_shape[chosen], counts
        )
        divergences.append(divergence.mean().item())
        weight = beta_at(step / max(1, schedule.steps - 1), beta)
        elbo: Tensor = log_likelihood * (len(job.train) / rows) - weight * divergence
        return -elbo.mean() / environment_rows

    fit(job, f"VIDS head, β = {beta:g}", head, schedule, loss)
    return head, divergences[-1]


def _validation_loss(job: Job, network: VidsNetwork) -> float:
    """The Gaussian loss at the best common scale of the variance, which calibration will set."""
    mean, noise, variance = network(job.validation.inputs)
    total = noise + variance
    scale = ((job.validation.truth - mean).square() / total).mean(dim=0)
    return float((total * scale + 1e-12).log().mean() / 2)
