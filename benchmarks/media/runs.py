"""Train one case by one method, and measure the exported bundle on its test rows."""

import time
from dataclasses import replace

import numpy as np
from rich.progress import Progress
from scipy.special import logsumexp
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import nn

from benchmarks.media.data import Case
from benchmarks.media.peers import best_detectors
from benchmarks.quality.peer_networks import evidential_loss
from demur import Predictor
from demur.engine.session import Session
from demur_training.media.examples import prepare_media
from demur_training.media.features import extract_features
from demur_training.media.graphs import with_extractor
from demur_training.pipeline import train_bundle
from demur_training.recipe import DEFAULT, PLAIN
from demur_training.targets import class_indices

METHODS = {
    "default": (DEFAULT, None),
    "plain": (PLAIN, None),
    "plain, λ = 0": (replace(PLAIN, penalty=0), None),
    "plain, λ = 0.1": (replace(PLAIN, penalty=0.1), None),
    "EDL": (PLAIN, evidential_loss),
    "cross-entropy": (PLAIN, lambda logits, truth, _: nn.functional.cross_entropy(logits, truth)),
}


def run(case: Case, method: str, *, with_peers: bool = False) -> dict[str, float]:
    recipe, loss = METHODS[method]
    problem, started = case.problem, time.perf_counter()
    examples = prepare_media(case.train, problem)
    dataset = extract_features(examples, problem, recipe, Progress(disable=True), loss)
    bundle = with_extractor(train_bundle(dataset, problem, recipe), dataset)
    figures = {"seconds": time.perf_counter() - started}
    predictor, views = Predictor(bundle, device="cpu"), dataset.extractor.views
    encoded = {
        name: predictor.encoder.encode_table(rows)
        for name, rows in ({"test": case.test} | case.outliers).items()
    }
    measured = {name: predictor.measure(inputs) for name, inputs in encoded.items()}
    decisions = {
        name: predictor.decider.decide(*rows, bundle.manifest.policy)
        for name, rows in measured.items()
    }
    truth = class_indices(case.test, problem.targets[0], dataset.labels)
    test = decisions["test"]
    figures |= {
        "accuracy": np.mean(test.answer.predicted == truth),
        "flagged": test.is_ood.mean(),
        "flagged, last three classes": test.is_ood[truth >= len(dataset.labels) - 3].mean(),
        "evidence": np.median(test.answer.evidence),
    }
    scores = {name: decision.score for name, decision in decisions.items()}
    if method == "cross-entropy":
        logits = {
            n: dataset.session.run(x)["features"][:, views["logits"]] for n, x in encoded.items()
        }
        scores = {
            n: np.log(logsumexp(np.float64(z), axis=1) - z.max(axis=1) + 1e-15)
            for n, z in logits.items()
        }
    elif recipe.plain:
        # The published score itself, without the gate's scaling, which ties the lowest values.
        scores = {name: rows.outputs["doubt"] for name, rows in measured.items()}
    for name in case.outliers:
        is_outlier = np.r_[np.zeros(len(truth)), np.ones(len(scores[name]))]
        both = np.r_[scores["test"], scores[name]]
        figures |= {
            f"AUPR, {name}": average_precision_score(1 - is_outlier, -both),
            f"AUROC, {name}": roc_auc_score(is_outlier, both),
            f"caught, {name}": decisions[name].is_ood.mean(),
        }
        if with_peers:
            found = dataset.session.run(np.r_[encoded["test"], encoded[name]])["features"]
            figures |= best_detectors(
                dataset.inputs[dataset.split.train, views["features"]],
                dataset.truth[dataset.split.train],
                np.ascontiguousarray(found[:, views["features"]]),
                found[:, views["logits"]] if "logits" in views else None,
                lambda values, is_outlier=is_outlier: roc_auc_score(is_outlier, values),
            )
    if method == "default":
        figures |= overhead(dataset.extractor.graph, bundle.graph, encoded["test"])
    return {name: float(value) for name, value in figures.items()}


def overhead(backbone: bytes, whole: bytes, inputs: np.ndarray) -> dict[str, float]:
    """Time the backbone and the whole graph in turns, on one thread, and keep the medians."""
    sessions = [Session(graph, inputs[:1], "cpu", cores=1) for graph in (backbone, whole)]
    figures = {}
    for rows in (1, 32):
        seconds, deadline = [], time.perf_counter() + 5
        while time.perf_counter() < deadline or len(seconds) < 3:
            batch = inputs[np.arange(rows) + len(seconds) % (len(inputs) - rows)]
            seconds.append([_timed(session, batch) for session in sessions])
        bare, full = np.array(seconds).T
        figures[f"backbone µs, {rows} rows"] = 1e6 * np.median(bare)
        figures[f"added, {rows} rows"] = np.median(full / bare) - 1
    return figures


def _timed(session: Session, batch: np.ndarray) -> float:
    started = time.thread_time()
    session.run(batch)
    return time.thread_time() - started
