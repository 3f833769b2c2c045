"""`POST /predict`."""

import asyncio
from functools import partial
from typing import Any

import fastapi
import orjson
from fastapi import APIRouter, Response
from pydantic import ValidationError

from demur.api.body import process_body
from demur.api.exchange import Exchange, Reply
from demur.api.problems import documented
from demur.api.uploads import form_fields
from demur.runtime.batch import Answered, Request
from demur.runtime.batcher import Waiter
from demur.runtime.registry import Registry
from demur.runtime.served_model import ServedModel
from demur.schema.json_body import read_object
from demur.schema.requests import PredictRequest, explain
from demur.schema.responses import Prediction, PredictResponse
from demur.schema.settings import Settings

_COSTLY_PARSE_BYTES = 2**15
_validate = PredictRequest.__pydantic_validator__.validate_python


class Predict:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self._registry, self._seconds = registry, settings.body_timeout

    async def __call__(self, exchange: Exchange) -> Reply:
        content = await exchange.read(self._seconds)
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._check_capacity(exchange, len(content))
        parse = partial(self._parse_request, exchange, content)
        # The JSON parser holds the GIL, so only the multipart parser gains from a thread.
        request = await process_body(len(content), parse) if _is_form(exchange) else parse()
        self._submit_request(exchange, request, len(content), answer)
        del content, parse, request  # The queue holds the rows for as long as they are needed.
        return await exchange.wait_for(answer)

    def start(self, exchange: Exchange, content: bytes, waiter: Waiter) -> None:
        """Take a small body. Raise, or see that `waiter` gets the reply or the error."""
        self._check_capacity(exchange, len(content))
        self._submit_request(exchange, self._parse_request(exchange, content), len(content), waiter)

    def _check_capacity(self, exchange: Exchange, body_bytes: int) -> None:
        """Shed load before parsing, if the model is known without it."""
        if body_bytes > _COSTLY_PARSE_BYTES and len(self._registry.models) == 1:
            exchange.model = self._registry.find(None)
            exchange.model.scheduler.check_capacity(body_bytes)
            exchange.model = None

    def _parse_request(self, exchange: Exchange, content: bytes) -> PredictRequest:
        if _is_form(exchange):
            fields = form_fields(content, exchange.headers[b"content-type"])
        else:
            fields = read_object(content)
        try:
            request: PredictRequest = _validate(fields)
            return request
        except ValidationError as error:
            raise explain(error, PredictRequest) from None

    def _submit_request(
        self, exchange: Exchange, request: PredictRequest, body_bytes: int, waiter: Waiter
    ) -> None:
        exchange.model = model = self._registry.find(request.model, request.version)
        policy = model.rules.policy_for(request)
        if request.inputs:
            render = partial(_render, model)
            model.scheduler.submit(
                Request(request.inputs, policy, render, exchange.started, body_bytes), waiter
            )
        else:
            waiter.set_result(_reply(model, []))


def _is_form(exchange: Exchange) -> bool:
    return exchange.headers.get(b"content-type", b"")[:10].lower() == b"multipart/"


def _render(model: ServedModel, answered: Answered, rows: slice) -> Reply:
    return _reply(model, answered.predictions(rows))


def _reply(model: ServedModel, predictions: list[Prediction]) -> Reply:
    return Reply(
        orjson.dumps({"model": model.name, "version": model.version, "predictions": predictions})
    )


def as_response(reply: Reply) -> Response:
    response = Response(reply.body, reply.status, media_type=reply.content_type.decode())
    response.raw_headers += reply.headers
    return response


def predict_route(handler: Predict) -> APIRouter:
    """Put the handler in the schema. Requests reach it sooner, through `Front`."""
    router = APIRouter()
    schema = PredictRequest.model_json_schema()
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    form: dict[str, Any] = schema | {"properties": schema["properties"] | {"inputs": files}}
    content = {"application/json": {"schema": schema}, "multipart/form-data": {"schema": form}}

    @router.post(
        "/predict",
        response_model=PredictResponse,
        responses=documented(404, 408, 413, 415, 422, 429),
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )
    async def predict(request: fastapi.Request) -> Response:
        """Predict each row, with its uncertainty and whether it is out of distribution."""
        return as_response(await handler(request.scope["exchange"]))

    return router
