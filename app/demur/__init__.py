"""Predictions that say how unsure they are, and decline inputs they have no grounds to judge."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.client import AsyncClient, Client
    from demur.errors import BundleError, DemurError, DeviceError, InputError, ServiceError
    from demur.predictor import Predictor

__all__ = [
    "AsyncClient",
    "BundleError",
    "Client",
    "DemurError",
    "DeviceError",
    "InputError",
    "Predictor",
    "ServiceError",
]

_HOMES = {"AsyncClient": "client", "Client": "client", "Predictor": "predictor"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a client or `demur --help` does not load ONNX Runtime.
    if name not in __all__:
        raise AttributeError(f"module 'demur' has no attribute {name!r}")
    return getattr(import_module(f"demur.{_HOMES.get(name, 'errors')}"), name)
