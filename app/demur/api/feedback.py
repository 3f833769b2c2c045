"""`POST /feedback`."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, ValidationError

from demur.api.body import process_body
from demur.api.problems import documented
from demur.arrays import Floats
from demur.errors import InputError, show
from demur.monitoring.metrics import Metrics
from demur.runtime.registry import Registry
from demur.schema.feedback import FeedbackEnvelope, FeedbackRequest, FeedbackResponse, Outcome
from demur.schema.json_body import read_object
from demur.schema.requests import inline_schema
from demur.schema.settings import Settings


def create_feedback_router(registry: Registry, metrics: Metrics, settings: Settings) -> APIRouter:
    router = APIRouter()
    content = {"application/json": {"schema": inline_schema(FeedbackRequest)}}

    @router.post(
        "/feedback",
        responses=documented(404, 408, 413, 415, 422, 429),
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )
    async def feedback(request: Request) -> FeedbackResponse:
        """Count served predictions against their true labels. Nothing is stored or rescored."""
        body = await request.scope["exchange"].read(settings.body_timeout)
        envelope = _validate_part(FeedbackEnvelope, read_object(body), ())
        scorecard = registry.scorecard(envelope.model, envelope.version)

        def sum_outcomes() -> Floats:
            entries = envelope.predictions
            scorecard.check_shapes(entries)
            # One call an entry, since pydantic holds the GIL throughout a call.
            return scorecard.sum_outcomes(
                _validate_part(Outcome, entry, ("predictions", index))
                for index, entry in enumerate(entries)
            )

        sums = await process_body(len(body), sum_outcomes)
        counted = int(sums[0, 0])
        return {
            "counted": counted,
            "skipped": len(envelope.predictions) - counted,
            "totals": scorecard.record(sums, metrics.tallies),
        }

    return router


def _validate_part[Part: BaseModel](
    model: type[Part], fields: Any, location: tuple[str | int, ...]
) -> Part:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        path = (*location, *problem["loc"])[:3]
        cause = "It is null; leave such a row out" if problem["input"] is None else problem["msg"]
        raise InputError(
            f"{show('.'.join(map(str, path)) or 'The body')}: {cause}. Send the response "
            "of /predict, with a `label` added to each of its `predictions`.",
            path,
        ) from None
