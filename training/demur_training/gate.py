"""Fit how the graph's distances add up to one score."""

import math
from collections.abc import Callable

import numpy as np

from demur.arrays import Floats, Outputs
from demur.schema.manifest import Gate, Scale
from demur.scoring.strangeness import EDGE, Allowances, TotalSurprise, category_positions
from demur_training.media.features import FeatureDataset
from demur_training.recipe import DOUBLED, GUARDS
from demur_training.tables.dataset import Dataset

_LEAST_SPREAD = 0.05
"""Where most rows tie, rounding must not pass for strangeness."""
_ALLOWANCE_ROWS = 50_000
_ALLOWANCE_ROUNDS = 4
_PRIOR_ROWS = 5
_GUARDS_FROM = 5  # The surprise of about one normal row in 150.


def fit_gate(
    dataset: Dataset | FeatureDataset, run: Callable[[Floats], Outputs], names: frozenset[str]
) -> Gate:
    """`run` is the exported graph, and `names` are its outputs that may count as distances."""
    checks = dataset.inputs[dataset.split.validation]
    outputs = run(checks)
    distances = {name: _scale(values) for name, values in outputs.items() if name in names}
    for name in GUARDS & distances.keys():
        distances[name] = _rescaled(distances[name], less=_GUARDS_FROM)
    for name in DOUBLED & distances.keys():
        distances[name] = _rescaled(distances[name], times=2)
    surprise, allowances = TotalSurprise(distances), {}
    if isinstance(dataset, Dataset):
        allowances = _fit_allowances(dataset, lambda rows: surprise(run(rows)))
    total = surprise(outputs)
    total = Allowances(allowances, dataset.schema).applied(total, checks)
    knots, surprises = [0.0], [0.0]
    for halvings in range(1, int(math.log2(len(total))) + 1):
        knot = float(np.quantile(total, 1 - 0.5**halvings))
        knots.append(max(knot, knots[-1] + 4 * _LEAST_SPREAD))
        surprises.append(halvings * math.log(2))
    return Gate(
        distances=distances,
        allowances=allowances,
        spread=_scale(total, 1).spread,
        knots=knots,
        surprises=surprises,
    )


def _fit_allowances(dataset: Dataset, total: Callable[[Floats], Floats]) -> dict[str, list[float]]:
    """Fit the usual total as a product of one factor for each of a row's categories."""
    # Validation rows alone are too few to say anything of a small category.
    train = dataset.split.train[:: len(dataset.split.train) // _ALLOWANCE_ROWS + 1]
    inputs = dataset.inputs[np.r_[dataset.split.validation, train]]
    columns = {
        column.name: (category_positions(inputs[:, slot]), len(column.common) + 3)
        for slot, column in enumerate(dataset.schema.slots)
        if column.kind == "category" and column.gated
    }
    if not columns:
        return {}
    residual = total(inputs) + 1e-3
    # Squares weigh the tail, which is what gets flagged; the cap keeps one row from deciding.
    residual = np.minimum(residual, np.quantile(residual, 0.99)) ** 2
    factors = {name: np.ones(size) for name, (_, size) in columns.items()}
    for _ in range(_ALLOWANCE_ROUNDS):
        for name, (positions, size) in columns.items():
            residual *= factors[name][positions]
            sums = np.bincount(positions, residual / residual.mean(), size)
            counts = np.bincount(positions, minlength=size)
            factors[name] = (sums + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)
            residual /= factors[name][positions]
    return {name: (np.log(factor) / 2).round(3).tolist() for name, factor in factors.items()}


def _scale(values: Floats, least_spread: float = _LEAST_SPREAD) -> Scale:
    median, high = np.quantile(values, [0.5, 0.95]).tolist()
    return Scale(median=median, spread=max(high - median, least_spread))


def _rescaled(scale: Scale, *, times: float = 1, less: float = 0) -> Scale:
    """Return the scale on which a surprise is `times` what it was, `less` a constant."""
    spread, at_median = scale.spread / times, math.log(2)
    shift = spread * (less - (times - 1) * at_median) / (EDGE - at_median)
    return Scale(median=scale.median + shift, spread=spread)
