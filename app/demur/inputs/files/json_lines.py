"""JSON Lines: an object on each line. A key that a line lacks is a missing value."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from demur.errors import show
from demur.inputs.files.chunks import MAX_COLUMNS, TEXT, Chunk, ReadOptions, checked_names
from demur.inputs.files.text import opened_text

SUFFIXES = {".jsonl", ".ndjson", ".json"}


def json_chunks(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    # A key may first appear on the last line, so one pass finds the columns.
    keys: dict[str, Any] = {}
    with opened_text(path, options.encoding) as (file, _):
        for _line, record, _problem in _records(file):
            keys.update(record)
            if len(keys) > MAX_COLUMNS:
                break
    names = checked_names(list(keys), str(path))
    with opened_text(path, options.encoding) as (file, done):
        records = _records(file)
        while batch := list(islice(records, options.chunk_rows(len(keys)))):
            lines, objects, problems = zip(*batch, strict=True)
            typed = {
                name: [row.get(key) for row in objects]
                for name, key in zip(names, keys, strict=True)
            }
            yield Chunk(
                {name: np.array(list(map(_text, values)), TEXT) for name, values in typed.items()},
                np.array(lines),
                done(),
                problems={index: why for index, why in enumerate(problems) if why},
                typed=typed,
            )


def _records(file: Iterable[str]) -> Iterator[tuple[int, dict[str, Any], str]]:
    for line, text in enumerate(file, 1):
        if text.strip():
            try:
                record = from_json(text)
            except ValueError:
                record = None
            if isinstance(record, dict):
                yield line, record, ""
            else:
                yield line, {}, f"is not a JSON object: {show(text)}. Write one on each line."


def _text(value: Any) -> str:
    # Python's own json module writes a missing value as NaN.
    if value is None or value != value:
        return ""
    return value.strip() if isinstance(value, str) else to_json(value).decode()
