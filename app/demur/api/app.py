"""Build the FastAPI application around the models in a folder."""

import asyncio
import gc
import multiprocessing
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from demur.api.feedback import create_feedback_router
from demur.api.front import Front
from demur.api.info import info_routes
from demur.api.monitoring import STATIC, monitoring_routes
from demur.api.open_inference.routes import open_inference_routes
from demur.api.openapi import add_docs_routes, extend_schema
from demur.api.predict import Predict, predict_route
from demur.api.problems import handle_http_exception
from demur.monitoring.metrics import Metrics
from demur.monitoring.tallies import shared_folder
from demur.runtime.registry import Registry
from demur.schema.settings import Settings


class Service(FastAPI):
    """Loads and warms every model, so it is ready as soon as it exists."""

    def __init__(self, settings: Settings) -> None:
        is_worker = multiprocessing.parent_process() is not None
        self._settings, self._metrics = settings, Metrics(shared_folder() if is_worker else None)
        self._registry = registry = Registry(settings, self._metrics)
        predict = Predict(registry, settings)
        super().__init__(
            title="demur",
            summary="Predictions with aleatoric and epistemic uncertainty, and an OOD verdict.",
            version=version("demur"),
            docs_url=None,
            redoc_url=None,
            lifespan=self._running,
            exception_handlers={HTTPException: handle_http_exception},
        )
        self.include_router(predict_route(predict))
        self.include_router(info_routes(registry))
        self.include_router(monitoring_routes(registry, self._metrics, settings))
        self.include_router(create_feedback_router(registry, self._metrics, settings))
        add_docs_routes(self, registry)
        self.mount("/static", StaticFiles(directory=STATIC))
        self.include_router(open_inference_routes(registry, settings))
        self.front = Front(settings, self._metrics, predict)
        self.add_middleware(self.front.middleware)

    def openapi(self) -> dict[str, Any]:
        has_api_keys = bool(self._settings.keys)
        return extend_schema(super().openapi(), self._registry, has_api_keys=has_api_keys)

    @asynccontextmanager
    async def _running(self, _: FastAPI) -> AsyncIterator[None]:
        # What exists by now stays, so collections need not walk it again.
        gc.freeze()
        # A thread needs the GIL for a moment between two runs, and by default waits 5 ms for it.
        sys.setswitchinterval(2e-4)
        tasks = [asyncio.create_task(work) for work in (self._registry.watch(), self._flush())]
        yield
        for task in tasks:
            task.cancel()
        # A refresh that is still on its thread would create files while they are being removed.
        await asyncio.get_running_loop().shutdown_default_executor()
        self._metrics.tallies.close()

    async def _flush(self) -> None:
        """Keep the drift state fresh for the other workers, and `since` true to the second."""
        while True:
            await asyncio.sleep(0.25)
            self._registry.flush()
