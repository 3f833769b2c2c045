"""How rare a row's oddest cell was in training, as −log of the share of rows that had one."""

from collections.abc import Callable

import numpy as np

from demur.arrays import Floats
from demur.schema.manifest import InputSchema
from demur.schema.media import ODDITIES, ODDITY_CELL
from demur.schema.table import RARE_CODE, Feature, Rarity, TableSchema

NEVER = 15.0


def row_rarity(schema: InputSchema, never: float) -> Callable[[Floats], Floats | float]:
    """Return what takes cells (rows, cells) to rarities (rows,). `never` is for the unheard of."""
    if schema.kind == "table":
        return CellRarity(schema, never).of_rows
    if schema.kind == "text":
        known = np.array([0, *map(schema.rarities.get, ODDITIES)], float)
        by_oddity = np.nan_to_num(known, nan=never)
        return lambda cells: by_oddity[cells[:, ODDITY_CELL].astype(np.intp)]
    return lambda _: 0


class CellRarity:
    """How rare each missing, unseen, negative or far value was."""

    def __init__(self, schema: TableSchema, never: float = NEVER) -> None:
        slots = schema.slots
        # An unseen category's code is negative, so both lie below some floor.
        floors, below = zip(*map(_floor, slots), strict=True)
        missing = [column.missing_rarity if column.gated else 0 for column in slots]
        self._floors = np.array(floors, np.float32)
        low, high, far = zip(*map(_bounds, slots), strict=True)
        self._low, self._high = np.array(low), np.array(high)
        rarities = np.nan_to_num(np.array([missing, below, far], float), nan=never)
        self._missing, self._below, self._far = rarities
        # Within these, as nearly all rows are, no cell is odd.
        self._plain_low = np.maximum(
            *(
                np.where(rarity > 0, floor, -np.inf)
                for rarity, floor in ((self._below, self._floors), (self._far, self._low))
            )
        )
        self._plain_high = np.where(self._far > 0, self._high, np.inf)

    def of_rows(self, inputs: Floats) -> Floats | float:
        if ((inputs >= self._plain_low) & (inputs <= self._plain_high)).all():
            return 0
        rarest: Floats = self.of_cells(inputs).max(axis=1)
        return rarest

    def of_cells(self, inputs: Floats) -> Floats:
        odd = np.isnan(inputs) * self._missing + (inputs < self._floors) * self._below
        rarity: Floats = np.maximum(odd, ((inputs < self._low) | (inputs > self._high)) * self._far)
        return rarity


def _bounds(column: Feature) -> tuple[float, float, Rarity]:
    if column.kind != "number" or not column.gated:
        return 0, 0, 0
    return column.bounds[0] - column.centre, column.bounds[1] - column.centre, column.far_rarity


def _floor(column: Feature) -> tuple[float, Rarity]:
    if not column.gated:
        return 0, 0
    if column.kind == "number":
        return -column.centre, column.negative_rarity
    return RARE_CODE, column.unseen_rarity
