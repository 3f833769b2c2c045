"""python -m benchmarks.serving BUNDLE DATA --peers FOLDER: print a table of servers and workloads.

FOLDER has a virtual environment for each of mosec, mlserver and kserve. DATA holds rows for BUNDLE,
which is `models/NAME`: a table of numbers, texts or images.
"""

import argparse
import base64
import time
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median

import httpx
import numpy as np

from benchmarks.serving.load import load, megabytes
from benchmarks.serving.servers import Setting, binary_call, running
from demur import Predictor
from demur.inputs.files.reading import read_data_for

DEMUR = Setting("demur")
PEERS = [
    Setting("demur --no-direct"),
    Setting("demur-without-drift"),
    *(Setting("mosec", workers, batch) for workers in (1, 2) for batch in (1, 32)),
    *(Setting("MLServer", *pair) for pair in ((1, 1), (1, 32), (2, 1))),
    *(Setting(server, workers) for server in ("KServe", "FastAPI") for workers in (1, 2)),
]
BINARY = "256 rows, binary"


def workloads(predictor: Predictor, data: Path) -> dict[str, tuple[list, int]]:
    """Return the rows and the number of connections of each."""
    schema, table = predictor.manifest.inputs, read_data_for(predictor.manifest, data)
    table = table.take(np.random.default_rng(0).permutation(len(table))[:256])
    if schema.kind == "table":
        rows = np.column_stack([table.column(column.name) for column in schema.columns]).tolist()
        return {
            "1 row, 1 connection": (rows[:1], 1),
            "1 row, 64 connections": (rows[:1], 64),
            "256 rows": (rows, 8),
        }
    row = table.column(schema.column)[0]
    row = base64.b64encode(row.read_bytes()).decode() if schema.kind == "image" else row
    return {
        f"1 {schema.kind}, 1 connection": ([row], 1),
        f"1 {schema.kind}, 8 connections": ([row], 8),
    }


def bare_rate(predictor: Predictor, rows: list, seconds: int) -> float:
    """Runs a second of the graph alone or, for images and texts, with their decoding."""
    is_table, encode = predictor.manifest.inputs.kind == "table", predictor.encoder.encode_rows
    inputs, runs, started = encode(rows), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        predictor.session.run(inputs if is_table else encode(rows))
        runs += 1
    return runs / elapsed


def require_same_answer(setting: Setting, url: str, rows: list, expected: list) -> None:
    call = setting.call(rows)
    response = httpx.post(url + call.path, content=call.body, headers=call.headers, trust_env=False)
    for found, wanted in zip(setting.predictions(response), expected, strict=True):
        assert found.keys() == wanted.keys(), setting
        assert found["prediction"] == wanted["prediction"], setting
        assert abs(found["ood"]["score"] - wanted["ood"]["score"]) < 1e-2, setting


def report(results: dict, bare: dict[str, list[float]]) -> None:
    figures = {
        key: {name: median(run[name] for run in runs) for name in runs[0]}
        for key, runs in results.items()
    }
    columns = ("requests/s", "CPU µs", "p50 ms", "p99 ms")
    print(f"| Workload | Server | {' | '.join(columns)} |\n| --- | --- |{' ---: |' * 4}")
    for (workload, setting), found in sorted(figures.items(), key=lambda item: item[0][0]):
        print(f"| {workload} | {setting} | {' | '.join(f'{found[c]:.5g}' for c in columns)} |")
    for workload, rates in bare.items():
        print(f"| {workload} | The bare graph | {median(rates):.5g} | | | |")
    for setting in dict.fromkeys(setting for _, setting in figures if setting != DEMUR):
        ratios = [figures[w, DEMUR]["requests/s"] / figures[w, setting]["requests/s"] for w in bare]
        print(f"demur over {setting}: {np.round(ratios, 2)}, mean {geometric_mean(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", type=Path, default=Path("build/peers"))
    parser.add_argument("--only", nargs="*", help="Run only the peers' settings that start so.")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", action="store_true", help="Send demur a million requests.")
    arguments = parser.parse_args()
    bundle, peers = arguments.bundle.resolve(), arguments.peers.resolve()
    predictor = Predictor(bundle, device="cpu")
    loads = workloads(predictor, arguments.data)
    one_row = next(iter(loads.values()))[0]
    chosen = [
        s for s in PEERS if arguments.only is None or str(s).startswith(tuple(arguments.only))
    ]
    results, bare = defaultdict(list), defaultdict(list)
    for setting in [DEMUR, *chosen] * arguments.rounds:
        with running(setting, peers, bundle, setting.call(one_row)) as server:
            time.sleep(2 * (setting.workers - 1))
            for name, (rows, connections) in loads.items():
                require_same_answer(setting, server.url, rows, predictor.predict(rows))
                results[name, setting].append(
                    load(server, setting.call(rows), connections, arguments.seconds)
                )
                if setting == DEMUR:
                    time.sleep(0.5)
                    bare[name].append(bare_rate(predictor, rows, 2))
            if setting == DEMUR and "256 rows" in loads:
                call = binary_call(bundle.name, loads["256 rows"][0])
                results[BINARY, setting].append(load(server, call, 8, arguments.seconds))
    report(results, bare)
    if arguments.soak:
        with running(DEMUR, peers, bundle, call := DEMUR.call(one_row)) as server:
            print(f"Ready in {server.seconds_to_answer:.2f} s, with {megabytes(server):.1f} MB")
            sent = 0
            while sent < 10**6:
                sent += load(server, call, 64, 15)["requests"]
                print(f"After {sent:,} requests: {megabytes(server):.1f} MB")


main()
