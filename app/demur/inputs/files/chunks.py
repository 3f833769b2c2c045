"""What every format's reader is told, and what it yields."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from demur.arrays import Array, Ints
from demur.errors import DemurError, InputError, describe_install, show
from demur.inputs.cells import column_name

TEXT = np.dtypes.StringDType()
MAX_COLUMNS = 10_000
_CELLS_A_CHUNK = 400_000

type Decimals = Literal["point", "comma", "either"] | None
"""A file's decimal mark. With None there is no sign of one, and a point is taken for it."""


@dataclass(frozen=True)
class ReadOptions:
    na: tuple[str, ...] = ()
    """Further spellings of a missing value."""
    columns: tuple[str, ...] | None = None
    """The names for a file without a header. None if it has one, and () to number them."""
    encoding: str = "utf-8"
    sheet: str | None = None
    most_rows: int = 32_768

    def chunk_rows(self, columns: int) -> int:
        return max(1, min(self.most_rows, _CELLS_A_CHUNK // max(1, columns)))


@dataclass
class Chunk:
    """Some rows as the file spells them. A column is float64 only if the file says that it is."""

    columns: dict[str, Array]
    lines: Ints
    done: float
    """The share of the file that has been read."""
    counted_in: str = "line"
    decimals: Decimals = None
    problems: dict[int, str] = field(default_factory=dict)
    """By position, what is wrong with rows that could not be split into cells."""
    typed: dict[str, Any] | None = None
    """The columns in the file's own types, as lists or Arrow arrays, if it has types."""


def checked_names(names: list[str], place: str) -> list[str]:
    """Return the names in their one spelling."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{place} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    names, seen = list(map(column_name, names)), set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(
                f"{place}: {names.count(name)} columns are named {show(name)}. Give each its own "
                "name or, if this line is data, pass --no-header or --columns."
            )
        seen.add(name)
    return names


def needs_extra(error: ImportError) -> DemurError:
    return DemurError(
        f"Parquet and Excel files need demur's `files` extra ({error.name} not found). "
        + describe_install("files")
    )
