"""pytorch-ood's detectors on demur's own features, each at its best setting with hindsight."""

import importlib
import sys
from collections.abc import Callable
from unittest.mock import MagicMock

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

_TORCHVISION = ("", ".datasets", ".datasets.utils", ".models", ".models.resnet", ".transforms")


def _detectors():
    """The package imports torchvision for its data sets, which the detectors do not need."""
    names = [f"torchvision{part}" for part in (*_TORCHVISION, ".transforms.functional")]
    stand_in = MagicMock(VisionDataset=object, DatasetFolder=object, CIFAR10=object, ResNet=object)
    sys.modules.update(dict.fromkeys(names, stand_in))
    try:
        return importlib.import_module("pytorch_ood.detector")
    finally:
        for name in names:
            del sys.modules[name]


def best_detectors(
    train: np.ndarray,
    classes: np.ndarray,
    test: np.ndarray,
    logits: np.ndarray | None,
    judge: Callable[[np.ndarray], float],
) -> dict[str, float]:
    """`judge` gives the AUROC of scores for `test`. `logits` are the network's own, if any."""
    detectors, labels = _detectors(), torch.from_numpy(classes)
    raw = torch.from_numpy(train), torch.from_numpy(test)
    unit = tuple(map(torch.nn.functional.normalize, raw))

    def tried(detector, features) -> float:
        return judge(
            detector.fit_features(features[0], labels).predict_features(features[1]).numpy()
        )

    scale = train.std()
    all_logits = [
        LogisticRegression(C=c, max_iter=300)
        .fit(train / scale, classes)
        .decision_function(test / scale)
        for c in (0.01, 0.1, 1)
    ] + ([] if logits is None else [logits])
    return {
        "KNN": max(tried(detectors.KNN(None, k=k), raw) for k in (1, 3, 10, 50)),
        "Mahalanobis": max(tried(detectors.Mahalanobis(None), pair) for pair in (raw, unit)),
        "Energy": max(
            judge(detectors.EnergyBased.score(torch.tensor(z)).numpy()) for z in all_logits
        ),
    }
