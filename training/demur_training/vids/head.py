"""The VIDS head: a Bayesian linear layer whose prior adapts to the query.

Slavutsky and Blei, "Quantifying Uncertainty in the Presence of Distribution Shifts", NeurIPS 2025,
arXiv 2506.18283. This is the variant that torchregress documents, in which the prior is a learned
network; in the paper it is an energy function.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

_FIRST_BETA = 0.01
_WARM_UP = 0.2
_QUERIES = 16
_LEAST_VARIANCE = 1e-6
_LOG_STD_LIMIT = 5.0


class Gaussian(NamedTuple):
    """A diagonal Gaussian over the weights θ. Shapes: (..., features + 1, targets)."""

    mean: Tensor
    std: Tensor


def kl_divergence(q: Gaussian, p: Gaussian) -> Tensor:
    """Return KL(q ‖ p), summed over the weights. Shape: (...)."""
    ratio = (q.std / p.std).square()
    return (ratio + ((q.mean - p.mean) / p.std).square() - 1 - ratio.log()).sum(dim=(-2, -1)) / 2


def beta_at(progress: float, final: float) -> float:
    """Hold β at 0.01 for the first fifth of training, then raise it linearly to `final`."""
    return _FIRST_BETA + (final - _FIRST_BETA) * max(0, progress - _WARM_UP) / (1 - _WARM_UP)


def with_intercept(features: Tensor) -> Tensor:
    return torch.cat([features, torch.ones_like(features[..., :1])], dim=-1)


def summarise(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean and spread of `values` (rows, n) under each row of `weights`."""
    shares = weights / weights.sum(dim=1, keepdim=True)
    mean = shares @ values
    return torch.cat(
        [mean, ((shares @ values.square() - mean.square()).clamp(min=0) + _LEAST_VARIANCE).sqrt()],
        dim=1,
    )


def ridge_posterior(features: Tensor, targets: Tensor, noise: Tensor, rows: float) -> Gaussian:
    """Return the ridge solution, with the spread that `rows` rows of this noise would leave."""
    design = with_intercept(features).double()
    gram = design.T @ design + torch.eye(design.shape[1], device=design.device) * 1e-2
    mean = torch.linalg.solve(gram, design.T @ targets.double())
    precision = design.square().T @ (1 / noise.double()) * rows / len(design)
    return Gaussian(mean.float(), (precision + 1).rsqrt().float())


class VidsHead(nn.Module):
    """Both networks give θ as an offset from `start`, in units of its spread."""

    start_mean: Tensor
    start_std: Tensor
    context: Tensor

    def __init__(
        self,
        features: Tensor,
        targets: int,
        start: Gaussian | None,
        noise: float,
        hidden: int = 64,
        jitter: float = 1e-6,
    ) -> None:
        super().__init__()
        self.jitter = jitter
        width = features.shape[1]
        shape = (width + 1, targets)

        def network(inputs: int) -> nn.Sequential:
            last = nn.Linear(hidden, 2 * math.prod(shape))
            if start:
                nn.init.zeros_(last.weight)
                nn.init.zeros_(last.bias)
            return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh() if start else nn.ReLU(), last)

        self.guide_network = network(2 * (width + targets))
        self.prior_network = network(3 * width)
        self.log_noise = nn.Parameter(torch.full((targets,), math.log(noise)))
        self.register_buffer("start_mean", start.mean if start else torch.zeros(shape))
        self.register_buffer("start_std", start.std if start else torch.ones(shape))
        self.register_buffer("context", summarise(features, features.new_ones(1, len(features))))

    def guide(self, feature_summary: Tensor, target_summary: Tensor) -> Gaussian:
        """q(θ | X, Y) for each environment."""
        return self._gaussian(self.guide_network(torch.cat([feature_summary, target_summary], -1)))

    def prior(self, feature_summary: Tensor, queries: Tensor) -> Gaussian:
        """p(θ | X, h) for each query h. The summary broadcasts against the queries."""
        summary = feature_summary.expand(*queries.shape[:-1], -1)
        return self._gaussian(self.prior_network(torch.cat([summary, queries], dim=-1)))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean μ·[h, 1] and the variance Σ σ²ⱼ [h, 1]²ⱼ, each (rows, targets)."""
        prior = self.prior(self.context, features)
        design = with_intercept(features)[:, :, None]
        return (prior.mean * design).sum(dim=1), (prior.std * design).square().sum(dim=1)

    def objective(
        self, features: Tensor, targets: Tensor, noise_shape: Tensor, counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return E_q log p(Yₑ | Xₑ, θ) and the mean KL(q ‖ p) over queries, for each environment.

        `counts` (environments, rows) says how often each environment holds each row. The noise
        variance of a row is its `noise_shape` (rows, targets) times a learned factor.
        """
        feature_summary = summarise(features, counts)
        q = self.guide(feature_summary, summarise(targets, counts))
        design = with_intercept(features)
        mean = torch.einsum("rf,eft->ert", design, q.mean)
        variance = torch.einsum("rf,eft->ert", design.square(), q.std.square())
        expected_square = (targets - mean).square() + variance
        noise = noise_shape * self.log_noise.exp() + self.jitter
        log_density = -(expected_square / noise + (2 * math.pi * noise).log()).sum(dim=2) / 2

        queries = features[torch.multinomial(counts, _QUERIES, replacement=True)]
        p = self.prior(feature_summary[:, None], queries)
        divergence = kl_divergence(Gaussian(q.mean[:, None], q.std[:, None]), p).mean(dim=1)
        return (log_density * counts).sum(dim=1), divergence

    def _gaussian(self, outputs: Tensor) -> Gaussian:
        offset, log_std = outputs.reshape(*outputs.shape[:-1], 2, *self.start_mean.shape).unbind(-3)
        std = self.start_std * log_std.clamp(-_LOG_STD_LIMIT, _LOG_STD_LIMIT).exp()
        return Gaussian(self.start_mean + self.start_std * offset, std)


def bootstrap_counts(rows: int, environments: int = 32, fraction: float = 0.3) -> Tensor:
    """Draw each environment's rows with replacement. Shape: (environments, rows)."""
    drawn = torch.randint(rows, (environments, max(2, round(fraction * rows))))
    return torch.zeros(environments, rows).scatter_add_(1, drawn, torch.ones(drawn.shape))
