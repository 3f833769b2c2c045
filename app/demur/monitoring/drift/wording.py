"""Say what a signal in alarm has seen, without quoting any row."""

import math
from typing import Any, cast

from demur.monitoring.drift.signals import Signal
from demur.schema.drift import Cause, MovedColumn, Probe
from demur.schema.table import Feature


def cause(signal: Signal, recent: float) -> Cause:
    shares = f"{recent:.0%} of recent rows"
    usually = f"; usually {signal.usual:.1%} do"
    if signal.about == "stuck":
        message = f"{shares} are the same as the row before them"
    elif signal.about == "ood":
        message = f"{shares} have an OOD p-value of {signal.level:.2g} or less{usually}"
    else:
        message = f"{shares} have unusually high epistemic uncertainty{usually}"
    about = cast(Any, signal.about)
    return Cause(signal=about, message=message, usual=float(signal.usual), recent=recent)


def moved_column(column: Feature, probe: Probe, recent: float, quotes: bool) -> MovedColumn:
    size = (recent - probe.mean) / math.sqrt(max(probe.variance, 0.01))
    if probe.kind in ("higher", "lower"):
        message = f"values run {probe.kind} than usual, by at least {size:.1f} s.d."
        if size < 0.05:
            message = f"values ran {probe.kind} than usual until a moment ago"
    else:
        what = _are(column, probe, quotes)
        message = f"{recent:.0%} of recent values {what}; usually {probe.mean:.1%}"
    return MovedColumn(
        feature=column.name, message=message, usual=probe.mean, recent=recent, size=size
    )


def _are(column: Feature, probe: Probe, quotes: bool) -> str:
    if probe.kind == "missing":
        return "are missing"
    if probe.kind == "repeats":
        return "repeat the one before"
    if column.kind == "number":
        digits = 1 - math.floor(math.log10(column.margin))
        edge = f"{round(probe.start + column.centre, digits):.12g}" if quotes else "the usual range"
        return f"are {probe.kind} {edge}"
    if column.kind == "category" and probe.kind == "is":
        return f"are {column.common[int(probe.start) - 1]!r}"
    return "are rarer or new categories"
