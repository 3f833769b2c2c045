"""Outlier detectors, on inputs or on a network's features."""

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from benchmarks.quality import measures
from benchmarks.quality.cases import Trial
from benchmarks.quality.measures import Figures
from benchmarks.quality.peer_data import Parts, PeerData

_NEIGHBOURS = (1, 5, 20)
_LOF_NEIGHBOURS = (10, 30)
_RIDGES = (1e-4, 1e-2)


def on_inputs(trial: Trial) -> dict[str, Figures]:
    data = PeerData.of(trial)
    forest = IsolationForest(n_estimators=300, random_state=0).fit(data.dense["train"])
    scores = {name: -forest.score_samples(data.dense[name]) for name in data.judged}
    return {"isolation forest": measures.detection(scores)} | distances(data, data.dense, "inputs")


def distances(data: PeerData, points: Parts, space: str) -> dict[str, Figures]:
    """Each setting is a peer of its own, so that the best can be taken with hindsight."""
    train = points["train"]
    results = {}
    index = NearestNeighbors(n_neighbors=max(_LOF_NEIGHBOURS) + 1, algorithm="brute").fit(train)
    graphs = {
        name: index.kneighbors_graph(points[name], mode="distance")
        for name in ["train", *data.judged]
    }
    for k in _NEIGHBOURS:
        scores = {
            name: graphs[name].data.reshape(len(points[name]), -1)[:, :k].mean(axis=1)
            for name in data.judged
        }
        results[f"nearest neighbours on {space} (k = {k})"] = measures.detection(scores)
    for k in _LOF_NEIGHBOURS:
        factor = LocalOutlierFactor(k, metric="precomputed", novelty=True).fit(graphs["train"])
        scores = {name: -factor.score_samples(graphs[name]) for name in data.judged}
        results[f"LOF on {space} (k = {k})"] = measures.detection(scores)

    classes = data.truth["train"] if data.trial.dataset.labels else np.zeros(len(train), int)
    labels, position = np.unique(classes, return_inverse=True)
    means = np.array([train[classes == label].mean(axis=0) for label in labels])
    variances, axes = np.linalg.eigh(np.cov((train - means[position]).T))
    for ridge in _RIDGES:
        whitening = axes / np.sqrt(variances.clip(0) + ridge * variances.mean())
        nearest = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(means @ whitening)
        scores = {
            name: nearest.kneighbors(points[name] @ whitening)[0][:, 0] for name in data.judged
        }
        results[f"Mahalanobis on {space} (ridge {ridge:g})"] = measures.detection(scores)
    return results
