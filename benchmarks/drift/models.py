"""Train each table's bundle once, and keep it beside the results."""

from pathlib import Path

import numpy as np

from benchmarks.quality.cases import TARGETS, load
from demur import Predictor
from demur.inputs.table import Table
from demur_training.problem import Problem
from demur_training.workflows.training import train_on


def trained(tables: Path, name: str, rows: np.ndarray, folder: Path) -> Predictor:
    """As `demur train --target` would, on the chosen rows."""
    if not folder.exists():
        train_on(load(tables, name).take(rows), Problem([TARGETS[name]]), folder)
    return Predictor(folder, device="cpu")


def changed(table: Table, columns: dict[str, np.ndarray]) -> Table:
    return Table(table.source, table.columns | columns, table.lines)


def numbers(predictor: Predictor) -> list[str]:
    """The columns that the verdict looks at, and that are measurements and not switches."""
    columns = predictor.manifest.inputs.features
    return [c.name for c in columns if c.kind == "number" and c.gated and c.usual[1] > c.usual[0]]
