"""The options of the training commands. The work is imported late, to keep `--help` quick."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from demur.cli.reading import BundlePath, Columns, Data, Encoding, Na, NoHeader, Sheet, read_options
from demur.errors import DemurError, describe_install

_TRAIN_EXTRA = ("torch", "onnx", "scipy", "sklearn", "matplotlib", "jinja2")


def _require_train_extra() -> None:
    if absent := [name for name in _TRAIN_EXTRA if find_spec(name) is None]:
        raise DemurError(
            f"This command needs demur's `train` extra ({', '.join(absent)} not found). "
            + describe_install("train")
        )


def train(
    data: Data,
    target: Annotated[
        list[str] | None, Option(help="The column to predict. Repeat for several numbers.")
    ] = None,
    text: Annotated[str | None, Option(help="Train on the texts in this column alone.")] = None,
    image: Annotated[
        str | None, Option(help="Train on the images whose paths are in this column.")
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            help="A Hugging Face name or folder, or `none` for a CNN from scratch.  [default: "
            "all-MiniLM-L6-v2 for texts, dinov2-small for images over 64 pixels, else none]"
        ),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="By default, text and two-valued targets are classes."),
    ] = None,
    name: Annotated[str | None, Option(help="The model's name.  [default: the file's]")] = None,
    out: Annotated[Path, Option(help="The folder of models.")] = Path("models"),
    drop: Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")] = None,
    keep: Annotated[
        list[str] | None, Option(help="A column to use though it looks like an id. Repeatable.")
    ] = None,
    category: Annotated[
        list[str] | None, Option(help="A column whose numbers are codes. Repeatable.")
    ] = None,
    time: Annotated[
        str | None, Option(help="Split in this column's order.  [default: the only date column]")
    ] = None,
    no_time: Annotated[bool, Option("--no-time", help="Do not infer --time.")] = False,
    group: Annotated[
        str | None, Option(help="Keep rows that share this column's value in one split.")
    ] = None,
    ood_label: Annotated[
        list[str] | None,
        Option(help="Keep rows with this label out, and report how many are caught. Repeatable."),
    ] = None,
    plain: Annotated[
        bool, Option("--plain", help="DAPPr and VIDS as published, to compare with. Not safe.")
    ] = False,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")
    ] = 0,
    na: Na = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Train a model on a table, texts or images, and write it as a new version."""
    _require_train_extra()
    from demur.inputs.cells import column_name
    from demur_training.problem import Problem
    from demur_training.workflows import training

    target, drop, keep, category = (
        [column_name(name) for name in names or []] for names in (target, drop, keep, category)
    )
    text, image, time, group = (name and column_name(name) for name in (text, image, time, group))

    problem = Problem(
        targets=target,
        media="text" if text else "image" if image else None,
        column=text or image or "",
        backbone=backbone,
        task=task,
        drop=drop,
        keep=keep,
        categories=category,
        time=time,
        infer_time=not no_time,
        group=group,
        ood_labels=ood_label or [],
        seed=seed,
    )
    if text and image:
        raise DemurError("A model takes --text or --image, not both.")
    options = read_options(na, columns, no_header, encoding, sheet)
    training.train(data, problem, out, name, options, plain=plain)


def evaluate(
    bundle: BundlePath,
    data: Data,
    ood: Annotated[Path | None, Option(help="A file of rows that ought to be flagged.")] = None,
    report: Annotated[
        Path | None, Option(help="Where to write the report.  [default: a new file in this folder]")
    ] = None,
    na: Na = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Measure a model on labelled rows, and write a report."""
    _require_train_extra()
    from demur_training.workflows import evaluation

    evaluation.evaluate_file(
        bundle, data, ood, report, read_options(na, columns, no_header, encoding, sheet)
    )


def calibrate(
    bundle: BundlePath,
    data: Data,
    na: Na = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Set new thresholds from fresh normal rows, as a new version. The weights stay."""
    _require_train_extra()
    from demur_training.workflows import recalibration

    recalibration.recalibrate(bundle, data, read_options(na, columns, no_header, encoding, sheet))


def demo(
    port: Annotated[
        int | None, Option(help="[default: 8000, or a free one if that is taken]")
    ] = None,
    exit_after: Annotated[bool, Option("--exit", help="End after the traffic.")] = False,
) -> None:
    """Train two models, serve them, and send them normal and then shifted rows."""
    _require_train_extra()
    from demur_training.demo import run_demo

    run_demo(port, exit_after=exit_after)
