"""The columns that a table model takes, and all that is needed to encode them."""

from typing import Annotated, Literal

from pydantic import Field

from demur.schema.base import Record

CalendarPart = Literal["year", "month", "weekday", "hour"]

Rarity = float | None
"""How strange a kind of cell is: −log of the share of rows that had one, or None if none did."""

UNSEEN_CODE = -1
"""The code of a category that training never saw. Rare ones share 0; common ones count from 1."""
RARE_CODE = 0


class NumberColumn(Record):
    kind: Literal["number"] = "number"
    name: str
    centre: float
    """Subtracted in float64, since float32 would lose a column such as epoch seconds."""
    usual: tuple[float, float]
    """Rounded quantiles, for `reasons`."""
    margin: float
    """How far outside `usual` a value must lie to be named as a reason."""
    missing_rarity: Rarity
    negative_rarity: Rarity
    """0 if a training row had a negative value: then only its size counts."""
    bounds: tuple[float, float]
    """The training range, widened by its own width at each end."""
    far_rarity: Rarity = None
    """Of a value outside `bounds`."""
    gated: bool = True
    """False for a column that only counts time. It informs the prediction, not the verdict."""


class CategoryColumn(Record):
    kind: Literal["category"] = "category"
    name: str
    common: list[str]
    """The categories with an embedding of their own, most frequent first."""
    rare: list[str]
    missing_rarity: Rarity
    unseen_rarity: Rarity
    gated: bool = True


class DateColumn(Record):
    kind: Literal["date"] = "date"
    name: str
    format: str | None
    """The `strptime` format of the training file. ISO 8601 is always understood."""
    parts: list[CalendarPart]
    gated: Literal[False] = False


class IgnoredColumn(Record):
    """A column that training set aside. It keeps its place in a row that is sent as an array."""

    kind: Literal["ignored"] = "ignored"
    name: str
    reason: str


Feature = NumberColumn | CategoryColumn | DateColumn
Column = Annotated[Feature | IgnoredColumn, Field(discriminator="kind")]


class TableSchema(Record):
    kind: Literal["table"] = "table"
    columns: list[Column]
    """In the order of the source file, less `excluded`."""
    excluded: list[str]
    """The targets and the `--drop` columns, which a row may carry by name."""
    missing: list[str] = []
    """Further values that mean missing, from `--na`."""

    @property
    def features(self) -> list[Feature]:
        return [column for column in self.columns if column.kind != "ignored"]

    @property
    def slots(self) -> list[Feature]:
        """The column behind each position of an encoded row. A date fills one for each part."""
        return [
            column
            for column in self.features
            for _ in range(len(column.parts) if column.kind == "date" else 1)
        ]
