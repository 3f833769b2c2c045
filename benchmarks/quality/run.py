"""Run every method on every case. Results are kept, so an interrupted run picks up where it was."""

import json
import logging
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import torch
from threadpoolctl import threadpool_limits

from benchmarks.quality import bundles, peer_detectors, peer_networks, peer_trees
from benchmarks.quality.cases import REGRESSION, SHIFTS, Case, Trial, build_trial
from benchmarks.quality.measures import Figures

Method = Callable[[Trial], dict[str, Figures]]


def methods(case: Case, group: str) -> dict[str, Method]:
    is_regression, is_shifted = case.table in REGRESSION, case.kind in SHIFTS
    if group == "demur":
        return {"demur": bundles.default}
    if group == "ablations":
        names = list(bundles.ABLATIONS) if case.kind == "random" else []
        if is_regression:
            names = [name for name in names if "evidence" not in name and "feature" not in name]
        elif case.kind == "unseen classes":
            names = [name for name in bundles.ABLATIONS if "feature" in name]
        return {name: partial(bundles.ablation, name) for name in names}
    peers = {"plain": bundles.plain, "ensemble": peer_networks.ensemble}
    if not is_shifted:
        peers["detectors"] = peer_detectors.on_inputs
    if case.kind != "unseen classes":
        peers["boosting"] = peer_trees.boosting
    if is_regression:
        return peers | {"tuned VIDS": peer_networks.tuned_vids, "ngboost": peer_trees.ngboost}
    return peers | {"EDL": peer_networks.evidential}


def run(
    data: Path, out: Path, cases: list[Case], groups: list[str], develop: bool, jobs: int
) -> None:
    out = out / "development" if develop else out
    out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(jobs, mp_context=get_context("spawn")) as pool:
        list(pool.map(partial(_run_case, data, out, groups, develop), cases))


def _run_case(data: Path, out: Path, groups: list[str], develop: bool, case: Case) -> None:
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    trial = None
    for name, method in (item for group in groups for item in methods(case, group).items()):
        path = out / f"{case.table}.{case.kind}.{case.seed}.{name}.json".replace(" ", "_")
        if path.exists():
            continue
        trial = trial or build_trial(data, case, develop)
        started = perf_counter()
        torch.set_flush_denormal(True)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            results = method(trial)
        records = [asdict(case) | {"method": key} | figures for key, figures in results.items()]
        path.write_text(json.dumps(records, default=float))
        print(f"{path.stem}: {perf_counter() - started:.0f} s", flush=True)
