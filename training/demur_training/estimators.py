"""The training pipeline in scikit-learn's conventions.

`X` is a table (an array or a frame), a list of texts, or an array of images. `predict` answers
every row, as scikit-learn expects; `predict_ood` says which answers the service would withhold.
"""

from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from rich.progress import Progress
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from torch import nn

from demur.arrays import Array, Bools, Floats
from demur.errors import InputError, show
from demur.inputs.files.images import target_columns
from demur.inputs.table import Table
from demur.predictor import Predictor
from demur.scoring.classification import ClassAnswer
from demur.scoring.decision import Decision
from demur.scoring.regression import RegressionAnswer
from demur_training.from_python import pose
from demur_training.problem import OwnNetwork
from demur_training.python_data import as_array, frame_columns, in_order, read_inputs
from demur_training.recipe import DEFAULT, Recipe, VidsOptions
from demur_training.targets import Task, class_indices
from demur_training.workflows.publishing import model_folder, publish
from demur_training.workflows.training import fit_and_judge, prepare_any

type Backbone = nn.Module | str | PathLike[str] | None


@dataclass(frozen=True)
class Distribution:
    """Shapes: (rows,), or (rows, targets) for a 2-D y. `samples` has the draws first."""

    mean: Floats
    std: Floats
    aleatoric_variance: Floats
    epistemic_variance: Floats
    samples: Floats | None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    backbone: Backbone
    network: nn.Module | None
    random_state: int | np.random.RandomState | None

    def predict_ood(self, X: Any) -> Bools:
        """Whether each row is out of distribution, at the default level."""
        return self._decide(X).is_ood

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the bundle as the next version in `folder`, which is `models/NAME`."""
        check_is_fitted(self)
        return publish(model_folder(Path(folder)), *self._fitted)

    def _fit(self, X: Any, y: Any, task: Task, recipe: Recipe) -> None:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        table, problem = pose(X, y, self._backbone(), task, int(seed))
        dataset = prepare_any(table, problem)
        self._fitted = fit_and_judge(dataset, problem, Progress(disable=True), recipe)
        self.predictor_ = Predictor(self._fitted[0])
        self._names = [name for name in table.columns if name not in problem.targets]
        self._frame_names = list(frame_columns(X))
        if self._frame_names:
            self.feature_names_in_ = np.array(list(map(str, X.columns)), object)
        if not problem.media:
            self.n_features_in_ = len(self._names)

    def _backbone(self) -> OwnNetwork | str | None:
        backbone = self.backbone
        if self.network is not None:
            if backbone is not None:
                raise InputError("Give a network to train or a frozen backbone, not both.")
            return OwnNetwork(self.network, "train")
        if isinstance(backbone, nn.Module):
            return OwnNetwork(backbone, "features")
        if str(backbone).endswith(".onnx"):
            return OwnNetwork(Path(str(backbone)), "features")
        return None if backbone is None else str(backbone)

    def _decide(self, X: Any) -> Decision:
        check_is_fitted(self)
        predictor = self.predictor_
        kind = predictor.manifest.inputs.kind
        table, media = read_inputs(in_order(X, self._frame_names), for_network=kind == "tensor")
        if (media or "table") != kind:
            raise InputError(
                f"The estimator was fitted on {kind}s, and X holds {media or 'table'}s."
            )
        if not media and not (hasattr(X, "columns") and self._frame_names):
            if len(table.columns) != len(self._names):
                raise InputError(
                    f"X has {len(table.columns)} features, and the estimator was fitted on "
                    f"{len(self._names)}."
                )
            table = replace(
                table, columns=dict(zip(self._names, table.columns.values(), strict=True))
            )
        return predictor.decider.decide(*predictor.measure_table(table), predictor.manifest.policy)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class DAPPrClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`network` is a torch module to train. `backbone` stays frozen, and must not have been trained
    on X: a Hugging Face name, a torch module or an ONNX file. `penalty` is λ, chosen if None.
    """

    def __init__(
        self,
        *,
        network: nn.Module | None = None,
        backbone: Backbone = None,
        penalty: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.network = network
        self.backbone = backbone
        self.penalty = penalty
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        if self.penalty is not None and not self.penalty >= 0:
            raise InputError(f"penalty must be 0 or more, not {self.penalty!r}.")
        check_classification_targets(as_array(y))
        self._fit(X, y, "classification", replace(DEFAULT, penalty=self.penalty))
        head = self.predictor_.manifest.head
        assert head.task == "classification"
        self.classes_ = np.unique(as_array(y))
        rows = np.arange(len(self.classes_))
        spelt = Table("y", target_columns("y", ["y"], self.classes_, len(rows)), rows)
        self._columns = class_indices(spelt, "y", head.labels)
        if (np.bincount(self._columns + 1)[1:] > 1).any():
            raise InputError(f"y spells one class in two ways: {show(self.classes_.tolist())}.")
        return self

    def predict_proba(self, X: Any) -> Floats:
        probabilities: Floats = self._answer(X).probabilities[:, self._columns]
        # A label that means "missing", such as "", is no class of the model's.
        return probabilities * (self._columns >= 0)

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_uncertainty(self, X: Any) -> dict[str, Floats]:
        """Return each row's `aleatoric` and `epistemic` uncertainty, from 0 to 1."""
        answer = self._answer(X)
        return {"aleatoric": answer.aleatoric[:, 0], "epistemic": answer.epistemic[:, 0]}

    def _answer(self, X: Any) -> ClassAnswer:
        answer = self._decide(X).answer
        assert isinstance(answer, ClassAnswer)
        return answer


class VIDSRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """`network` and `backbone` are as for `DAPPrClassifier`. The rest shape the VIDS head."""

    def __init__(
        self,
        *,
        network: nn.Module | None = None,
        backbone: Backbone = None,
        hidden_dim: int = VidsOptions.hidden_dim,
        noise_variance_init: float | None = None,
        jitter: float = VidsOptions.jitter,
        n_environments: int = VidsOptions.n_environments,
        bootstrap_fraction: float = VidsOptions.bootstrap_fraction,
        epochs: int | None = None,
        beta: float | None = None,
        lr: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.network = network
        self.backbone = backbone
        self.hidden_dim = hidden_dim
        self.noise_variance_init = noise_variance_init
        self.jitter = jitter
        self.n_environments = n_environments
        self.bootstrap_fraction = bootstrap_fraction
        self.epochs = epochs
        self.beta = beta
        self.lr = lr
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        options = VidsOptions(
            **{field.name: getattr(self, field.name) for field in fields(VidsOptions)}
        )
        self._fit(X, y, "regression", replace(DEFAULT, vids=options))
        self._targets = slice(None) if as_array(y).ndim == 2 else 0
        return self

    def predict(self, X: Any) -> Floats:
        return self.predict_distribution(X).mean

    def predict_distribution(self, X: Any, n_samples: int = 0) -> Distribution:
        """Return a Gaussian for each row and, if asked for, `n_samples` draws from it."""
        answer = self._decide(X).answer
        assert isinstance(answer, RegressionAnswer)
        mean, aleatoric, epistemic = (
            values[:, self._targets] for values in (answer.mean, answer.aleatoric, answer.epistemic)
        )
        std, samples = np.sqrt(aleatoric + epistemic), None
        if n_samples:
            generator = check_random_state(self.random_state)
            samples = generator.normal(mean, std, (n_samples, *mean.shape))
        return Distribution(mean, std, aleatoric, epistemic, samples)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
