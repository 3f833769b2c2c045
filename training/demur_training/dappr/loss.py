"""The DAPPr loss.

Ni, Houssineau, Ong and Koniusz, "Possibilistic Predictive Uncertainty for Deep Learning",
ICML 2026, arXiv 2605.00600.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from demur_training.recipe import PUBLISHED_PENALTY

_LOG_EPSILON = math.log(1e-8)
_LARGEST_LOG_EVIDENCE = 15.0


def alpha_of(logits: Tensor, *, exponential: bool = False) -> Tensor:
    """Return 1 + softplus(z), as published, or 1 + exp(z)."""
    if exponential:
        return 1 + logits.clamp(max=_LARGEST_LOG_EVIDENCE).exp()
    return 1 + nn.functional.softplus(logits)


def bounded(alpha: Tensor, rows: int) -> Tensor:
    """Where classes do not overlap evidence grows without bound, but n rows give n rows' worth."""
    return 1 + (alpha - 1) / (1 + (alpha - 1).sum(dim=1, keepdim=True) / rows)


def log_ratio(alpha: Tensor, one_hot: Tensor) -> Tensor:
    """Return log(p* / (α / α₀)), where p* = (α − y + ε) / (α₀ − 1).

    p* is the distribution that maximises log-possibility plus cross-entropy. The ratio is close to
    1 at high evidence, where only `log1p` keeps any of its digits in float32.
    """
    total = alpha.sum(dim=-1, keepdim=True)
    return torch.log1p(-one_hot / alpha).clamp(min=_LOG_EPSILON) - torch.log1p(-1 / total)


def loss_of_alpha(alpha: Tensor, one_hot: Tensor, penalty: float | Tensor) -> Tensor:
    """Return α₀ log α₀ + Σ αₖ log(p*ₖ / αₖ) + λ ‖(1 − y) ⊙ α‖², with p* held constant.

    Shapes: `alpha` (..., classes), at least 1; `one_hot` broadcasts to it, and `penalty`, which is
    λ, to the result (...).
    """
    # The first two terms add up to Σ αₖ · log_ratioₖ, and log_ratio is also their gradient.
    fit = (alpha * log_ratio(alpha.detach(), one_hot)).sum(dim=-1)
    return fit + penalty * ((1 - one_hot) * alpha).square().sum(dim=-1)


def dappr_loss(
    logits: Tensor,
    target: Tensor,
    *,
    penalty: float = PUBLISHED_PENALTY,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Tensor:
    """The published loss, called like `torch.nn.functional.cross_entropy`. `penalty` is λ.

    Shapes: `logits` (rows, classes, ...); `target` class indices (rows, ...), or one-hot like
    the logits.
    """
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    # Half precision cannot hold 1 − 1/α.
    precise = logits.to(torch.promote_types(logits.dtype, torch.float32))
    alpha = alpha_of(precise).movedim(1, -1)
    if target.shape == logits.shape:
        one_hot, counted = target.movedim(1, -1), torch.ones_like(alpha[..., 0], dtype=torch.bool)
    elif target.shape == alpha.shape[:-1] and not target.is_floating_point():
        counted = target != ignore_index
        one_hot = nn.functional.one_hot(target.long() * counted, alpha.shape[-1])
    else:
        raise ValueError(
            f"For logits of the shape {tuple(logits.shape)}, target must be whole class indices of "
            f"the shape {tuple(alpha.shape[:-1])}, not {target.dtype} of {tuple(target.shape)}."
        )
    losses = loss_of_alpha(alpha, one_hot.to(alpha.dtype), penalty) * counted
    if reduction == "none":
        return losses
    return losses.sum() / counted.sum() if reduction == "mean" else losses.sum()
