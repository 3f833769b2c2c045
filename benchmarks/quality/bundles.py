"""demur, measured through its exported bundle."""

from dataclasses import replace

import numpy as np

from benchmarks.quality import measures
from benchmarks.quality.cases import Trial
from benchmarks.quality.measures import Figures
from demur import Predictor
from demur.arrays import Outputs
from demur.bundle.reader import Bundle
from demur.scoring.strangeness import StrangenessScorer
from demur_training.calibration import calibrated
from demur_training.gate import fit_gate
from demur_training.pipeline import train_bundle
from demur_training.quality import evaluate, overflagged
from demur_training.recipe import DEFAULT, FEATURE_DISTANCES, PLAIN, Recipe

ABLATIONS = {
    "without numeric embeddings": replace(DEFAULT, binned=False),
    "with one member": replace(DEFAULT, members=1),
    "with Adam for Muon": replace(DEFAULT, muon=False),
    "with softplus evidence": replace(DEFAULT, exponential_evidence=False),
    "without either feature score": replace(
        DEFAULT, distances=DEFAULT.distances - FEATURE_DISTANCES
    ),
    "without dropout": replace(DEFAULT, dropout=0),
}


def default(trial: Trial) -> dict[str, Figures]:
    bundle = train_bundle(trial.dataset, trial.problem)
    predictor = Predictor(bundle, device="cpu")
    results = {"demur": _judge(trial, predictor)}
    if not trial.dataset.labels:
        results["demur without growth away from the data"] = _without_growth(
            trial, bundle, predictor
        )
    return results | (_without_each_distance(trial, predictor) if trial.outliers else {})


def plain(trial: Trial) -> dict[str, Figures]:
    name = "plain DAPPr" if trial.dataset.labels else "VIDS as documented"
    predictor = _trained(trial, PLAIN)
    # The published score itself, without the gate's scaling, which ties the lowest values.
    doubt = {
        key: predictor.session.run(x)["doubt"] for key, x in _encoded(trial, predictor).items()
    }
    return {name: _judge(trial, predictor) | measures.detection(doubt)}


def ablation(name: str, trial: Trial) -> dict[str, Figures]:
    return {f"demur {name}": _judge(trial, _trained(trial, ABLATIONS[name]))}


def _trained(trial: Trial, recipe: Recipe) -> Predictor:
    return Predictor(train_bundle(trial.dataset, trial.problem, recipe), device="cpu")


def _encoded(trial: Trial, predictor: Predictor) -> dict[str, np.ndarray]:
    parts = {"test": trial.test} | trial.outliers
    return {name: predictor.encoder.encode_table(rows) for name, rows in parts.items() if len(rows)}


def _judge(trial: Trial, predictor: Predictor) -> Figures:
    decisions = {name: predictor.decide(x) for name, x in _encoded(trial, predictor).items()}
    test = decisions["test"]
    figures = measures.detection({name: decision.score for name, decision in decisions.items()})
    figures |= {f"flagged at {level}": np.mean(test.p_value <= level) for level in (0.01, 0.05)}
    figures |= {
        "test rows": len(trial.test),
        "calibration rows": len(trial.dataset.split.calibration),
    }
    if scaled := decisions.get("row ×10"):
        figures["×10 rejected"] = scaled.is_ood.mean()
        figures["×10 more epistemic"] = np.mean(
            scaled.answer.epistemic > np.median(test.answer.epistemic)
        )
        held_out = trial.dataset.table.take(trial.dataset.split.calibration)
        named = {group.name for group in overflagged(evaluate(predictor, held_out))}
        found = {group.name for group in overflagged(evaluate(predictor, trial.test))}
        figures |= {
            "overflagged groups": len(found),
            "overflagged and not named": len(found - named),
        }
    answer = test.answer
    if trial.dataset.labels:
        return figures | measures.classification(trial, answer.probabilities, answer.in_set)
    low, high = answer.low[:, 0], answer.high[:, 0]
    figures["rejected"] = test.is_ood.mean()
    if not test.is_ood.all():
        covered = (low <= trial.truth) & (trial.truth <= high)
        figures["accepted coverage"] = covered[~test.is_ood].mean()
    return figures | measures.regression(trial, answer.mean[:, 0], low, high)


def _without_growth(trial: Trial, bundle: Bundle, predictor: Predictor) -> Figures:
    head = bundle.manifest.head.model_copy(update={"growth": None, "damped": False})
    rows = trial.dataset.split.calibration
    inputs, truth = trial.dataset.inputs[rows], trial.dataset.truth[rows]
    manifest = bundle.manifest.model_copy(update={"head": head})
    manifest = calibrated(manifest, inputs, predictor.session.run(inputs), truth)
    return _judge(trial, Predictor(replace(bundle, manifest=manifest), device="cpu"))


def _without_each_distance(trial: Trial, predictor: Predictor) -> dict[str, Figures]:
    """Refit the gate's scales without one distance at a time, which needs no retraining."""
    manifest, dataset = predictor.manifest, trial.dataset
    known: dict[int, Outputs] = {}

    def run(inputs: np.ndarray) -> Outputs:
        """Each refit asks for the same two sets of rows, which differ in length."""
        if len(inputs) not in known:
            known[len(inputs)] = predictor.session.run(inputs)
        return known[len(inputs)]

    encoded = _encoded(trial, predictor)
    outputs = {name: predictor.session.run(inputs) for name, inputs in encoded.items()}
    results = {}
    for left_out in manifest.gate.distances:
        gate = fit_gate(dataset, run, frozenset(manifest.gate.distances) - {left_out})
        scorer = StrangenessScorer(gate, manifest.inputs)
        scores = {name: scorer(encoded[name], outputs[name]) for name in encoded}
        results[f"demur without the score `{left_out}`"] = measures.detection(scores)
    return results
