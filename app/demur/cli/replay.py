"""`demur replay`."""

import time
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from demur.cli.reading import Columns, Data, Encoding, Na, NoHeader, Sheet, read_options
from demur.errors import InputError, show

if TYPE_CHECKING:
    from demur.inputs.table import Table
    from demur.schema.responses import ModelDescription


def replay(
    data: Data,
    url: Annotated[str, Option(envvar="DEMUR_URL", help="The service.")] = "http://127.0.0.1:8000",
    model: Annotated[str | None, Option(help="Needed when several are loaded.")] = None,
    rate: Annotated[
        float | None, Option(min=0.01, help="Rows a second.  [default: all it can]")
    ] = None,
    batch: Annotated[int, Option(min=1, max=10_000, help="Rows a request.")] = 32,
    seconds: Annotated[
        float | None, Option(min=0, help="Send the file over and over for so long.")
    ] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="Send the rows in a random order.")] = False,
    scale: Annotated[
        list[str] | None, Option(help="COL=FACTOR multiplies a column, as a drill. Repeatable.")
    ] = None,
    feedback: Annotated[bool, Option("--feedback", help="Send the file's targets too.")] = False,
    na: Na = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Send a file to a service as traffic, and say each time that its drift state changes.

    The API key, if it needs one, is DEMUR_API_KEY.
    """
    import numpy as np

    from demur.client import Client
    from demur.inputs.files.reading import read_data

    options = read_options(na, columns, no_header, encoding, sheet)
    with Client(url) as client:
        names = [found["name"] for found in client.models()["models"]]
        if model is None and len(names) > 1:
            raise InputError(f"Several models are loaded. Pass --model one of {show(names)}.")
        described = client.model(name := model or names[0])
        column, targets = described["schema"][0]["name"], described["targets"]
        table = _scaled(
            read_data(data, column, targets, options, images=described["input"] == "image"),
            scale or [],
        )
        labels = [table.column(target) for target in targets] if feedback else []
        generator, started = np.random.default_rng(), time.monotonic()

        def batches() -> Iterator[Any]:
            size = min(batch, described["max_rows"])
            for _ in count() if seconds is not None else range(1):
                order = generator.permutation(len(table)) if shuffle else np.arange(len(table))
                yield from np.split(order, range(size, len(order), size))

        sent, flagged, state = 0, 0, ""
        for rows in batches():
            if seconds is not None and time.monotonic() > started + seconds:
                break
            response: Any = client.predict(_inputs(table.take(rows), described), model=name)
            if feedback:
                truths = zip(*(cells[rows].tolist() for cells in labels), strict=True)
                client.feedback(
                    response,
                    [dict(zip(targets, t, strict=True)) if t[1:] else t[0] for t in truths],
                )
            sent += len(rows)
            flagged += sum(row["ood"]["is_ood"] for row in response["predictions"])
            report = client.drift(name)
            if state != (state := report["state"]):
                moved = [column["feature"] for column in report["features"]]
                print(
                    f"After {sent:,} rows: {state}{f', in {show(moved)}' if moved else ''}",
                    flush=True,
                )
            time.sleep(max(0, started + sent / rate - time.monotonic()) if rate else 0)
    print(f"Sent {sent:,} rows, of which {flagged:,} were out of distribution.")


def _scaled(table: Table, settings: list[str]) -> Table:
    for setting in settings:
        name, _, factor = setting.rpartition("=")
        cells = table.column(name or setting)
        try:
            table.columns[name] = cells.astype(float) * float(factor)
        except ValueError, TypeError:
            raise InputError(
                f"--scale takes COL=FACTOR for a column of numbers, not {show(setting)}."
            ) from None
    return table


def _inputs(table: Table, described: ModelDescription) -> list[Any]:
    names = [column["name"] for column in described["schema"] if column["kind"] != "ignored"]
    if described["input"] == "image":
        from demur.inputs.image_encoder import image_sources

        return image_sources(table, names[0])
    columns = [table.column(name).tolist() for name in names]
    if described["input"] != "table":
        return list(columns[0])
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
