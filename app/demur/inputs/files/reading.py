"""Read whatever a command was given as DATA: whole, or a chunk at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from demur.arrays import Array
from demur.errors import InputError
from demur.inputs.cells import MissingValues
from demur.inputs.files import excel, json_lines
from demur.inputs.files.chunks import TEXT, Chunk, ReadOptions
from demur.inputs.files.column_types import typed_column
from demur.inputs.files.csv_text import csv_chunks
from demur.inputs.files.images import read_image_folder, read_npz
from demur.inputs.table import Table
from demur.schema.manifest import Manifest

AS_IT_IS = ReadOptions()


def holds_images(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".npz"


def read_chunks(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar"):
        raise InputError(f"{path} is an archive. Unpack it; only gzip is read as it is.")
    if suffix in (".parquet", ".pq"):
        from demur.inputs.files.parquet import parquet_chunks

        return parquet_chunks(path, options)
    if suffix in json_lines.SUFFIXES:
        return json_lines.json_chunks(path, options)
    return (excel.excel_chunks if suffix in excel.SUFFIXES else csv_chunks)(path, options)


def read_table(path: Path, options: ReadOptions = AS_IT_IS) -> Table:
    chunks = []
    for chunk in read_chunks(path, options):
        for row, problem in chunk.problems.items():
            raise InputError(f"{path}, line {chunk.lines[row]} {problem}")
        chunks.append(replace(chunk, typed=None))
    if not any(len(chunk.lines) for chunk in chunks):
        raise InputError(f"{path} has no rows.")
    first, missing = chunks[0], MissingValues(options.na)
    table = Table(
        str(path), {}, np.concatenate([chunk.lines for chunk in chunks]), first.counted_in
    )
    for name in list(first.columns):
        cells = _joined([chunk.columns.pop(name) for chunk in chunks])
        if cells.dtype == TEXT:
            if name.startswith("Unnamed: ") and (cells == "").all():
                continue
            cells = typed_column(missing.blanked(cells), name, table, first.decimals)
        table.columns[name] = missing.blanked(cells)
    return table


def _joined(parts: list[Array]) -> Array:
    if len({part.dtype for part in parts}) > 1:  # Only some chunks of a key had long values.
        parts = [
            p if p.dtype == TEXT else np.array([f"{x:.0f}" if x == x else "" for x in p], TEXT)
            for p in parts
        ]
    return np.concatenate(parts)


def read_data(
    path: Path,
    column: str,
    targets: list[str],
    options: ReadOptions = AS_IT_IS,
    *,
    images: bool = True,
) -> Table:
    """A folder or an `.npz` has no names of its own, so it gets `column` and `targets`."""
    if path.is_dir():
        return read_image_folder(path, column, targets[0])
    if holds_images(path):
        return read_npz(path, column, targets, images=images)
    return read_table(path, options)


def read_data_for(manifest: Manifest, path: Path, options: ReadOptions = AS_IT_IS) -> Table:
    schema = manifest.inputs
    if schema.kind == "image" or (schema.kind == "tensor" and not path.is_dir()):
        targets = manifest.head.target_names
        return read_data(path, schema.column, targets, options, images=schema.kind == "image")
    if holds_images(path):
        raise InputError(f"This is a {schema.kind} model, and {path} is not a table file.")
    if schema.kind == "table":
        options = replace(options, na=(*options.na, *schema.missing))
    return read_table(path, options)
