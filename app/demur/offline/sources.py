"""A file's chunks, each with the table that a model can take of it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from demur.arrays import Array
from demur.errors import InputError, show
from demur.inputs.cells import CellError, MissingValues
from demur.inputs.files.chunks import TEXT, Chunk, ReadOptions
from demur.inputs.files.column_types import lone_number, typed_column
from demur.inputs.files.reading import holds_images, read_chunks, read_data_for
from demur.inputs.table import Table
from demur.schema.manifest import Manifest


def chunks_for(
    manifest: Manifest, path: Path, options: ReadOptions
) -> Iterator[tuple[Chunk, Table]]:
    if holds_images(path):
        yield from _image_chunks(read_data_for(manifest, path), options.most_rows)
        return
    schema = manifest.inputs
    kinds = (
        {c.name: c.kind for c in schema.features}
        if schema.kind == "table"
        else {schema.column: "text"}
    )
    missing, is_empty = MissingValues(options.na), True
    for chunk in read_chunks(path, options):
        is_empty = False
        spelt = Table(str(path), chunk.columns, chunk.lines, chunk.counted_in)
        if not spelt.columns and chunk.problems:
            raise InputError(f"{path}, line {chunk.lines[0]} {chunk.problems[0]}")
        columns = {}
        for name, kind in kinds.items():
            cells = missing.blanked(spelt.column(name))
            if cells.dtype == TEXT and kind == "number":
                cells = missing.blanked(_numbers(cells, name, spelt, chunk))
            columns[name] = cells.astype(object) if cells.dtype == TEXT else cells
        yield chunk, replace(spelt, columns=columns)
    if is_empty:
        raise InputError(f"{path} has no rows.")


def _image_chunks(table: Table, rows: int) -> Iterator[tuple[Chunk, Table]]:
    for start in range(0, len(table), rows):
        part = table.take(np.arange(start, min(start + rows, len(table))))
        # Pixels are not written back, so a row's number stands for them.
        named = {
            name: np.array(
                [
                    line if isinstance(cell, np.ndarray) else cell
                    for line, cell in zip(part.lines, cells, strict=True)
                ]
            )
            .astype(str)
            .astype(TEXT)
            for name, cells in part.columns.items()
        }
        yield Chunk(named, part.lines, (start + len(part)) / len(table)), part


def _numbers(cells: Array, name: str, table: Table, chunk: Chunk) -> Array:
    """Read a column as training would or, if some cells are bad, the others one by one."""
    with suppress(InputError):
        if (values := typed_column(cells, name, table, chunk.decimals)).dtype != object:
            return values
    values = np.full(len(cells), None)
    for row, text in enumerate(cells.tolist()):
        try:
            values[row] = lone_number(text, chunk.decimals)
        except CellError as error:
            chunk.problems.setdefault(row, f"is ambiguous in column {show(name)}: {error}.")
    return values
