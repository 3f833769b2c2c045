"""Why a row was flagged, in words that quote no training row."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from demur.arrays import Floats
from demur.schema.manifest import InputSchema
from demur.schema.media import ODDITIES, ODDITY_CELL, MediaSchema, Oddity
from demur.schema.responses import Reason
from demur.schema.table import NumberColumn, TableSchema
from demur.scoring.rarity import CellRarity
from demur.scoring.strangeness import EDGE

MAX_REASONS = 5
_FAR = 3  # margins
_ODD_TEXT: dict[Oddity, str] = {
    "wordless": "the text is empty or has no words",
    "foreign": "the text is in a script that training seldom or never saw",
    "garbled": "the text is mostly not made of words that the model knows",
}


def explainer(schema: InputSchema) -> Callable[[Floats], list[list[Reason]]]:
    """Return what gives the reasons for flagged rows, from their cells."""
    if schema.kind == "table":
        return _TableExplainer(schema).reasons
    return partial(_media_reasons, schema)


def _media_reasons(schema: MediaSchema, cells: Floats) -> list[list[Reason]]:
    def reason(row: Floats) -> Reason:
        if schema.kind == "text" and (oddity := int(row[ODDITY_CELL])):
            return {"feature": schema.column, "message": _ODD_TEXT[ODDITIES[oddity - 1]]}
        return {"feature": None, "message": f"the {schema.kind} is unlike the training data"}

    return [[reason(row)] for row in cells]


class _TableExplainer:
    def __init__(self, schema: TableSchema) -> None:
        self._slots = schema.slots
        self._rarity = CellRarity(schema)
        self._low, self._high, self._margin = np.array(
            [
                (c.usual[0] - c.centre, c.usual[1] - c.centre, c.margin)
                if c.kind == "number" and c.gated
                else (-np.inf, np.inf, 1)
                for c in self._slots
            ]
        ).T

    def reasons(self, inputs: Floats) -> list[list[Reason]]:
        """Name the worst columns of each encoded row."""
        excess = np.maximum(inputs - self._high, self._low - inputs) / self._margin
        blame = np.fmax(np.where(excess > 1, EDGE + excess, 0), self._rarity.of_cells(inputs))
        worst = np.argsort(-blame, axis=1, kind="stable")[:, :MAX_REASONS]
        explained = []
        for row, slots in enumerate(worst.tolist()):
            reasons = [
                self._reason(slot, float(inputs[row, slot]), float(excess[row, slot]))
                for slot in slots
                if blame[row, slot] > 0
            ]
            # A cell that is often missing is worth naming, but it is not the cause.
            if blame[row, slots[0]] < EDGE:
                message = "no one value is far out, but together they are unlike the training data"
                reasons.insert(0, {"feature": None, "message": message})
            explained.append(reasons[:MAX_REASONS])
        return explained

    def _reason(self, slot: int, value: float, excess: float) -> Reason:
        column = self._slots[slot]
        if math.isnan(value):
            message = "the value is missing, as it seldom or never was in training"
            if (
                column.kind != "date"
                and column.missing_rarity is not None
                and column.missing_rarity < EDGE
            ):
                message = "the value is missing, as it was in some training rows"
        elif column.kind == "number":
            side = "above" if value > self._high[slot] else "below"
            low, high = column.usual
            message = (
                f"{_restore(value, column):.12g} is {'far ' if excess > _FAR else ''}{side} "
                f"the usual {low:.12g}{f' to {high:.12g}' if high > low else ''}"
            )
        else:
            message = "this category was never seen in training"
        return {"feature": column.name, "message": message}


def _restore(centred: float, column: NumberColumn) -> float:
    """Undo the centring, keeping only the digits that float32 held."""
    digits = 6 - math.ceil(math.log10(abs(centred) or 1))
    return round(centred + column.centre, digits) + 0.0
