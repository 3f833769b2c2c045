"""The routes under `/v2`."""

import asyncio
from importlib.metadata import version
from typing import Any, TypedDict

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import ValidationError

from demur.api.body import process_body
from demur.api.exchange import Exchange, Reply
from demur.api.open_inference import mapping, wire
from demur.api.predict import as_response
from demur.api.problems import documented
from demur.errors import InputError, show, suggest
from demur.inputs.encoder import Rows
from demur.runtime import batch
from demur.runtime.registry import Registry
from demur.runtime.served_model import ServedModel
from demur.schema.options import Options
from demur.schema.requests import explain, inline_schema
from demur.schema.settings import Settings

_CLIENTS_OWN = {"binary_data_output", "content_type", "headers", "priority", "timeout"}


class Failure(TypedDict):
    error: str


def open_inference_routes(registry: Registry, settings: Settings) -> APIRouter:
    router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
    lookup = documented(404, model=Failure)

    def model_of(request: Request) -> ServedModel:
        return registry.find(request.path_params["name"], request.path_params.get("version"))

    @router.get("")
    async def server_metadata() -> dict[str, Any]:
        return {"name": "demur", "version": version("demur"), "extensions": ["binary_tensor_data"]}

    @router.get("/health/live")
    async def server_live() -> dict[str, bool]:
        return {"live": True}

    @router.get("/health/ready", responses={400: {"model": Failure}})
    async def server_ready() -> dict[str, bool]:
        """Whether all the models are ready. /readyz says whether any is."""
        if any(refusal["name"] not in registry.models for refusal in registry.refused):
            # This route needs no key, so it names no model.
            raise HTTPException(400, "A model has no version to serve. GET /models has the cause.")
        return {"ready": True}

    async def model_metadata(request: Request) -> dict[str, Any]:
        model = model_of(request)
        manifest = model.predictor.manifest
        return {
            "name": model.name,
            "versions": list(registry.models[model.name].loaded),
            "platform": "onnx_onnxv1",
            "inputs": mapping.describe_inputs(manifest.inputs),
            "outputs": mapping.describe_outputs(manifest),
        }

    async def model_ready(request: Request) -> dict[str, Any]:
        return {"name": model_of(request).name, "ready": True}

    async def infer(request: Request) -> Response:
        """Predict, with JSON or binary tensors. The options of `/predict` are `parameters`."""
        exchange: Exchange = request.scope["exchange"]
        exchange.model = model = model_of(request)
        return as_response(await _infer(exchange, model, settings.body_timeout))

    body = {"content": {"application/json": {"schema": inline_schema(wire.InferRequest)}}}
    refusals = documented(400, 404, 408, 413, 415, 429, model=Failure)
    for path, names in (
        ("/models/{name}", ["name"]),
        ("/models/{name}/versions/{version}", ["name", "version"]),
    ):
        text = {"in": "path", "required": True, "schema": {"type": "string"}}
        extra: dict[str, Any] = {"parameters": [text | {"name": name} for name in names]}
        router.get(path, responses=lookup, openapi_extra=extra)(model_metadata)
        router.get(f"{path}/ready", responses=lookup, openapi_extra=extra)(model_ready)
        router.post(
            f"{path}/infer", responses=refusals, openapi_extra=extra | {"requestBody": body}
        )(infer)
    return router


async def _infer(exchange: Exchange, model: ServedModel, seconds: float) -> Reply:
    content = await exchange.read(seconds)
    request, binary_data = wire.read_header(content, exchange.headers.get(wire.JSON_LENGTH))
    mapping.check_inputs(model.predictor, request.inputs)
    manifest, parameters = model.predictor.manifest, request.parameters or {}
    try:
        options = Options.model_validate(
            {k: v for k, v in parameters.items() if k not in _CLIENTS_OWN}
        )
    except ValidationError as error:
        raise explain(error, Options) from None
    known = [output["name"] for output in mapping.describe_outputs(manifest)]
    asked = {output.name: output.parameters or {} for output in request.outputs or ()}
    for name in asked.keys() - set(known):
        raise InputError(f"There is no output {show(name)}. {suggest(name, known)}")
    names = list(asked or known)
    by_default = parameters.get("binary_data_output", False)
    binary = {name for name in names if asked.get(name, {}).get("binary_data", by_default)}
    fields = {"model_name": model.name, "model_version": model.version}
    fields["id"] = request.id or exchange.id.decode()

    def render(answered: batch.Answered, rows: slice) -> Reply:
        return wire.write_response(fields, mapping.outputs_of(answered, rows, names), binary)

    def read_rows() -> Rows:
        tensors = wire.read_tensors(request, binary_data)
        return mapping.to_rows(manifest.inputs, request.inputs, tensors)

    policy, answer = model.rules.policy_for(options), asyncio.Future[Reply]()
    rows = await process_body(len(content), read_rows)
    request.inputs.clear()  # The parsed JSON would stay in memory while the rows are queued.
    model.scheduler.submit(
        batch.Request(rows, policy, render, exchange.started, len(content)), answer
    )
    return await exchange.wait_for(answer)
