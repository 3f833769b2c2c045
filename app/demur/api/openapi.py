"""The OpenAPI schema's examples for the models in service, and Swagger UI at `/docs`."""

from copy import deepcopy
from typing import Any

import numpy as np
from fastapi import FastAPI
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from demur.api.monitoring import STATIC
from demur.api.open_inference.mapping import describe_inputs
from demur.runtime.registry import Registry
from demur.runtime.served_model import ServedModel
from demur.schema.base import label_key
from demur.schema.manifest import Manifest

type JsonObject = dict[str, Any]

# Swagger UI sets inline styles.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'"
)
_AUTHORIZE_HINT = "Enter an API key under **Authorize** to get working examples for each model."


def add_docs_routes(app: FastAPI, registry: Registry) -> None:
    """Add `/docs` and its assets. Call it before mounting `/static`, which would shadow them."""
    app.mount("/static/swagger-ui", StaticFiles(packages=[("fastapi_swagger", "resources")]))

    @app.get("/docs", include_in_schema=False)
    async def get_docs_page() -> FileResponse:
        headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        return FileResponse(STATIC / "docs.html", headers=headers)

    # Unlike /openapi.json, this path requires an API key if any is set.
    @app.get("/docs/openapi.json", include_in_schema=False)
    async def get_schema_with_examples() -> JSONResponse:
        schema = _add_examples(app.openapi(), registry)
        schema["info"].pop("description", None)
        return JSONResponse(schema, headers={"Cache-Control": "no-store"})


def extend_schema(schema: JsonObject, registry: Registry, *, has_api_keys: bool) -> JsonObject:
    """Return the document for `/openapi.json`, leaving FastAPI's cached `schema` unmodified."""
    if not has_api_keys:
        return _add_examples(schema, registry)
    # With API keys this document is public, so it must not describe any model.
    security_schemes = {"key": {"type": "http", "scheme": "bearer"}}
    return schema | {
        "info": schema["info"] | {"description": _AUTHORIZE_HINT},
        "components": schema["components"] | {"securitySchemes": security_schemes},
        "security": [{"key": []}],
    }


def _add_examples(schema: JsonObject, registry: Registry) -> JsonObject:
    """Return a copy of `schema` with examples keyed by model name, in the same order throughout."""
    models = {name: deployment.in_service for name, deployment in registry.models.items()}
    parameter_examples = {
        "name": {name: {"value": name} for name in models},
        "version": {name: {"value": model.version} for name, model in models.items()},
    }
    predict_examples, infer_examples = {}, {}
    feedback_examples: dict[str, JsonObject] = {}
    for name, model in models.items():
        manifest = model.predictor.manifest
        predict_examples[name] = {"value": {"model": name, "inputs": [manifest.example]}}
        infer_examples[name] = {"value": {"inputs": _build_input_tensors(manifest)}}
        feedback_examples |= _build_feedback_examples(model)
    body_examples = {
        "predict": predict_examples,
        "infer": infer_examples,
        "feedback": feedback_examples,
    }

    schema = schema | {"info": dict(schema["info"]), "paths": deepcopy(schema["paths"])}
    for path, operations in schema["paths"].items():
        for operation in operations.values():
            for parameter in operation.get("parameters", ()):
                if parameter["in"] == "path" and parameter["name"] in parameter_examples:
                    parameter["examples"] = parameter_examples[parameter["name"]]
            examples = body_examples.get(path.rpartition("/")[2])
            if examples and "requestBody" in operation:
                operation["requestBody"]["content"]["application/json"]["examples"] = examples
    if image_models := [m for m in models.values() if m.predictor.manifest.inputs.kind == "image"]:
        content = schema["paths"]["/predict"]["post"]["requestBody"]["content"]
        _add_form_examples(content["multipart/form-data"]["schema"]["properties"], image_models[0])
    return schema


def _add_form_examples(properties: JsonObject, model: ServedModel) -> None:
    """Set the examples of the image upload form to `model` and its unlocked default options."""
    locked_options = set[str](model.rules.locked)
    values = model.rules.policy.model_dump(exclude=locked_options, exclude_none=True)
    for name, value in (values | {"model": model.name}).items():
        if name in properties:
            properties[name] = properties[name] | {"examples": [value]}


def _build_input_tensors(manifest: Manifest) -> list[JsonObject]:
    """Return `manifest.example` as the input tensors that the `/v2` model metadata declares."""
    tensors = []
    for tensor in describe_inputs(manifest.inputs):
        row_shape = tensor["shape"][1:]
        if manifest.inputs.kind != "table":
            data = np.ravel(manifest.example).tolist()
        elif row_shape:
            data = [manifest.example.get(column.name) for column in manifest.inputs.columns]
        else:
            data = [manifest.example.get(tensor["name"])]
        if tensor["datatype"] == "BYTES":
            data = ["" if cell is None else label_key(cell) for cell in data]
        tensors.append(tensor | {"shape": [1, *row_shape], "data": data})
    return tensors


def _build_feedback_examples(model: ServedModel) -> dict[str, JsonObject]:
    head = model.predictor.manifest.head
    outcome: JsonObject
    if head.task == "classification":
        label = head.labels[0]
        outcome = {"label": label, "prediction": label, "prediction_set": [label]}
    else:
        means = {target.name: target.centre for target in head.targets}
        intervals = {t.name: [t.centre - t.scale, t.centre + t.scale] for t in head.targets}
        outcome = {"label": means, "prediction": means, "interval": intervals}
        if len(head.targets) == 1:
            outcome = {key: by_target[head.targets[0].name] for key, by_target in outcome.items()}
    request = {"model": model.name, "version": model.version}
    rejected_outcome = dict.fromkeys(outcome) | {"label": outcome["label"]}
    # The default example is skipped, so that trying it adds no synthetic label to the metrics.
    return {
        f"{model.name} (rejected row)": {
            "description": "A row without a prediction is skipped, and changes no metric.",
            "value": request | {"predictions": [rejected_outcome]},
        },
        f"{model.name} (answered row)": {
            "description": "This row is counted in the model's feedback metrics.",
            "value": request | {"predictions": [outcome]},
        },
    }
