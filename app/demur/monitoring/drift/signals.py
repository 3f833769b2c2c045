"""What is watched in a model's traffic, and how much of each is normal.

Fine signals assume independent rows, and keep to the false-alarm budget. Real traffic often comes
in runs, in which they would never rest. Gross signals allow for runs, and see only large shifts.
"""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist

import numpy as np

from demur.arrays import Floats
from demur.monitoring.drift.columns import Probes, same
from demur.monitoring.drift.cusum import upper_bound
from demur.schema.drift import Probe
from demur.schema.manifest import Manifest

_LEVELS = (0.002, 0.01, 0.05, 0.2, 0.5)
_LEVELS_BESIDE_COLUMNS = _LEVELS[:2]
"""Where there are columns, they tell of a shift inside the data, and only the tails page."""
_BAD_REFERENCES = 0.005
"""The share of references that may be too unlucky for the budget: once for each of two groups."""
_NEGLIGIBLE_ODDS = 1.3
_GROSS_LEVEL = 0.01
_GROSS_SHARE = 0.4
_ROWS_A_RUN = 8
_LASTING_SHARE = 0.1
_LASTING_ROWS_A_TOSS = 20
_SUDDEN_SHARE = 0.025
_CALM = 0.2
_STUCK_SHARE = 0.5
_STUCK_ROWS_A_TOSS = 4


@dataclass(frozen=True)
class Signal:
    about: str | Probe
    """`ood`, `epistemic` or `stuck`, which page, or else a column's probe."""
    usual: float
    null: float
    tosses: float = 1
    is_fine: bool = True
    level: float = 0


class Signals:
    def __init__(self, manifest: Manifest) -> None:
        rows, reference = len(manifest.gate.calibration), manifest.drift
        has_columns = bool(reference and reference.probes)
        levels = {
            max(level, 1 / (rows + 1))
            for level in (_LEVELS_BESIDE_COLUMNS if has_columns else _LEVELS)
        }
        self._levels = np.array(sorted(levels))[:, None]
        self._gross_level = max(_GROSS_LEVEL, 1 / (rows + 1))
        quantiles = {
            q: v
            for q, v in manifest.usual_uncertainty["epistemic"].items()
            if float(q) > 0.5 or not has_columns
        }
        # Uncertainty moves a little with batch size, and many rows may tie at a quantile.
        self._epistemic = np.array(list(quantiles.values()))[:, :, None] * 1.001
        shares = [1 - float(level) for level, values in quantiles.items() for _ in values]
        model = [("ood", level) for level in self._levels[:, 0]] + [
            ("epistemic", s) for s in shares
        ]
        bounds = _bounds(np.array([share for _, share in model]), np.full(len(model), rows))
        bounds = bounds * _NEGLIGIBLE_ODDS / (1 + bounds * (_NEGLIGIBLE_ODDS - 1))
        repeats = reference.repeats if reference else manifest.training.fingerprint.repeats
        sudden = max(
            _SUDDEN_SHARE, *_bounds(np.array([self._gross_level]), np.array([rows], float))
        )
        sudden *= _NEGLIGIBLE_ODDS
        gross = partial(Signal, "ood", self._gross_level, is_fine=False, level=self._gross_level)
        self.all = [
            *(
                Signal(about, share, bound, level=share)
                for (about, share), bound in zip(model, bounds, strict=True)
            ),
            gross(max(_LASTING_SHARE, sudden), 1 / _LASTING_ROWS_A_TOSS),
            gross(sudden, 1),
            Signal(
                "stuck", repeats, max(_STUCK_SHARE, repeats**0.5), 1 / _STUCK_ROWS_A_TOSS, False
            ),
        ]
        probes = reference.probes if reference else []
        self._probes = Probes(probes)
        self._gross = [
            i for i, probe in enumerate(probes) if probe.mean < 0.05 and probe.kind != "repeats"
        ]
        if reference and probes:
            means = np.array([probe.mean for probe in probes])
            tosses = np.array([_tosses(probe) for probe in probes])
            bounds = _bounds(means, reference.rows * tosses)
            self.all += [
                Signal(*fields) for fields in zip(probes, means, bounds, tosses, strict=True)
            ]
            self.all += [
                Signal(probes[i], means[i], _GROSS_SHARE, 1 / _ROWS_A_RUN, False)
                for i in self._gross
            ]
        schema = manifest.inputs
        self._gated = np.flatnonzero(
            [c.gated for c in schema.slots] if schema.kind == "table" else [1, 1]
        )

    def answers(self, cells: Floats, p_values: Floats, epistemic: Floats) -> Floats:
        """Each argument starts with the row before the first. Shape: (signals, rows)."""
        is_gross = p_values[1:] <= self._gross_level
        repeated = same(cells[1:], cells[:-1])[:, self._gated].all(axis=1)
        columns = self._probes.answers(cells[1:], cells[:-1])
        parts = (
            p_values[1:] <= self._levels,
            (self._epistemic < epistemic[1:].T).reshape(-1, len(is_gross)),
            # A run grows strange by degrees. Strange rows amid calm ones come from elsewhere.
            [is_gross, is_gross & (p_values[:-1] > _CALM), repeated],
            columns,
            columns[self._gross],
        )
        return np.concatenate(parts, dtype=np.float32)


def _tosses(probe: Probe) -> float:
    if probe.kind == "repeats":  # Each row is in two pairs.
        return 1 / 3
    return min(4, probe.mean * (1 - probe.mean) / probe.variance) if probe.variance > 0 else 1


def _bounds(means: Floats, tosses: Floats) -> Floats:
    return upper_bound(means, tosses, NormalDist().inv_cdf(1 - _BAD_REFERENCES / len(means)))
