"""The rows as peers take them, and the calibration that every peer gets."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.quality import measures
from benchmarks.quality.cases import Trial
from benchmarks.quality.measures import COVERAGE, Figures
from demur.inputs.table_encoder import TableEncoder
from demur.scoring.conformal import class_thresholds, rank
from demur_training.networks.embedding import slots_of

Parts = dict[str, np.ndarray]
"""By part: `train`, `validation`, `calibration`, `test`, and each set of outliers."""


@dataclass
class PeerData:
    trial: Trial
    coded: Parts
    """Numbers, category codes and NaN, for trees."""
    dense: Parts
    """Imputed and standardised numbers, and one-hot categories."""
    truth: Parts

    @classmethod
    def of(cls, trial: Trial) -> PeerData:
        dataset = trial.dataset
        fitted = {
            name: getattr(dataset.split, name) for name in ("train", "validation", "calibration")
        }
        encoder = TableEncoder(dataset.schema)
        coded = {name: dataset.inputs[rows] for name, rows in fitted.items()}
        for name, rows in ({"test": trial.test} | trial.outliers).items():
            if len(rows):
                coded[name] = encoder.encode_table(rows)
        transformer = make_column_transformer(
            (
                make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
                slots_of(dataset.schema, "number", "date"),
            ),
            (
                OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                slots_of(dataset.schema, "category"),
            ),
        ).fit(coded["train"])
        dense = {
            name: transformer.transform(rows).astype(np.float32) for name, rows in coded.items()
        }
        truth = {name: dataset.truth[rows].ravel() for name, rows in fitted.items()}
        return cls(trial, coded, dense, truth)

    @property
    def judged(self) -> list[str]:
        return [name for name in self.dense if name not in self.truth]

    def judge_classifier(self, log_probabilities: Parts) -> Figures:
        """Fit a temperature on validation rows, and make sets class by class, as demur does."""
        checks, answers = log_probabilities["validation"], self.truth["validation"]

        def loss(inverse: float) -> float:
            losses = -log_softmax(checks * inverse, axis=1)
            return losses[np.arange(len(answers)), answers].sum() + losses.mean() / 2

        inverse = minimize_scalar(loss, bounds=(0.1, 8)).x
        held_out, test = (
            np.exp(log_softmax(log_probabilities[name] * inverse, axis=1))
            for name in ("calibration", "test")
        )
        own = [held_out[self.truth["calibration"] == k, k] for k in range(test.shape[1])]
        in_set = test >= class_thresholds(own, COVERAGE)
        in_set[np.arange(len(test)), test.argmax(axis=1)] = True
        return measures.classification(self.trial, test, in_set)

    def judge_regressor(self, mean: Parts, spread: Parts) -> Figures:
        """Make split conformal intervals from errors divided by `spread`."""
        errors = np.abs(self.truth["calibration"] - mean["calibration"]) / spread["calibration"]
        reach = np.sort(errors)[rank(len(errors), COVERAGE) - 1] * spread["test"]
        return self.judge_intervals(mean["test"], mean["test"] - reach, mean["test"] + reach)

    def judge_intervals(self, mean: np.ndarray, low: np.ndarray, high: np.ndarray) -> Figures:
        """Peers, like demur, give no negative bound for a target that was never negative."""
        lowest = 0 if self.trial.dataset.truth.min() >= 0 else -np.inf
        return measures.regression(self.trial, *np.maximum([mean, low, high], lowest))
