"""What the training commands print."""

import json
import shlex
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from demur.bundle.layout import REPORT
from demur.errors import show
from demur.inputs.image_encoder import image_sources
from demur.schema.manifest import Manifest, Quality
from demur_training import findings
from demur_training.examples import Examples
from demur_training.problem import Problem
from demur_training.quality import Evaluation
from demur_training.service_status import ServiceStatus
from demur_training.tables.dataset import Dataset

_NAMES_SHOWN = 30

# Column names and labels are the user's text, never markup.
console = Console(markup=False, emoji=False, highlight=False)


def say(text: str = "") -> None:
    console.print(_printable(text), soft_wrap=True)


def progress_bars() -> Progress:
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    return Progress(*columns, console=Console(stderr=True))


def print_table(rows: list[dict[str, str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for index, heading in enumerate(rows[0]):
        table.add_column(_printable(heading), justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(_printable, row.values()))
    console.print(table)


def print_plan(dataset: Examples, problem: Problem) -> None:
    targets = ", ".join(problem.targets)
    if dataset.labels:
        say(f"Classifying {targets} into {len(dataset.labels):,} classes: {show(dataset.labels)}.")
    else:
        say(f"Regressing {targets}.")
    if isinstance(dataset, Dataset):
        _print_columns(dataset)
    else:
        say(f"Input: the {problem.media}s in {problem.column}.")
        if dataset.labels and len(dataset.labels) > 2 and type(dataset.labels[0]) is int:
            say("If these are quantities, pass --task regression.")
    say(f"Rows: {', '.join(f'{rows:,} {part}' for part, rows in dataset.split.sizes.items())}.")


def _print_columns(dataset: Dataset) -> None:
    for kind, heading in (("number", "Numbers"), ("category", "Categories"), ("date", "Dates")):
        if names := [column.name for column in dataset.schema.features if column.kind == kind]:
            more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
            say(f"{heading}: {', '.join(names[:_NAMES_SHOWN])}{more}.")


def print_quality(
    evaluation: Evaluation, quality: Quality, previous: tuple[str, Quality] | None = None
) -> None:
    say(f"\n{findings.source(quality)}")
    columns = {"New" if previous else "": findings.figures(quality)}
    if previous:
        columns[f"Version {previous[0]}"] = findings.figures(previous[1])
    print_table(
        [
            {"Figure": name} | {heading: values[name] for heading, values in columns.items()}
            for name in findings.figures(quality)
        ]
    )
    if evaluation.outliers:
        print_table(findings.by_level(evaluation))
    print_lines([*findings.limits(evaluation.manifest), *findings.warnings(evaluation, quality)])


def print_lines(lines: list[str]) -> None:
    for line in lines:
        say(f"- {line}")


def print_next_steps(
    folder: Path, manifest: Manifest, dataset: Examples, status: ServiceStatus | None
) -> None:
    print_lines(manifest.training.notes)
    if manifest.training.backbone:
        say(f"- The backbone is {manifest.training.backbone}.")
    models = folder.parent.parent
    version = folder.name if status and status.answers_by_version else None
    if status:
        say(f"- {status.reason}")
    option = "" if models == Path("models") else f" --models {shlex.quote(str(models))}"
    say(f"\nWrote {folder}. Its report is {folder / REPORT}. To serve it and try it:\n")
    say(f"demur serve{option}")
    url, name, row = "http://127.0.0.1:8000", folder.parent.name, manifest.example
    # The bundle's made-up image is a blur, which the gate may well reject.
    if manifest.inputs.kind == "image":
        source = image_sources(dataset.table.take(dataset.held_out[:1]), manifest.inputs.column)[0]
        if isinstance(source, Path):
            quoted = str(source).replace("\\", "\\\\").replace('"', '\\"')
            upload = shlex.quote(f'inputs=@"{quoted}"')
            named = f" -F version={version}" if version else ""
            say(f"curl {url}/predict -F model={name}{named} -F {upload}")
            return
    say(curl_line(url, name, row, version))


def curl_line(url: str, model: str, row: object, version: str | None = None) -> str:
    request: dict[str, object] = (
        {"model": model} | ({"version": version} if version else {}) | {"inputs": [row]}
    )
    readable = json.dumps(request, ensure_ascii=False)
    body = shlex.quote(readable if readable.isprintable() else json.dumps(request))
    return f"curl {url}/predict -H 'Content-Type: application/json' -d {body}"


def _printable(text: str) -> str:
    """Keep a file's control characters from driving the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
