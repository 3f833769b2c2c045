"""Peers that are boosted trees: scikit-learn's, MAPIE around it, and NGBoost."""

import numpy as np
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from ngboost import NGBRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from benchmarks.quality.cases import Trial
from benchmarks.quality.measures import COVERAGE, Figures
from benchmarks.quality.peer_data import PeerData

_SHAPES = ({"max_leaf_nodes": 8, "min_samples_leaf": 5}, {"max_leaf_nodes": 48})


def boosting(trial: Trial) -> dict[str, Figures]:
    data = PeerData.of(trial)
    if not trial.dataset.labels:
        return _mapie(data)
    model = _best(data, HistGradientBoostingClassifier, _SHAPES)
    logs = {
        name: np.full((len(x), len(trial.dataset.labels)), -30.0) for name, x in data.coded.items()
    }
    for name in ("validation", "calibration", "test"):
        logs[name][:, model.classes_] = np.log(model.predict_proba(data.coded[name]) + 1e-15)
    return {"boosting": data.judge_classifier(logs)}


def ngboost(trial: Trial) -> dict[str, Figures]:
    data = PeerData.of(trial)
    model = NGBRegressor(
        Base=DecisionTreeRegressor(max_depth=5, min_samples_leaf=5, random_state=0),
        n_estimators=500,
        learning_rate=0.05,
        minibatch_frac=min(0.8, 4000 / len(data.dense["train"])),
        random_state=trial.problem.seed,
        verbose=False,
    )
    centre, scale = data.truth["train"].mean(), data.truth["train"].std()
    parts = [
        (data.dense[name], (data.truth[name] - centre) / scale) for name in ("train", "validation")
    ]
    model.fit(*parts[0], *parts[1], early_stopping_rounds=20)
    fitted = {
        name: model.pred_dist(data.dense[name], max_iter=model.best_val_loss_itr + 1).params
        for name in ("calibration", "test")
    }
    mean = {name: normal["loc"] * scale + centre for name, normal in fitted.items()}
    return {"NGBoost": data.judge_regressor(mean, {name: n["scale"] for name, n in fitted.items()})}


def _best(data: PeerData, estimator, shapes, **settings):
    """Choose the trees' shape and number on validation rows."""
    slots = data.trial.dataset.schema.slots
    known = np.isin(data.truth["validation"], data.truth["train"]) | (not data.trial.dataset.labels)
    models = [
        estimator(
            learning_rate=0.08,
            max_iter=600,
            l2_regularization=1,
            max_features=0.6,
            categorical_features=[column.kind == "category" for column in slots],
            early_stopping=True,
            n_iter_no_change=15,
            tol=1e-5,
            random_state=data.trial.problem.seed,
            **shape,
            **settings,
        ).fit(
            data.coded["train"],
            data.truth["train"],
            X_val=data.coded["validation"][known],
            y_val=data.truth["validation"][known],
        )
        for shape in shapes
    ]
    return max(models, key=lambda model: model.validation_score_.max())


def _mapie(data: PeerData) -> dict[str, Figures]:
    point = _best(data, HistGradientBoostingRegressor, _SHAPES)
    tails = [
        _best(
            data,
            HistGradientBoostingRegressor,
            [{"max_leaf_nodes": 16}],
            loss="quantile",
            quantile=level,
        )
        for level in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    ]
    wrappers = {
        "boosting": SplitConformalRegressor(point, confidence_level=COVERAGE, prefit=True),
        "boosted quantiles": ConformalizedQuantileRegressor(
            [*tails, point], confidence_level=COVERAGE, prefit=True
        ),
    }
    results = {}
    for name, wrapper in wrappers.items():
        wrapper.conformalize(data.coded["calibration"], data.truth["calibration"])
        mean, bounds = wrapper.predict_interval(data.coded["test"])
        results[name] = data.judge_intervals(mean, *np.sort(bounds[:, :, 0], axis=1).T)
    return results
