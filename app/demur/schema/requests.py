"""The body of `POST /predict`, its limits, and the wording of what is wrong."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from demur.errors import InputError, show, suggest
from demur.schema.options import Options

MAX_ROWS = 10_000
MAX_BODY_BYTES = 16 * 2**20
LARGE_BODY_BYTES = 2**18
"""The cells of a larger body are never converted on the event loop."""

USAGE_HINT = 'Send a JSON object such as {"inputs": [ROW]}.'


class PredictRequest(Options):
    model: str | None = Field(None, description="May be left out when one model is loaded.")
    version: str | int | None = Field(None, description="Defaults to the version in service.")
    # Cells are checked where they are encoded, by the same code for files, Python and HTTP.
    inputs: list[Any] = Field(
        max_length=MAX_ROWS,
        description="Rows. Of a table: objects by column name, or arrays in column order, with "
        "`null` for missing. Images: base64, or nested arrays of 0 to 255. Texts: strings.",
    )


def explain(error: ValidationError, model: type[BaseModel]) -> InputError:
    """Turn pydantic's first complaint about a request into a message with a remedy."""
    problems = error.errors(include_url=False)
    # A misspelt key also leaves the right one missing; the misspelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    location = problem["loc"][:1]
    name = str(location[0]) if location else "The body"
    match problem["type"]:
        case "extra_forbidden":
            message = f"Unknown option {show(name)}. {suggest(name, model.model_fields)}"
        case "missing":
            message = f"{name}: {problem['msg']}. {USAGE_HINT}"
        case "list_type":
            message = f"{name} must be a list of rows. Put a single row in brackets."
        case "too_long":
            message = f"A request holds at most {MAX_ROWS:,} rows. Send them in several."
        case _:
            message = f"{name}: {problem['msg']}, not {show(problem['input'])}."
    return InputError(message, location)


def inline_schema(model: type[BaseModel]) -> Any:
    """Return a model's JSON schema without references, which would dangle inside OpenAPI."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(inlined, part))
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return inlined(definitions[part["$ref"].rpartition("/")[2]])
        return {key: inlined(value) for key, value in part.items()}

    return inlined(schema)
