"""The options by which every command that takes DATA is told how to read it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from demur.inputs.files.chunks import ReadOptions

BundlePath = Annotated[Path, Argument(help="models/NAME for its newest version, or one version.")]
Data = Annotated[
    Path,
    Argument(help="A CSV, TSV, Parquet, JSON Lines or Excel file; a folder of images; or an .npz."),
]
Na = Annotated[
    list[str] | None, Option(help="A value that means missing, such as -200. Repeatable.")
]
Columns = Annotated[str | None, Option(help="The names, A,B,..., for a file without a header.")]
NoHeader = Annotated[bool, Option("--no-header", help="Name the columns column1, column2, ...")]
Encoding = Annotated[str, Option(help="Of a text file, such as cp1252 or utf-16.")]
Sheet = Annotated[str | None, Option(help="Which sheet, if several hold data.")]


def read_options(
    na: list[str] | None, columns: str | None, no_header: bool, encoding: str, sheet: str | None
) -> ReadOptions:
    from demur.inputs.files.chunks import ReadOptions

    names = tuple(columns.split(",")) if columns else () if no_header else None
    return ReadOptions(tuple(na or ()), names, encoding, sheet)
