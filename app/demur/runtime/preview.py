"""What `demur serve` would put in service, for the commands that report on it."""

import logging

from demur.monitoring.metrics import Metrics
from demur.runtime.registry import Registry
from demur.schema.settings import Settings


def preview_registry(settings: Settings, only: str | None = None) -> Registry:
    """Load the models as a start would, with nothing logged. `only` names the one model to load."""
    logger = logging.getLogger(Registry.__module__)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        return Registry(settings, Metrics(), only)
    finally:
        logger.disabled = was_disabled
