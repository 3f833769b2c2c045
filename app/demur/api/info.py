"""The routes that describe the service: its models, and the probes."""

from fastapi import APIRouter

from demur.api.problems import documented
from demur.runtime.registry import Registry
from demur.runtime.served_model import ServedModel
from demur.schema.manifest import InputSchema
from demur.schema.responses import ColumnDescription, ModelDescription, ModelList, ModelSummary
from demur.schema.table import Column


def info_routes(registry: Registry) -> APIRouter:
    router = APIRouter()

    @router.get("/models", responses=documented())
    async def list_models() -> ModelList:
        """The models in service, and the bundles that were refused."""
        in_service = [_summary(found.in_service) for found in registry.models.values()]
        return {
            "models": in_service,
            "refused": registry.refused,
            "policy_error": registry.policy_error,
        }

    @router.get("/models/{name}", responses=documented(404))
    async def describe_model(name: str, version: str | None = None) -> ModelDescription:
        """A model's columns, an example row, its default options and its held-out quality."""
        model = registry.find(name, version)
        manifest = model.predictor.manifest
        head = manifest.head
        return {
            **_summary(model),
            "versions": list(registry.models[name].loaded),
            "held": {str(version): why for version, why in registry.models[name].held.items()},
            "input": manifest.inputs.kind,
            "targets": head.target_names,
            "labels": head.labels if head.task == "classification" else None,
            "schema": _describe_inputs(manifest.inputs, quotes=model.rules.policy.reasons),
            "example": manifest.example,
            "policy": model.rules.policy.model_dump(),
            "locked": list(model.rules.locked),
            "max_rows": model.predictor.encoder.max_rows,
            "usual_uncertainty": manifest.usual_uncertainty,
            "quality": manifest.quality.model_dump(),
        }

    @router.get("/healthz")
    async def healthz() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @router.get("/readyz")
    async def readyz() -> dict[str, str]:
        """Predictions can be served. The port opens only once the models are warm."""
        return {"status": "ready"}

    return router


def _summary(model: ServedModel) -> ModelSummary:
    return {
        "name": model.name,
        "version": model.version,
        "task": model.predictor.manifest.head.task,
        "device": model.predictor.device,
    }


def _describe_inputs(schema: InputSchema, *, quotes: bool) -> list[ColumnDescription]:
    if schema.kind == "table":
        return [_describe(column, quotes) for column in schema.columns]
    if schema.kind == "text":
        return [{"name": schema.column, "kind": "text", "max_tokens": schema.max_tokens}]
    return [{"name": schema.column, "kind": schema.kind, "shape": list(schema.shape)}]


def _describe(column: Column, quotes: bool) -> ColumnDescription:
    """Say what a caller needs to know of a column, which leaves out its rare categories."""
    described = ColumnDescription(name=column.name, kind=column.kind)
    match column.kind:
        case "number" if quotes:
            described["usual"] = list(column.usual)
        case "category":
            described["categories"] = column.common
        case "date":
            described["format"] = column.format or "ISO 8601"
        case "ignored":
            described["reason"] = column.reason
    return described
