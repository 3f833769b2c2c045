"""Find the header among lines of cells, from a text file or a sheet, and chunk what follows."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np

from demur.errors import InputError, show
from demur.inputs.files.chunks import TEXT, Chunk, ReadOptions, checked_names

type Line = tuple[int, list[str]]
"""A row that holds anything, with the number of the line on which it starts."""

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_NO_HEADER = "Pass --columns A,B,... to name them, or --no-header for column1, column2 and so on."


def grid_chunks(
    lines: Iterator[Line], width: int, source: str, options: ReadOptions, done: Callable[[], float]
) -> Iterator[Chunk]:
    """`width` is how many cells a usual row fills."""
    line, first = _first_wide_line(lines, width, source, has_header=options.columns is None)
    place = f"{source}, line {line}"
    if options.columns is None:
        names = checked_names(first, place)
    else:
        names = _given_names(first, options.columns, place)
        if [cell.strip() for cell in first] != names:
            lines = chain([(line, first)], lines)
    is_first = options.columns is None
    while batch := list(islice(lines, options.chunk_rows(len(names)))):
        # Files that were joined end to end repeat their header.
        batch = [pair for pair in batch if options.columns is not None or pair[1] != first]
        problems = {i: why for i, (_, row) in enumerate(batch) if (why := _misfit(row, names))}
        rows = [
            row if len(row) == len(names) else (row + [""] * len(names))[: len(names)]
            for _, row in batch
        ]
        cells = np.strings.strip(np.array(rows, TEXT).reshape(-1, len(names)))
        columns = {name or f"Unnamed: {index}": cells[:, index] for index, name in enumerate(names)}
        chunk = Chunk(
            columns, np.array([line for line, _ in batch], int), done(), problems=problems
        )
        if is_first:
            _require_header(list(filter(None, names)), chunk, place)
        is_first = False
        yield chunk
    if is_first:
        yield Chunk({name: np.empty(0, TEXT) for name in names if name}, np.empty(0, int), 1)


def _first_wide_line(lines: Iterator[Line], width: int, source: str, *, has_header: bool) -> Line:
    for line, row in lines:
        filled = sum(bool(cell.strip()) for cell in row)
        # A title or a note is narrow. A header may lack just the name of an index column.
        if filled > width / 2 or (width == len(row) == 2 and not row[0].strip()):
            return line, row
        if not has_header and len(row) >= width:  # A row with few values is still a row.
            return line, row
    raise InputError(f"{source} is empty.")


def _given_names(first: list[str], given: tuple[str, ...], place: str) -> list[str]:
    if not given:
        return checked_names([f"column{i + 1}" for i in range(len(first))], place)
    if len(given) > len(first) or any(first[len(given) :]):
        raise InputError(f"--columns has {len(given)} names, and {place} has {len(first)} cells.")
    return checked_names(list(given), "--columns")


def _require_header(names: list[str], chunk: Chunk, place: str) -> None:
    """Refuse a file whose first line reads just like the rest."""
    words = [name for name in names if not _NUMBER.fullmatch(name)]
    if not words:
        if names != [str(index) for index in range(len(names))]:
            raise InputError(f"{place} holds numbers, not column names. {_NO_HEADER}")
    elif sum((chunk.columns[name] == name).any() for name in words) > len(words) / 2:
        raise InputError(f"{place} starts with data, not names: {show(names)}. {_NO_HEADER}")


def _misfit(row: list[str], names: list[str]) -> str | None:
    """A row may differ from the header by delimiters at the end, and by nothing else."""
    if len(row) == len(names) or not (any(row[len(names) :]) or any(names[len(row) :])):
        return None
    return (
        f"has {len(row)} cells, and the header {len(names)}: {show(row)}. "
        "Remove the line if it is a note, or quote the cell that holds a delimiter."
    )
