"""Parquet, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from demur.arrays import Array
from demur.errors import InputError
from demur.inputs.files.chunks import TEXT, Chunk, ReadOptions, checked_names, needs_extra

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError as error:
    raise needs_extra(error) from None

_EXACT = 2**53


def parquet_chunks(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    try:
        # Without a buffer size, a whole row group is read at once, and that may be the whole file.
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            schema, total, start = file.schema_arrow, file.metadata.num_rows, 0
            names = checked_names(schema.names, str(path))
            batches = file.iter_batches(options.chunk_rows(len(names)), use_threads=False)
            for batch in batches if total else [pa.RecordBatch.from_pylist([], schema)]:
                typed = dict(zip(names, batch.columns, strict=True))
                # pandas stores a frame's index under such a name.
                columns = {
                    n: _cells(c) for n, c in typed.items() if not n.startswith("__index_level_")
                }
                rows = np.arange(start, start := start + len(batch))
                yield Chunk(columns, rows, start / max(total, 1), "row", typed=typed)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None


def _cells(column: Any) -> Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        numbers = np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        # A float would change a long key.
        if not pa.types.is_integer(kind) or not (np.abs(numbers) >= _EXACT).any():
            return numbers
    if pa.types.is_time(kind):
        column = column.cast(pa.time32("s"), safe=False)
    try:
        texts = column.cast(pa.large_string()).fill_null("").to_pylist()
    except pa.ArrowException:  # Lists, structures and bytes.
        texts = ["" if value is None else str(value) for value in column.to_pylist()]
    return np.strings.strip(np.array(texts, TEXT))
