"""What goes into a model. Users choose between two recipes; the ablation varies the fields."""

from dataclasses import dataclass
from numbers import Integral, Real

from demur.errors import InputError

PUBLISHED_PENALTY = 2e-4

INPUT_DISTANCES = frozenset({"mixture", "neighbours", "critic"})
FEATURE_DISTANCES = frozenset({"feature_neighbours", "feature_residual"})
OWN_DOUBT = "doubt"
"""The head's own epistemic uncertainty, as published: K/α₀ or the prior's variance."""
DOUBLED = frozenset({"frozen_direction", "class_mixture"})
"""The best single score on frozen features, and on trained ones. They count twice."""
DIRECTIONS = DOUBLED | {"direction", "whitened_direction", "hidden_direction", "early", "late"}
GUARDS = frozenset({"input", "length"})
"""These catch what is far off and blur what is near, so they count only in their tails."""


@dataclass(frozen=True)
class VidsOptions:
    """What is None is chosen by the recipe, or on validation rows."""

    hidden_dim: int = 64
    noise_variance_init: float | None = None
    jitter: float = 1e-6
    n_environments: int = 32
    bootstrap_fraction: float = 0.3
    epochs: int | None = None
    beta: float | None = None
    lr: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_count = name in ("hidden_dim", "n_environments", "epochs")
            if value is None and getattr(VidsOptions, name) is None:
                continue
            is_number = isinstance(value, Integral if is_count else Real)
            if not is_number or not (value > 0 or (value == 0 and name in ("beta", "jitter"))):
                kind = "whole number" if is_count else "number"
                raise InputError(f"{name} must be a positive {kind}, not {value!r}.")
        if self.bootstrap_fraction > 1:
            raise InputError(
                f"bootstrap_fraction must be at most 1, not {self.bootstrap_fraction}."
            )


@dataclass(frozen=True)
class Recipe:
    plain: bool = False
    """The heads as published, on an ordinary ReLU network."""
    members: int = 4
    dropout: float = 0.1
    binned: bool = True
    """Whether numbers get piecewise-linear embeddings."""
    muon: bool = True
    exponential_evidence: bool = True
    penalty: float | None = None
    """DAPPr's λ, unless validation rows are to choose it."""
    vids: VidsOptions = VidsOptions()
    distances: frozenset[str] = (
        INPUT_DISTANCES | FEATURE_DISTANCES | DIRECTIONS | GUARDS | {OWN_DOUBT}
    )


DEFAULT = Recipe()
PLAIN = Recipe(
    plain=True,
    members=1,
    dropout=0,
    binned=False,
    muon=False,
    exponential_evidence=False,
    penalty=PUBLISHED_PENALTY,
    distances=frozenset({OWN_DOUBT}),
)
