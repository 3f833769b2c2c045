"""CSV and TSV, gzipped or not.

This uses the standard `csv` module. The sniffers of faster readers take a file with one ragged line
for a single column, without a word.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, tee
from pathlib import Path

from demur.errors import InputError
from demur.inputs.files.chunks import Chunk, Decimals, ReadOptions
from demur.inputs.files.grid import Line, grid_chunks
from demur.inputs.files.text import opened_text

_SAMPLE_LINES = 200
_LONGEST_CELL = 2**24
_END = "\x04"
_NO_DELIMITER = "\x1f"
_DECIMAL = re.compile(r"-?\d+([.,])(?:\d{1,2}|\d{4,})|-?0([.,])\d+")
"""A number whose mark cannot be one of thousands."""


def csv_chunks(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with opened_text(path, options.encoding) as (file, done):
        sample = list(islice(file, _SAMPLE_LINES))
        delimiter, width = _layout(sample)
        decimals = _decimals(sample, delimiter)
        lines = _lines(chain(sample, file), delimiter, path)
        for chunk in grid_chunks(lines, width, str(path), options, done):
            yield replace(chunk, decimals=decimals)


def _decimals(sample: list[str], delimiter: str) -> Decimals:
    """Tell from all columns together what `1.234` and `1,234` mean."""
    cells = [cell.strip(' "\r\n') for line in sample for cell in line.split(delimiter)[:1000]]
    marks = Counter(found[1] or found[2] for found in map(_DECIMAL.fullmatch, cells) if found)
    if marks["."] > 9 * marks[","]:
        return "point"
    # Where the comma is decimal, files are split by semicolons. Elsewhere 1,2 may be a list.
    if delimiter == ";":
        return "comma" if marks[","] > 9 * marks["."] else "either"
    return "either" if marks[","] > marks["."] else None


def _layout(sample: list[str]) -> tuple[str, int]:
    """Return the delimiter that gives the most rows one width, and how many cells they fill."""

    def fit(delimiter: str) -> tuple[int, int]:
        try:
            rows = [row for row in csv.reader(sample, delimiter=delimiter) if any(row)]
        except csv.Error:
            return 0, 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0, 0
        width, count = widths.most_common(1)[0]
        # A delimiter that shows in a few lines is only part of one column's text.
        above = next(index for index, row in enumerate(rows) if len(row) == width)
        if above and (count == 1 or 2 * count <= len(rows) - above):
            return 0, 0
        return count, max(sum(map(bool, row)) for row in rows if len(row) == width)

    fits = {delimiter: fit(delimiter) for delimiter in "\t;,|"}
    delimiter = max(fits, key=fits.__getitem__)
    return (delimiter, fits[delimiter][1]) if fits[delimiter][0] else (_NO_DELIMITER, 0)


def _lines(text: Iterator[str], delimiter: str, path: Path) -> Iterator[Line]:
    """Yield each row that holds anything, with the line on which it starts."""
    # Strict mode would refuse a space after a closing quote. Without it, an open quote silently
    # swallows the rest of the file, so a last line is added to show whether one did.
    text, raw = tee(chain(text, [_END]))
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for row in reader:
            if row == [_END]:
                return
            if reader.line_num == start:
                next(raw)
            else:
                _require_closed(row, list(islice(raw, reader.line_num - start + 1)), delimiter)
            if any(row):
                yield start, row
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}. Is a quote left open?") from None


def _require_closed(row: list[str], lines: list[str], delimiter: str) -> None:
    """Refuse a row of several lines that two stray quotes have made of several rows."""
    if lines[-1] == _END:
        raise csv.Error("a cell runs to the end of the file")
    unpadded = (re.sub('" +', '"', line) for line in lines)
    with suppress(csv.Error):
        list(csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True))
        if delimiter != "\t" or not any("\t" in cell for cell in row):
            return
    raise csv.Error(f"a quote starts a cell that takes in {len(lines):,} lines")
