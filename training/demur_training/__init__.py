"""Train, calibrate and export demur bundles. Needs the `train` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur_training.dappr.loss import dappr_loss
    from demur_training.estimators import DAPPrClassifier, VIDSRegressor
    from demur_training.from_python import export_network, fit_head, train_network

__all__ = [
    "DAPPrClassifier",
    "VIDSRegressor",
    "dappr_loss",
    "export_network",
    "fit_head",
    "train_network",
]

_HOMES = {
    "DAPPrClassifier": "estimators",
    "VIDSRegressor": "estimators",
    "dappr_loss": "dappr.loss",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `demur --help` does not load torch.
    if name not in __all__:
        raise AttributeError(f"module 'demur_training' has no attribute {name!r}")
    return getattr(import_module(f"demur_training.{_HOMES.get(name, 'from_python')}"), name)
