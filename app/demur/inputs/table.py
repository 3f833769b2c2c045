"""A table in memory, column by column."""

from dataclasses import dataclass

from demur.arrays import Array, Bools, Ints
from demur.errors import InputError, show, suggest


@dataclass(frozen=True)
class Table:
    """A column of numbers is float64, with NaN for missing. Any other holds objects.

    Those are strings, or the paths or arrays of images.
    """

    source: str
    columns: dict[str, Array]
    lines: Ints
    """Each row's place in the source, for messages."""
    counted_in: str = "line"

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Array:
        if name not in self.columns:
            raise InputError(
                f"{self.source} has no column {show(name)}. {suggest(name, self.columns)}"
            )
        return self.columns[name]

    def take(self, rows: Ints | Bools) -> Table:
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return Table(self.source, columns, self.lines[rows], self.counted_in)

    def cell_error(self, column: str, row: int, problem: str) -> InputError:
        if self.counted_in == "image":
            return InputError(problem)
        place = f"{self.source}, {self.counted_in} {self.lines[row]}, column {show(column)}"
        return InputError(f"{place}: {problem}")
