"""python -m benchmarks.scale [CASE...]: time every command and endpoint on generated tables."""

import argparse
import json
import shutil
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import psutil

from benchmarks.commands import timed_command
from tests.processes import serving

CASES = {
    "Small": {},
    "1,000 columns": {"columns": 1000},
    "1,000 classes": {"rows": 30_000, "classes": 1000},
    "100,000 categories": {"rows": 400_000, "categories": 100_000},
    "50 models": {},
}
_FRESH_ROWS = 5_000


def table(rows=5_000, columns=16, classes=4, categories=20) -> pd.DataFrame:
    generator, rows = np.random.default_rng(0), rows + _FRESH_ROWS
    y = generator.integers(classes, size=rows)
    hidden = 2 * generator.normal(size=(classes, 8))[y] + generator.normal(size=(rows, 8))
    x = hidden @ generator.normal(size=(8, columns)) + generator.normal(size=(rows, columns))
    frame = pd.DataFrame(x.round(3)).add_prefix("x")
    shop = generator.permutation(rows) % categories
    return frame.assign(shop=np.char.add("s", shop.astype(str)), y=np.char.add("c", y.astype(str)))


def commands(folder: Path, model: Path) -> Iterator[tuple[str, str]]:
    fresh = folder / "fresh.csv"
    for command, *arguments in (
        ("train", folder / "m.csv", "--target", "y", "--keep", "shop", "--out", model.parent),
        ("evaluate", model, fresh, "--report", folder / "report.html"),
        ("predict", model, fresh, "--out", folder / "scored.csv"),
        ("calibrate", model, fresh),
        ("doctor", model),
    ):
        yield f"`{command}`, s (GB)", "{:.1f} ({:.1f})".format(*timed_command(command, *arguments))


def endpoints(folder: Path, models: Path) -> Iterator[tuple[str, str]]:
    fresh = pd.read_csv(folder / "fresh.csv", nrows=256)
    rows, started = fresh.drop(columns="y").to_dict("records"), perf_counter()
    with serving(models) as server:
        server.http.get("/readyz").raise_for_status()
        seconds, memory = perf_counter() - started, psutil.Process(server.process.pid).memory_info()
        yield "`serve`, s until ready (GB)", f"{seconds:.1f} ({memory.rss / 1e9:.1f})"
        replay = timed_command("replay", folder / "fresh.csv", "--url", server.url, "--model", "m")
        yield "`replay`, s (GB)", "{:.1f} ({:.1f})".format(*replay)
        feedback = server.predict(model="m", inputs=rows).json()
        for prediction, label in zip(feedback["predictions"], fresh["y"], strict=True):
            prediction["label"] = label
        tensors = [
            {"name": name, "shape": [1], "data": [cell]}
            | {"datatype": "BYTES" if isinstance(cell, str) else "FP64"}
            for name, cell in rows[0].items()
        ]
        bodies = {
            "`/predict`, 1 row": {"model": "m", "inputs": rows[:1]},
            "`/predict`, 256 rows": {"model": "m", "inputs": rows},
            "`/v2/models/m/infer`, 1 row": {"inputs": tensors},
            "`/feedback`, 256 rows": feedback,
        }
        paths = ("/models", "/models/m", "/models/m/drift", "/metrics", "/openapi.json")
        for name, body in (bodies | {f"`{path}`": None for path in paths}).items():
            method, content = ("POST", json.dumps(body)) if body else ("GET", None)
            call = partial(server.http.request, method, name.split("`")[1], content=content)
            call().raise_for_status()
            yield f"{name}, ms", f"{1e3 * np.median(timeit.repeat(call, number=1, repeat=9)):.1f}"


def measure(case: str, folder: Path) -> dict[str, str]:
    frame, models = table(**CASES[case]), folder / "models"
    frame[_FRESH_ROWS:].to_csv(folder / "m.csv", index=False)
    frame[:_FRESH_ROWS].to_csv(folder / "fresh.csv", index=False)
    figures = dict(commands(folder, models / "m"))
    if case == "50 models":
        figures = {}
        for index in range(49):
            shutil.copytree(models / "m", models / f"m{index}")
    return figures | dict(endpoints(folder, models))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    results = {}
    for case in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            results[case] = measure(case, Path(folder))
    print(f"| | {' | '.join(results)} |\n| --- |{' ---: |' * len(results)}")
    for name, cells in pd.DataFrame(results).fillna("").iterrows():
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"--help: {np.median([timed_command('--help')[0] for _ in range(9)]):.2f} s")


if __name__ == "__main__":
    main()
