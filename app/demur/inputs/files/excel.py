"""One sheet of an Excel or OpenDocument workbook."""

from collections.abc import Iterator
from datetime import date, time
from pathlib import Path
from typing import Any

from demur.errors import InputError, show, suggest
from demur.inputs.files.chunks import Chunk, ReadOptions, needs_extra
from demur.inputs.files.grid import grid_chunks

SUFFIXES = {".xls", ".xlsx", ".xlsm", ".xlsb", ".ods"}


def excel_chunks(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError as error:
        raise needs_extra(error) from None
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if options.sheet and options.sheet not in names:
                raise InputError(
                    f"{path} has no sheet {show(options.sheet)}. {suggest(options.sheet, names)}"
                )
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False)
                for name in ([options.sheet] if options.sheet else names)
            ]
            filled = [sheet for sheet in sheets if sheet.height]
            if len(filled) > 1:
                choices = show([sheet.name for sheet in filled])
                raise InputError(
                    f"{path} has data on several sheets. Pass --sheet one of {choices}."
                )
            rows = filled[0].to_python(skip_empty_area=False) if filled else []
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
    lines = [
        (line, cells) for line, row in enumerate(rows, 1) if any(cells := list(map(_text, row)))
    ]
    width = max((sum(map(bool, cells)) for _, cells in lines[:200]), default=0)
    for chunk in grid_chunks(iter(lines), width, str(path), options, lambda: 0):
        chunk.done = chunk.lines.max(initial=0) / len(rows)
        yield chunk


def _text(cell: Any) -> str:
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
