"""Tables in time order: held-out blocks of the training period, and then the later period."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.drift.models import changed, numbers, trained
from benchmarks.quality.cases import load
from demur import Predictor
from demur.inputs.table import Table
from demur.monitoring.drift.detector import STATES, Detector
from demur_training.quality import evaluate

FORTNIGHT = {"electricity": 672, "bike_sharing_hourly": 336}
_TRAINING_SHARE = 0.75
_REQUEST_ROWS = 8


def states(predictor: Predictor, table: Table) -> np.ndarray:
    """Return the index in STATES after each row."""
    decision = predictor.decide(predictor.encoder.encode_table(table))
    detector, found = Detector(predictor.manifest), np.empty(len(table), int)
    for start in range(0, len(table), _REQUEST_ROWS):
        rows = slice(start, start + _REQUEST_ROWS)
        detector.observe(
            decision.cells[rows], decision.p_value[rows], decision.answer.epistemic[rows]
        )
        found[rows] = STATES.index(detector.state)
    return found


def run(tables: Path, out: Path, phase: int) -> None:
    """Every fifth fortnight is held out, starting with the one that `phase` counts."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    drifting = STATES.index("drifting")
    print("| Table | Held-out rows | Flagged | Warning | Drifting | A column ×100: caught, delay |")
    for axes, (name, block) in zip(figure.subplots(2), FORTNIGHT.items(), strict=True):
        table = load(tables, name)
        place = np.arange(len(table))
        is_early, is_held = place < _TRAINING_SHARE * len(table), place // block % 5 == phase
        predictor = trained(tables, name, is_early & ~is_held, out / f"{name}-{phase}")
        held = table.take(is_early & is_held)
        found, delays = states(predictor, held), []
        for column in numbers(predictor):
            for start in (len(held) // 3, 2 * len(held) // 3):
                cells = held.column(column) * np.where(np.arange(len(held)) >= start, 100, 1)
                after = states(
                    predictor,
                    changed(held, {column: cells}).take(np.arange(start - 300, start + 600)),
                )[300:]
                if cells[start : start + 600].any():
                    delays.append(
                        np.argmax(after == drifting) + _REQUEST_ROWS
                        if drifting in after
                        else np.inf
                    )
        flagged = evaluate(predictor, held).decision.is_ood.mean()
        print(
            f"| {name} | {len(held):,} | {flagged:.1%} | {np.mean(found == drifting - 1):.1%} | "
            f"{np.mean(found == drifting):.2%} | {np.isfinite(delays).sum()} of {len(delays)}, "
            f"{np.median(delays):.0f} |"
        )
        _plot(axes, name, predictor, held, table.take(~is_early), block)
    figure.savefig(out / "drift.png", dpi=110)


def _plot(axes, name: str, predictor: Predictor, held: Table, later: Table, block: int) -> None:
    power = 1 if predictor.manifest.head.task == "classification" else 0.5
    window, evaluation = np.ones(block // 2) / (block // 2), evaluate(predictor, later)
    errors = np.convolve(evaluation.errors[:, 0], window, "valid") ** power
    axes.plot(
        np.arange(len(errors)) + len(window), errors, color="#1c2330", label="Error over a week"
    )
    usual = evaluate(predictor, held).errors.mean() ** power
    axes.axhline(usual, color="#1c2330", linestyle=":", label="On the held-out blocks")
    found = states(predictor, later)
    for state, colour in (("warning", "#f2c14e"), ("drifting", "#d1495b")):
        is_on = found == STATES.index(state)
        label = f"{state} ({is_on.mean():.0%} of rows)"
        shading = {"transform": axes.get_xaxis_transform(), "alpha": 0.45, "linewidth": 0}
        axes.fill_between(np.arange(len(found)), 0, 1, is_on, color=colour, label=label, **shading)
    axes.set(
        title=name,
        ylabel="Error rate" if power == 1 else "RMSE",
        ylim=0,
        xlabel="Rows after the training period",
    )
    axes.legend(loc="lower right", fontsize=8, ncols=4)
