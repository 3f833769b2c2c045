"""Make up a row that the model accepts, for the docs page and the summary's curl line."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from demur.arrays import Floats, Ints
from demur.inputs.cells import as_category
from demur.inputs.table_encoder import TableEncoder
from demur.schema.table import Feature
from demur_training.tables.columns import rounded
from demur_training.tables.dataset import Dataset

_CANDIDATES = 40
_BLENDED_ROWS = 7
_SAMPLE_ROWS = 2_000


def example_row(dataset: Dataset, score: Callable[[Floats], Floats]) -> dict[str, Any]:
    """Return the least strange of several blends of neighbouring rows.

    The medians of all rows would be simpler, but often fall where no real row does.
    """
    rows = dataset.split.train[:: len(dataset.split.train) // _SAMPLE_ROWS + 1]
    points = np.nan_to_num(dataset.inputs[rows]).astype(np.float64)
    points /= points.std(axis=0) + 1e-12
    candidates = []
    for point in points[:: len(points) // _CANDIDATES + 1]:
        near = rows[np.argsort(np.abs(points - point).sum(axis=1), kind="stable")[:_BLENDED_ROWS]]
        candidates.append({c.name: _blend(dataset, c, near) for c in dataset.schema.features})
    encoded = TableEncoder(dataset.schema).encode_rows(candidates)
    ranked = np.argsort(score(encoded), kind="stable")
    made_up = (i for i in ranked if not (dataset.inputs == encoded[i]).all(axis=1).any())
    # In a table of a few switches, every sound row is some real one.
    return candidates[int(next(made_up, ranked[0]))]


def _blend(dataset: Dataset, column: Feature, rows: Ints) -> Any:
    cells = dataset.table.column(column.name)[rows]
    if column.kind == "number":
        known = cells[~np.isnan(cells)] if not np.isnan(cells).all() else np.array([column.centre])
        mean = float(known.mean())
        return round(mean) if (known % 1 == 0).all() else rounded(mean, column.margin / 50)
    if column.kind == "category":
        counts = Counter(map(as_category, cells))
        category = max(column.common, key=counts.__getitem__, default="")
        return {"true": True, "false": False, "": None}.get(category, category)
    dates = dataset.roles[column.name].dates
    assert dates
    near = dates.seconds[rows]
    seconds = float(np.nanmedian(dates.seconds if np.isnan(near).all() else near))
    moment = datetime.fromtimestamp(seconds // 3600 * 3600, UTC)
    if dates.is_clock:
        return moment.strftime(column.format or "")
    return moment.strftime("%Y-%m-%dT%H:%M" if "hour" in column.parts else "%Y-%m-%d")
