"""python -m benchmarks.gpu DATA: check and time the CUDA backend. Exits 1 if a target is missed."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from timeit import repeat

import numpy as np

from benchmarks.gpu.cases import CASES, Case, prepare_case
from benchmarks.serving.load import load
from benchmarks.serving.servers import Setting, running
from demur import Predictor
from demur.arrays import PADDING
from demur.bundle.reader import find_bundle, read_bundle
from demur.engine.devices import open_cuda_session
from demur.engine.slicing import get_tensor

GRAPH_SPEEDUP, HTTP_SPEEDUP, MAX_DIFFERENT_VERDICTS = 3, 2, 0.002
DEMUR_SETTINGS = [Setting("demur --cuda-graphs", workers) for workers in (1, 4)]
PEER_SETTINGS = [Setting("mosec-torch", *pair) for pair in ((1, 1), (1, 64), (4, 32))]

type Result = tuple[str, bool]
"""A line of the report, and whether it meets its target."""


def compare_verdicts(cpu: Predictor, cuda: Predictor, rows: list, labels: list) -> Result:
    expected, actual = (predictor.predict(rows, on_ood="flag") for predictor in (cpu, cuda))

    def get_verdict(prediction: dict) -> tuple:
        classes = prediction.get("prediction_set")
        return prediction["ood"]["is_ood"], classes and (prediction["prediction"], set(classes))

    def is_covered(prediction: dict, label: object) -> bool:
        if "interval" in prediction:
            return prediction["interval"][0] <= float(label) <= prediction["interval"][1]
        return label in prediction["prediction_set"]

    pairs = list(zip(expected, actual, strict=True))
    different_count = sum(get_verdict(a) != get_verdict(b) for a, b in pairs)
    score_gap = max(abs(a["ood"]["score"] - b["ood"]["score"]) for a, b in pairs)
    line = f"{different_count} of {len(rows)} verdicts differ, OOD scores by up to {score_gap:.0e}"
    for device, predictions in (("CPU", expected), ("CUDA", actual)):
        flag_rate = np.mean([prediction["ood"]["is_ood"] for prediction in predictions])
        coverage = np.mean(list(map(is_covered, predictions, labels, strict=True)))
        line += f"; {device} flags {flag_rate:.2%} and covers {coverage:.2%}"
    return line, different_count < MAX_DIFFERENT_VERDICTS * len(rows)


def measure_microseconds(function: Callable[[], object], repeat_count: int) -> float:
    return 1e6 * median(repeat(function, number=1, repeat=repeat_count + 3)[3:])


def time_graph(path: Path, cpu: Predictor, cuda: Predictor, rows: list) -> Iterator[Result]:
    plain = open_cuda_session(read_bundle(find_bundle(path)).graph, 0, capture=False)
    for row_count in (1, 32):
        inputs = cuda.encoder.encode_rows(rows[:row_count])
        tensor = get_tensor(inputs)
        if inputs.dtype.names:
            tensor = np.ascontiguousarray(tensor[:, (tensor != PADDING).any(axis=0)])
        demur_time = measure_microseconds(partial(cuda.session.run, inputs), 50)
        plain_time = measure_microseconds(partial(plain.run, None, {"inputs": tensor}), 50)
        cpu_time = measure_microseconds(partial(cpu.session.run, inputs), 5)
        yield (
            f"graph, {row_count} rows: {demur_time:.0f} µs; session.run {plain_time:.0f} µs "
            f"({plain_time / demur_time:.2f}×); CPU {cpu_time:.0f} µs",
            plain_time >= GRAPH_SPEEDUP * demur_time,
        )


def time_http(case: Case, path: Path, rows: list, peers: Path, seconds: int) -> Iterator[Result]:
    rates: dict[int, dict[Setting, float]] = {1: {}, 64: {}}
    for setting in DEMUR_SETTINGS + PEER_SETTINGS:
        call = setting.call([sorted(rows, key=len)[len(rows) // 2]])
        with running(setting, peers, path, call, BACKBONE=case.backbone) as server:
            load(server, call, 64, 1)
            for connections, by_setting in rates.items():
                by_setting[setting] = load(server, call, connections, seconds)["requests/s"]
    for connections, by_setting in rates.items():
        ratio = by_setting[DEMUR_SETTINGS[0]] / max(by_setting[peer] for peer in PEER_SETTINGS)
        figures = "; ".join(f"{setting}: {rate:.0f}/s" for setting, rate in by_setting.items())
        yield f"HTTP, {connections} connections: {ratio:.2f}× ({figures})", ratio >= HTTP_SPEEDUP


def run_case(case: Case, arguments: argparse.Namespace) -> Iterator[Result]:
    rows, labels = prepare_case(case, arguments.data, arguments.models)
    path = (arguments.models / case.name).resolve()
    cpu, started = Predictor(path, device="cpu"), perf_counter()
    cuda = Predictor(path, device="cuda", cuda_graphs=True)
    load_seconds, failure = perf_counter() - started, cuda.session.capture_failure
    yield f"loads in {load_seconds:.1f} s; {failure or 'every shape is captured'}", not failure
    max_cpu_rows = Predictor(path, cuda_graphs=True).session.max_cpu_rows
    yield f"auto keeps up to {max_cpu_rows} rows on the CPU", True
    yield compare_verdicts(cpu, cuda, rows, labels)
    yield from time_graph(path, cpu, cuda, rows)
    if case.backbone and arguments.seconds:
        yield from time_http(case, path, rows, arguments.peers.resolve(), arguments.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, default=Path("build/gpu-models"))
    parser.add_argument("--peers", type=Path, default=Path("build/peers"))
    parser.add_argument("--seconds", type=int, default=3, help="of each HTTP run; 0 skips them")
    parser.add_argument("--case", action="append", choices=[case.name for case in CASES])
    arguments = parser.parse_args()
    miss_count = 0
    for case in CASES:
        if not arguments.case or case.name in arguments.case:
            for line, is_met in run_case(case, arguments):
                print(f"{case.name}: {line}{'' if is_met else '  MISSED'}", flush=True)
                miss_count += not is_met
    sys.exit(f"{miss_count} targets were missed." if miss_count else 0)


if __name__ == "__main__":
    main()
