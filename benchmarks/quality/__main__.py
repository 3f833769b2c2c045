"""`python -m benchmarks.quality DATA --out RESULTS`"""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.quality.cases import TARGETS, all_cases
from benchmarks.quality.run import run


def main(
    data: Annotated[Path, typer.Argument(help="The folder of CSV files.")],
    out: Annotated[Path, typer.Option(help="Where results are kept. Empty it to measure afresh.")],
    seeds: int = 3,
    table: Annotated[list[str] | None, typer.Option(help="Only these tables.")] = None,
    group: Annotated[list[str] | None, typer.Option(help="demur, peers or ablations.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only these kinds of case.")] = None,
    develop: Annotated[bool, typer.Option(help="Never touch the test rows.")] = False,
    jobs: int = 2,
) -> None:
    """Measure demur and its peers. `python -m benchmarks.quality.report RESULTS` sums them up."""
    present = [name for name in TARGETS if name == "digits" or (data / f"{name}.csv").exists()]
    cases = [case for case in all_cases(table or present, seeds) if not kind or case.kind in kind]
    run(data, out, cases, group or ["demur", "peers"], develop, jobs)


if __name__ == "__main__":
    typer.run(main)
