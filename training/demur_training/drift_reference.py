"""Record how each column is distributed, as the probes that the service will put to traffic."""

import numpy as np

from demur.arrays import Floats
from demur.monitoring.drift.columns import Probes, same, steps
from demur.schema.drift import DriftReference, Probe
from demur.schema.manifest import InputSchema
from demur.schema.table import CategoryColumn

_MOST_CELLS = 2_000_000
_NEGLIGIBLE = 0.06
"""Standard deviations: 0.05, and some for the error in the deviation itself."""
_TAIL = 0.01
_TAIL_ROWS = 5
_CATEGORIES = 12


def drift_reference(schema: InputSchema, cells: Floats) -> DriftReference:
    """`cells` are in the order of their source. Dates and time counters are left out."""
    columns = dict(enumerate(schema.slots)) if schema.kind == "table" else {}
    gated = [slot for slot, column in columns.items() if column.gated] or [0, 1]
    repeats = same(cells[1:, gated], cells[:-1, gated]).all(axis=1).mean()
    most = min(50_000, max(5_000, _MOST_CELLS // cells.shape[1]))
    # Column by column, or each column's probes would transpose all of it again.
    cells = np.asfortranarray(cells[np.random.default_rng(0).permutation(len(cells))[:most]])
    before = np.roll(cells, 1, axis=0)
    probes, spans = [], {}
    for slot, column in columns.items():
        known = cells[~np.isnan(cells[:, slot]), slot].astype(np.float64)
        if not column.gated:
            continue
        questions, margin = [], 0.0
        if column.kind == "category":
            questions, spans[slot] = _category_probes(slot, column), 1.0
        elif known.size:
            questions, spans[slot] = _number_probes(slot, known)
            margin = _NEGLIGIBLE * known.std()
        questions += [Probe(slot=slot, kind=kind) for kind in ("missing", "repeats")]
        answers = Probes(questions).answers(cells, before).astype(np.float64)
        probes += [_measured(*pair, margin) for pair in zip(questions, answers, strict=True)]
    slots = list(spans)
    return DriftReference(
        rows=len(cells),
        probes=[probe for probe in probes if probe.mean < 0.99],
        spans=spans,
        steps=steps(cells[:, slots], before[:, slots], np.array([*spans.values()])).tolist(),
        repeats=max(repeats, same(cells[:, gated], before[:, gated]).all(axis=1).mean()),
    )


def _number_probes(slot: int, values: Floats) -> tuple[list[Probe], float]:
    # Several rows lie beyond each edge, so that none gives away an extreme.
    tail = min(0.1, max(_TAIL, _TAIL_ROWS / len(values)))
    bottom, low, high, top = np.quantile(values, [tail, 0.1, 0.9, 1 - tail]).tolist()
    probes = [
        Probe(slot=slot, kind="above", start=top),
        Probe(slot=slot, kind="below", start=bottom),
    ]
    span = high - low or float(values.std()) or 1.0
    probes += [
        Probe(slot=slot, kind="higher", start=low, end=low + span),
        Probe(slot=slot, kind="lower", start=high, end=high - span),
    ]
    return probes, span


def _category_probes(slot: int, column: CategoryColumn) -> list[Probe]:
    named = min(_CATEGORIES, len(column.common))
    probes = [Probe(slot=slot, kind="is", start=code) for code in range(1, named + 1)]
    return [*probes, Probe(slot=slot, kind="other", start=named)]


def _measured(probe: Probe, answers: Floats, margin: float) -> Probe:
    """Move the probe outwards by `margin`, so that such a shift leaves its mean as it is."""
    outwards = margin * {"above": 1, "higher": 1, "below": -1, "lower": -1}.get(probe.kind, 0)
    moved = {"start": probe.start + outwards, "end": probe.end + outwards}
    moments = {"mean": float(f"{answers.mean():.4g}"), "variance": float(f"{answers.var():.4g}")}
    return probe.model_copy(update=moved | moments)
