"""Fit what turns a head's raw outputs into probabilities and variances, on validation rows."""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from demur.arrays import Floats, Ints, Outputs
from demur.schema.manifest import Growth, Target
from demur.scoring.classification import calibrated_probabilities

_FLOORS = (1.0, 0.1, 0.01, 0.001)


def fit_temperature(alpha: Floats, truth: Ints) -> tuple[float, float]:
    """Return the temperature and floor with the least log loss."""
    rows = len(truth)
    alpha = alpha.astype(np.float64)

    def log_loss(log_temperature: float, floor: float) -> float:
        probabilities = calibrated_probabilities(alpha, math.exp(log_temperature), floor)
        losses = -np.log(probabilities + 1e-300)
        # As if half a further row were labelled at random: a few rows without an error must not
        # make the model certain.
        return float(losses[np.arange(rows), truth].sum() + losses.mean() / 2)

    fits = {
        floor: minimize_scalar(log_loss, bounds=(-2, 2), args=(floor,), options={"xatol": 0.01})
        for floor in _FLOORS
    }
    floor = min(fits, key=lambda floor: fits[floor].fun)
    return math.exp(fits[floor].x), floor


def fit_growth(remoteness: Floats) -> Growth:
    """Growth starts beyond nine normal rows in ten, whose intervals it must not widen."""
    return Growth(start=float(np.quantile(remoteness, 0.9)))


def fit_noise(target: Target, index: int, outputs: Outputs, truth: Floats) -> Target:
    """Correct the noise, which was learned from training errors and so is too small."""
    mean, noise, epistemic = (
        outputs[name][:, index].astype(np.float64) for name in ("prediction", "noise", "variance")
    )
    squares = ((truth[:, index] - target.centre) / target.scale - mean) ** 2
    log_noise = np.log(noise)
    centre = float(log_noise.mean())

    def loss(parameters: Floats) -> float:
        level, power = parameters
        total = np.exp(level + power * (log_noise - centre)) + epistemic
        return float((squares / total + np.log(total)).sum() + 4 * (power - 1) ** 2)

    usual = math.log(squares.mean() + 1e-12)
    level, power = minimize(loss, [usual, 1], bounds=[(usual - 8, usual + 2), (0, 2)]).x.tolist()
    return target.model_copy(
        update={"noise_scale": math.exp(level - power * centre), "noise_power": power}
    )
