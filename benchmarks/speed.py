"""`python -m benchmarks.speed`: time `demur train`, and prediction through each interface.

The tables are generated, with 14 numbers and two categories. Run it on an idle machine.
"""

import csv
import json
import tempfile
import timeit
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.commands import timed_command
from benchmarks.quality.cases import TARGETS
from demur import Predictor
from tests.processes import serving

_NUMBERS = 14
_BATCH = 256
_DROP = {"energy_efficiency": ["--drop", "cooling_load"], "mice_protein": ["--drop", "mouse"]}


def write_table(path: Path, rows: int, task: str) -> None:
    generator = np.random.default_rng(0)
    mixing = generator.normal(size=(_NUMBERS, _NUMBERS)) / 4
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(f"x{i}" for i in range(_NUMBERS)), "region", "plan", "y"])
        for start in range(0, rows, 10_000):
            count = min(10_000, rows - start)
            x = generator.normal(size=(count, _NUMBERS)) @ mixing
            region, plan = generator.integers(20, size=count), generator.integers(3, size=count)
            y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + plan / 2 + generator.normal(0, 0.2, count)
            if task == "classification":
                y = np.char.add("class", np.digitize(y, [-0.5, 0.2, 0.8, 1.5]).astype(str))
            names = np.char.add("r", region.astype(str)), np.char.add("p", plan.astype(str))
            writer.writerows(zip(*x.round(4).T.tolist(), *names, y, strict=True))


def microseconds(call: Callable[[], object], rows: int = 1) -> float:
    calls = max(5, 500 // rows)
    return min(timeit.repeat(call, number=calls, repeat=9)) / calls / rows * 1e6


def _typed(cell: str) -> float | str | None:
    try:
        return float(cell)
    except ValueError:
        return cell or None


def time_prediction(data: Path, models: Path) -> list[float]:
    with data.open() as file:
        lines = list(islice(csv.DictReader(file), _BATCH))
    rows = [{name: _typed(cell) for name, cell in line.items()} for line in lines]
    predictor = Predictor(models / data.stem, device="cpu")
    encoded = predictor.encoder.encode_rows(rows)
    with serving(models / data.stem) as server:

        def post(count: int) -> Callable[[], object]:
            body = json.dumps({"inputs": rows[:count]})
            return lambda: server.http.post("/predict", content=body).raise_for_status()

        return [
            microseconds(lambda: predictor.session.run(encoded), _BATCH),
            microseconds(lambda: predictor.predict(rows), _BATCH),
            microseconds(post(_BATCH), _BATCH),
            microseconds(lambda: predictor.session.run(encoded[:1])),
            microseconds(lambda: predictor.predict(rows[:1])),
            microseconds(post(1)),
        ]


def report(name: str, data: Path, models: Path, options: list[str]) -> None:
    seconds, gigabytes = timed_command("train", data, "--out", models, *options)
    batched, single = np.split(np.array(time_prediction(data, models)), 2)
    costs = " | ".join([*(f"{cost:.1f}" for cost in batched), *(f"{cost:.0f}" for cost in single)])
    print(f"| {name} | {seconds:.0f} | {gigabytes:.1f} | {costs} |", flush=True)


def main(
    rows: Annotated[list[int] | None, typer.Option(help="Sizes of generated tables.")] = None,
    data: Annotated[
        Path | None, typer.Option(help="Time this folder's real tables instead.")
    ] = None,
) -> None:
    print(
        "| Table | Train, s | Peak GB | Graph, µs a row | `Predictor` | HTTP "
        "| Graph, µs for one row | `Predictor` | HTTP |\n| --- |" + " ---: |" * 8
    )
    with tempfile.TemporaryDirectory() as folder:
        models = Path(folder, "models")
        if data:
            for name, target in TARGETS.items():
                if (path := data / f"{name}.csv").exists():
                    report(name, path, models, ["--target", target, *_DROP.get(name, [])])
            return
        for count in rows or [1_000, 20_000, 1_000_000]:
            for task in ("classification", "regression"):
                path = Path(folder, f"{task}{count}.csv")
                write_table(path, count, task)
                report(f"{count:,} rows, {task}", path, models, ["--target", "y"])


if __name__ == "__main__":
    typer.run(main)
