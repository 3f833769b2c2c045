"""`demur predict`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from demur.cli.reading import BundlePath, Columns, Data, Encoding, Na, NoHeader, Sheet, read_options


def predict(
    bundle: BundlePath,
    data: Data,
    out: Annotated[Path, Option(help="The file to write: .csv, .parquet or .jsonl.")],
    ood_level: Annotated[float | None, Option(help="The share of normal rows to flag.")] = None,
    coverage: Annotated[float | None, Option(help="Of the sets or intervals.")] = None,
    on_ood: Annotated[
        Literal["reject", "flag"] | None, Option(help="`flag` keeps a flagged row's prediction.")
    ] = None,
    top_k: Annotated[int | None, Option(help="Up to so many classes get a column each.")] = None,
    threshold: Annotated[float | None, Option(help="Of two classes, for the positive one.")] = None,
    device: Annotated[
        str, Option(envvar="DEMUR_DEVICE", help="auto, cpu, cuda or cuda:N.")
    ] = "auto",
    na: Na = None,
    columns: Columns = None,
    no_header: NoHeader = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Score a file: write its rows, in order, with the model's answers beside them."""
    from rich.console import Console
    from rich.progress import Progress

    from demur.offline.scoring import score_file
    from demur.predictor import Predictor

    predictor = Predictor(bundle, device=device)
    policy = predictor.policy(
        ood_level=ood_level, coverage=coverage, on_ood=on_ood, top_k=top_k, threshold=threshold
    )
    options = read_options(na, columns, no_header, encoding, sheet)
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Scoring", total=1)
        counts = score_file(
            predictor,
            data,
            out,
            policy,
            options,
            lambda done: progress.update(task, completed=done),
        )
    print(f"Wrote {counts['rows']:,} rows to {out}; {counts['ood']:,} are out of distribution.")
    if counts["bad"]:
        print(f"{counts['bad']:,} could not be scored. Their `error` column says why.")
