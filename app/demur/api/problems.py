"""Refusals: in the shape of FastAPI's own validation errors, or of the Open Inference Protocol."""

from typing import Any, TypedDict

import orjson
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from demur.api.exchange import Reply
from demur.errors import (
    InputError,
    OverloadedError,
    RequestError,
    UnauthorizedError,
    escape_surrogates,
)


class Problem(TypedDict):
    type: str
    loc: list[str | int]
    msg: str


class Problems(TypedDict):
    detail: list[Problem]


def documented(*statuses: int, model: type = Problems) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses`, with those that every guarded route can give."""
    return {status: {"model": model} for status in (401, 403, *statuses)}


def refusal(error: RequestError, method: str, path: str) -> Reply:
    message = escape_surrogates(str(error))
    headers: tuple[tuple[bytes, bytes], ...] = ()
    if isinstance(error, OverloadedError):
        headers = ((b"retry-after", b"%d" % error.retry_after),)
    elif isinstance(error, UnauthorizedError):
        headers = ((b"www-authenticate", b"Bearer"),)
    if _is_open_inference(path):
        status = 400 if error.status == InputError.status else error.status
        return Reply(orjson.dumps({"error": message}), status, headers=headers)
    place = ["body" if method == "POST" else "path", *error.location]
    problem = Problem(type=error.cause, loc=place, msg=message)
    return Reply(orjson.dumps(Problems(detail=[problem])), error.status, headers=headers)


async def handle_http_exception(request: Request, error: Exception) -> Response:
    """Give the router's own errors, such as 404 and 405, the protocol's shape under /v2."""
    assert isinstance(error, HTTPException)
    key = "error" if _is_open_inference(request.scope["exchange"].path) else "detail"
    return JSONResponse({key: error.detail}, error.status_code, error.headers)


def _is_open_inference(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")
