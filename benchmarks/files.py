"""python -m benchmarks.files BUNDLE TABLE: time `demur predict` beside the bare graph.

The files hold TABLE's rows over and over. The graph runs on as many threads as there are cores.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow.csv
import pyarrow.parquet

from benchmarks.commands import timed_command
from demur import Predictor
from demur.engine.devices import usable_cores
from demur.inputs.files.reading import read_data_for

_GRAPH_ROWS = 1_000_000


def graph_rate(predictor: Predictor, data: Path) -> float:
    inputs = predictor.encoder.encode_table(read_data_for(predictor.manifest, data))
    runs, started = _GRAPH_ROWS // len(inputs), perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        rows = sum(pool.map(lambda _: predictor.session.run(inputs) and len(inputs), range(runs)))
    return rows / (perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000, help="Of Parquet; CSV has a tenth.")
    arguments = parser.parse_args()
    predictor = Predictor(arguments.bundle, device="cpu")
    table = pyarrow.csv.read_csv(arguments.table)
    print("| File | Rows | Rows a second | Of the graph's rate | Peak GB |")
    for suffix, rows, writer in (
        ("parquet", arguments.rows, pyarrow.parquet.ParquetWriter),
        ("csv", arguments.rows // 10, pyarrow.csv.CSVWriter),
    ):
        with tempfile.TemporaryDirectory() as folder:
            data, out = (Path(folder, f"{name}.{suffix}") for name in ("data", "scored"))
            with writer(data, table.schema) as file:
                for part in np.array_split(np.arange(rows, dtype=np.int32), 100):
                    file.write_table(table.take(part % len(table)))
            before = graph_rate(predictor, arguments.table)
            seconds, gigabytes = timed_command("predict", arguments.bundle, data, "--out", out)
        bare = (before + graph_rate(predictor, arguments.table)) / 2
        rate = rows / seconds
        print(f"| {suffix} | {rows:,} | {rate:,.0f} | {rate / bare:.0%} | {gigabytes:.2f} |")


if __name__ == "__main__":
    main()
