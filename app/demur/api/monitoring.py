"""The routes for whoever watches a model: drift, metrics and the status page."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from demur.api.access import Access
from demur.api.problems import documented
from demur.monitoring.metrics import Metrics, redact_names
from demur.runtime.registry import Registry
from demur.schema.drift import DriftReport
from demur.schema.settings import Settings

STATIC = Path(__file__).with_name("static")
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


def monitoring_routes(registry: Registry, metrics: Metrics, settings: Settings) -> APIRouter:
    router = APIRouter()
    access = Access(settings)

    @router.get("/models/{name}/drift", responses=documented(404))
    async def drift(name: str, version: str | None = None) -> DriftReport:
        """Whether traffic has left what the model knows, since when, and which columns moved."""
        model = registry.find(name, version)
        model.metrics.flush()
        return model.metrics.drift.report(quotes=model.rules.policy.reasons)

    @router.get("/metrics", response_class=Response)
    async def prometheus_metrics(request: Request) -> Response:
        """Metrics, in Prometheus's text format. Column and target names need authorization."""
        registry.flush()
        samples = registry.samples()
        if not access.is_authorized_scraper(request.scope["exchange"]):
            samples = redact_names(samples)
        page = await asyncio.to_thread(metrics.page, samples)
        # The body depends on the caller, so a proxy must not cache it.
        headers = {"Cache-Control": "no-store"}
        return Response(page, headers=headers, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/", include_in_schema=False)
    async def status_page() -> FileResponse:
        return FileResponse(
            STATIC / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY}
        )

    return router
