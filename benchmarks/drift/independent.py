"""Independent rows: false alarms over many calibration sets, and delays beside the peers.

A table's held-out rows stand for the population. Each trial draws its reference, its calibration
set and its traffic from them with replacement, so that normal traffic is exactly exchangeable.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.drift.models import changed, numbers, trained
from benchmarks.quality.cases import load
from demur import Predictor
from demur.arrays import Measured
from demur.inputs.table import Table
from demur.monitoring.drift.detector import Detector
from demur.scoring.decision import Decider
from demur_training.calibration import calibrated
from demur_training.drift_reference import drift_reference

TABLES = ("adult", "california_housing", "dry_bean", "electricity", "letter_recognition")
_MILLION = 1_000_000
_REQUEST_ROWS = 8
LONGEST_DELAY = 4_000


@dataclass
class World:
    predictor: Predictor
    table: Table

    @cached_property
    def normal(self) -> Measured:
        return self.predictor.measure_table(self.table)

    def shifted(self, column: str, deviations: float) -> Measured:
        cells = self.table.column(column)
        moved = cells + deviations * np.nanstd(cells)
        return self.predictor.measure_table(changed(self.table, {column: moved}))

    def scaled(self, columns: list[str], factor: float) -> Measured:
        scaled = {name: self.table.column(name) * factor for name in columns}
        return self.predictor.measure_table(changed(self.table, scaled))


class Trial:
    def __init__(self, world: World, rows: int, seed: int) -> None:
        self.generator = np.random.default_rng(seed)
        self.reference = world.normal.take(self.generator.integers(len(world.table), size=rows))
        manifest = world.predictor.manifest
        drift = drift_reference(manifest.inputs, self.reference.cells)
        self.manifest = calibrated(
            manifest.model_copy(update={"drift": drift}), *self.reference, None
        )

    def signals(self, population: Measured) -> list[np.ndarray]:
        decision = Decider(self.manifest).decide(*population, self.manifest.policy)
        return [decision.cells, decision.p_value, decision.answer.epistemic]

    def send(self, detector: Detector, signals: list[np.ndarray], rows: int) -> None:
        drawn = self.generator.integers(len(signals[0]), size=rows)
        detector.observe(*(values[drawn] for values in signals))

    def false_alarms(self, population: Measured, rows: int) -> int:
        detector, signals, alarms = Detector(self.manifest), self.signals(population), 0
        for _ in range(rows // 128):
            # An alarm lasts at least 128 rows, so none is missed. The next run starts afresh.
            self.send(detector, signals, 128)
            if detector.state != "ok":
                detector, alarms = Detector(self.manifest), alarms + 1
                if alarms > 5:
                    break
        return alarms

    def delay(
        self, normal: Measured, shifted: Measured, wanted: tuple[str, ...]
    ) -> tuple[float, str]:
        """Return the rows until the state is one of `wanted`, and the column named first."""
        detector, signals = Detector(self.manifest), self.signals(shifted)
        self.send(detector, self.signals(normal), 1000)
        while detector.rows < 1000 + LONGEST_DELAY:
            self.send(detector, signals, _REQUEST_ROWS)
            probes = [detector.signals[i].about for i in detector.alarmed()]
            named = [
                self.manifest.inputs.slots[p.slot].name for p in probes if not isinstance(p, str)
            ]
            if detector.state in wanted and (named or wanted == ("drifting",)):
                return detector.rows - 1000, named[0] if named else ""
        return np.inf, ""


def worlds(tables: Path, out: Path) -> dict[str, World]:
    found = {}
    for name in TABLES:
        table = load(tables, name)
        is_held = np.random.default_rng(0).random(len(table)) < 0.4
        found[name] = World(trained(tables, name, ~is_held, out / name), table.take(is_held))
    return found


def false_alarms(found: dict[str, World], sets: int) -> None:
    print("| Table | Shift | Sets | Mean run under a million | Columns, and rows rejected |")
    for name, world in found.items():
        columns = numbers(world.predictor)
        for deviations in (0, 0.05):
            short = []
            for seed in range(sets):
                trial, column = Trial(world, 2000, seed), columns[seed % len(columns)]
                population = world.shifted(column, deviations)
                alarms = trial.false_alarms(population, _MILLION)
                if alarms > 5 or (alarms and trial.false_alarms(population, 4 * _MILLION) > 4):
                    short.append(f"{column} {np.mean(trial.signals(population)[1] <= 0.01):.1%}")
            print(f"| {name} | {deviations} s.d. | {sets} | {len(short)} | {', '.join(short)} |")


def shifts(world: World, seed: int) -> dict[str, tuple[Measured, str]]:
    """Return each kind of drift as a population, with the column to blame."""
    columns = numbers(world.predictor)
    column = columns[seed % len(columns)]
    strange = world.scaled(columns, 10).take(slice(len(world.table) // 9))
    return {
        "A column ×100": (world.scaled([column], 100), column),
        "A tenth of rows ×10": (Measured.join([world.normal, strange]), ""),
        "A column moves 0.5 s.d.": (
            world.shifted(column, 0.5 * (-1) ** (seed // len(columns))),
            column,
        ),
    }


def delays(found: dict[str, World], trials: int, with_peers: bool) -> None:
    results, first = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for name, world in found.items():
        peers = {}
        if with_peers:
            from benchmarks.drift.peers import tuned_peers

            peers = tuned_peers(world, Trial(world, 2000, 0).reference.cells)
        for seed in range(trials):
            for kind, (population, column) in shifts(world, seed).items():
                wanted = ("warning", "drifting") if "moves" in kind else ("drifting",)
                for rows in (200, 2000):
                    delay, named = Trial(world, rows, seed).delay(world.normal, population, wanted)
                    results[kind, name][f"demur, {rows} rows"].append(delay)
                first[kind, name].append(named == column)
                for peer, delay_of in peers.items():
                    results[kind, name][peer].append(delay_of(population.cells, seed))
    for (kind, name), by_method in sorted(results.items()):
        medians = ", ".join(f"{method} {np.median(d):.0f}" for method, d in by_method.items())
        print(f"| {kind} | {name} | {medians} | named first {np.mean(first[kind, name]):.0%} |")
