"""Rank the calibration rows, with the exported graph and the code that serves."""

import numpy as np

from demur.arrays import Array, Floats, Outputs
from demur.schema.manifest import Classifier, Manifest, Regressor
from demur.schema.options import Policy
from demur.scoring.classification import calibrated_probabilities
from demur.scoring.conformal import largest_coverage, smallest_level
from demur.scoring.decision import Decider
from demur.scoring.regression import RegressionScorer
from demur.scoring.strangeness import StrangenessScorer

_QUANTILES = (0.5, 0.9, 0.99)


def calibrated(
    manifest: Manifest, cells: Floats, outputs: Outputs, truth: Array | None
) -> Manifest:
    """Return the manifest with new thresholds. Without `truth`, only the gate's are new."""
    score = StrangenessScorer(manifest.gate, manifest.inputs)(cells, outputs)
    gate = manifest.gate.model_copy(update={"calibration": _ascending(score)})
    head = manifest.head
    if truth is not None:
        if head.task == "classification":
            head = _calibrated_classifier(head, outputs, truth)
        else:
            head = _calibrated_regressor(head, outputs, score, truth)
    policy = Policy(
        ood_level=max(Policy().ood_level, smallest_level(len(cells))),
        coverage=min(Policy().coverage, largest_coverage(head.calibration_rows)),
    )
    manifest = manifest.model_copy(update={"gate": gate, "head": head, "policy": policy})
    answer = Decider(manifest).decide(cells, outputs, policy).answer
    usual = {
        kind: {str(level): np.quantile(values, level, axis=0).tolist() for level in _QUANTILES}
        for kind, values in (("epistemic", answer.epistemic), ("aleatoric", answer.aleatoric))
    }
    return manifest.model_copy(update={"usual_uncertainty": usual})


def _calibrated_classifier(head: Classifier, outputs: Outputs, truth: Array) -> Classifier:
    alpha = outputs["alpha"].astype(np.float64)
    probabilities = calibrated_probabilities(alpha, head.temperature, head.floor)
    own = [_ascending(probabilities[truth == index, index]) for index in range(len(head.labels))]
    return head.model_copy(update={"calibration": own})


def _calibrated_regressor(
    head: Regressor, outputs: Outputs, score: Floats, truth: Array
) -> Regressor:
    mean, aleatoric, epistemic = RegressionScorer(head).moments(outputs, score)
    errors = np.abs(truth - mean) / np.sqrt(aleatoric + epistemic)
    targets = [
        target.model_copy(update={"calibration": _ascending(own)})
        for target, own in zip(head.targets, errors.T, strict=True)
    ]
    return head.model_copy(update={"targets": targets})


def _ascending(values: Floats) -> list[float]:
    # Six digits are well inside the tolerance, and halve the manifest.
    return [float(f"{value:.6g}") for value in np.sort(values)]
