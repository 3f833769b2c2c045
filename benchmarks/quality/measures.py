"""The figures by which every method is judged. They use scikit-learn's metrics, not demur's."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.quality.cases import Trial

COVERAGE = 0.9
Figures = dict[str, float]


def detection(scores: dict[str, np.ndarray]) -> Figures:
    """Judge scores of the `test` rows and of each set of outliers. Larger means stranger."""
    normal = scores["test"]
    threshold = np.quantile(normal, 0.95, method="higher")
    figures = {}
    for name, strange in scores.items():
        if name != "test" and len(strange):
            figures[f"missed: {name}"] = float(np.mean(strange <= threshold))
    if (unseen := scores.get("unseen classes")) is not None:
        is_unseen = np.r_[np.zeros(len(normal)), np.ones(len(unseen))]
        figures["1 − AUROC"] = 1 - roc_auc_score(is_unseen, np.r_[normal, unseen])
    return figures


def classification(trial: Trial, probabilities: np.ndarray, in_set: np.ndarray) -> Figures:
    known = trial.truth >= 0
    truth, probabilities, in_set = trial.truth[known], probabilities[known], in_set[known]
    rows = np.arange(len(truth))
    correct = probabilities.argmax(axis=1) == truth
    confidence = probabilities.max(axis=1)
    bins = np.minimum(confidence * 15, 14).astype(int)
    classes, counts = np.unique(truth, return_counts=True)
    # Of two classes the rarer one is what people look for.
    judged = classes[[counts.argmin()]] if len(classes) == 2 else classes
    covered = in_set[rows, truth]
    figures = {
        "accuracy": correct.mean(),
        "log loss": -np.log(probabilities[rows, truth].clip(1e-15)).mean(),
        "AUPRC": np.mean(
            [average_precision_score(truth == k, probabilities[:, k]) for k in judged]
        ),
        "calibration error": np.abs(np.bincount(bins, correct - confidence)).sum() / len(truth),
        "coverage": covered.mean(),
        "set size": in_set.sum(axis=1).mean(),
    }
    is_rare = np.isin(truth, classes[counts < 0.05 * len(truth)])
    if is_rare.any():
        figures["rare coverage"] = covered[is_rare].mean()
    return figures


def regression(trial: Trial, mean: np.ndarray, low: np.ndarray, high: np.ndarray) -> Figures:
    miss = np.maximum(low - trial.truth, 0) + np.maximum(trial.truth - high, 0)
    return {
        "RMSE": np.sqrt(np.mean((mean - trial.truth) ** 2)) / trial.target_scale,
        "coverage": np.mean(miss == 0),
        "interval score": np.mean(high - low + 2 / (1 - COVERAGE) * miss) / trial.target_scale,
    }
