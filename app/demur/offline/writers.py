"""Write chunks of a scored file as CSV, JSON Lines or Parquet, whole or not at all."""

import csv
import io
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
from pydantic_core import to_json

from demur.errors import DemurError, InputError
from demur.inputs.files.chunks import Chunk, needs_extra
from demur.offline.columns import Column

type Write = Callable[[Chunk, dict[str, Column]], None]

_DOUBTFUL = frozenset(" =+-@\t\r")
_FORMULA = re.compile(r"(?![-+][\d.,' ]*([eE][-+]?\d+)?%?\Z) *[-=+@\t\r]")
"""A signed number is none."""


@contextmanager
def writing(path: Path) -> Iterator[Write]:
    if (writer := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"--out must end in .csv, .parquet or .jsonl, and {path} does not.")
    if path.is_dir():
        raise InputError(f"--out must name a file, and {path} is a folder.")
    staging = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with staging.open("xb") as file:
            if path.exists():
                staging.chmod(path.stat().st_mode)
            with ExitStack() as closing:
                yield writer(file, closing)
            file.flush()
            os.fsync(file.fileno())
        staging.replace(path)
    except OSError as error:
        raise DemurError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        staging.unlink(missing_ok=True)


def _merged(own: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    """An input column that has the name of an added one becomes `input_NAME`."""
    merged: dict[str, Any] = {}
    for name, values in own.items():
        if name in added:
            while name in added or name in own or name in merged:
                name = f"input_{name}"
        merged[name] = values
    return merged | added


def _listed(column: Column) -> list[Any]:
    return list(np.where(column.absent, None, column.values).tolist())  # type: ignore[call-overload]


def _own_lists(chunk: Chunk) -> dict[str, list[Any]]:
    own = chunk.typed or chunk.columns
    return {
        n: v if isinstance(v, list) else v.tolist() if isinstance(v, np.ndarray) else v.to_pylist()
        for n, v in own.items()
    }


def _json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if value[:1] in _DOUBTFUL and _FORMULA.match(value) else value
    return _json(value).decode() if isinstance(value, bool | list | dict) else value


def _spelt(column: Column) -> Iterable[Any]:
    if column.values.dtype != np.float64 or not len(column.values):
        return map(_inert, _listed(column))
    # One call for the column, where the csv module would call repr on each number.
    numbers = np.where(column.absent, np.nan, column.values)
    listed = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)
    return listed[1:-1].replace(b"null", b"").decode().split(",")


def _csv(file: IO[bytes], _: ExitStack) -> Write:
    def write(chunk: Chunk, added: dict[str, Column]) -> None:
        own = {name: map(_inert, values) for name, values in _own_lists(chunk).items()}
        columns = _merged(own, {name: _spelt(column) for name, column in added.items()})
        text = io.StringIO()
        if not file.tell():
            csv.writer(text).writerow(map(_inert, columns))
        csv.writer(text).writerows(zip(*columns.values(), strict=True))
        file.write(text.getvalue().encode(errors="replace"))

    return write


def _json_lines(file: IO[bytes], _: ExitStack) -> Write:
    def write(chunk: Chunk, added: dict[str, Column]) -> None:
        columns = _merged(_own_lists(chunk), {name: _listed(c) for name, c in added.items()})
        rows = zip(*columns.values(), strict=True)
        file.writelines(_json(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)

    return write


def _parquet(file: IO[bytes], closing: ExitStack) -> Write:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError as error:
        raise needs_extra(error) from None
    opened: list[Any] = []

    def write(chunk: Chunk, added: dict[str, Column]) -> None:
        # Only Parquet promises that a column has one type from its first chunk to its last.
        own = chunk.typed or {}
        if not any(isinstance(values, pa.Array) for values in own.values()):
            own = {
                name: pa.array(cells.tolist(), pa.string()) for name, cells in chunk.columns.items()
            }
        arrays = {
            n: pa.array(c.values, pa.scalar(c.like).type, mask=c.absent) for n, c in added.items()
        }
        table = pa.table(_merged(own, arrays))
        if not opened:
            # Looking for repeats among floats takes longer than the graph does.
            repeating = [
                field.name for field in table.schema if not pa.types.is_floating(field.type)
            ]
            opened.append(
                closing.enter_context(
                    pq.ParquetWriter(file, table.schema, use_dictionary=repeating)
                )
            )
        opened[0].write_table(table)

    return write


_WRITERS = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}
