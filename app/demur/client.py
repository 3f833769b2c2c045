"""Clients for the service. The two differ only in how they wait."""

import asyncio
import base64
import json
import os
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from time import sleep
from typing import Any, Self, Unpack, cast
from urllib.parse import quote

import httpx
import numpy as np

from demur.errors import InputError, ServiceError, show
from demur.inputs.cells import is_nan
from demur.inputs.encoder import Rows, require_rows
from demur.schema.drift import DriftReport
from demur.schema.feedback import FeedbackResponse
from demur.schema.options import OptionArguments
from demur.schema.responses import ModelDescription, ModelList, PredictResponse

DEFAULT_URL = "http://127.0.0.1:8000"
_LONGEST_PAUSE = 60


class Client:
    """Calls a demur service. Other keyword arguments, such as `headers`, go to `httpx.Client`.

    `api_key` defaults to DEMUR_API_KEY. After a 429 it waits as told, up to `retries` times.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 30,
        retries: int = 3,
        **settings: Any,
    ) -> None:
        self._http = httpx.Client(base_url=url, timeout=timeout, **settings)
        self._retries = retries
        _authorise(self._http, api_key)

    def predict(
        self,
        rows: Rows,
        *,
        model: str | None = None,
        version: str | int | None = None,
        **options: Unpack[OptionArguments],
    ) -> PredictResponse:
        request = _predict_request(self._http, rows, model=model, version=version, **options)
        return cast(PredictResponse, self._send(request))

    def models(self) -> ModelList:
        return cast(ModelList, self._send(_models_request(self._http)))

    def model(self, name: str) -> ModelDescription:
        return cast(ModelDescription, self._send(_models_request(self._http, name)))

    def drift(self, name: str) -> DriftReport:
        return cast(DriftReport, self._send(_models_request(self._http, name, "/drift")))

    def feedback(self, response: PredictResponse, labels: Rows) -> FeedbackResponse:
        """Send the true label of each row of an earlier response. None means still unknown."""
        return cast(FeedbackResponse, self._send(_feedback_request(self._http, response, labels)))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, request: httpx.Request) -> Any:
        retries = self._retries
        while True:
            with _reaching(request):
                response = self._http.send(request)
            if (seconds := _pause(response, retries)) is None:
                return _parse(response)
            sleep(seconds)
            retries -= 1


class AsyncClient:
    """`Client`, for asyncio."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float = 30,
        retries: int = 3,
        **settings: Any,
    ) -> None:
        self._http = httpx.AsyncClient(base_url=url, timeout=timeout, **settings)
        self._retries = retries
        _authorise(self._http, api_key)

    async def predict(
        self,
        rows: Rows,
        *,
        model: str | None = None,
        version: str | int | None = None,
        **options: Unpack[OptionArguments],
    ) -> PredictResponse:
        request = _predict_request(self._http, rows, model=model, version=version, **options)
        return cast(PredictResponse, await self._send(request))

    async def models(self) -> ModelList:
        return cast(ModelList, await self._send(_models_request(self._http)))

    async def model(self, name: str) -> ModelDescription:
        return cast(ModelDescription, await self._send(_models_request(self._http, name)))

    async def drift(self, name: str) -> DriftReport:
        return cast(DriftReport, await self._send(_models_request(self._http, name, "/drift")))

    async def feedback(self, response: PredictResponse, labels: Rows) -> FeedbackResponse:
        request = _feedback_request(self._http, response, labels)
        return cast(FeedbackResponse, await self._send(request))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _send(self, request: httpx.Request) -> Any:
        retries = self._retries
        while True:
            with _reaching(request):
                response = await self._http.send(request)
            if (seconds := _pause(response, retries)) is None:
                return _parse(response)
            await asyncio.sleep(seconds)
            retries -= 1


type _Http = httpx.Client | httpx.AsyncClient


def _authorise(http: _Http, api_key: str | None) -> None:
    if key := (api_key or os.environ.get("DEMUR_API_KEY", "")).strip():
        http.headers["X-API-Key"] = key


def _pause(response: httpx.Response, retries_left: int) -> float | None:
    """Return how long to wait before trying again, or None if this is the answer."""
    asked = response.headers.get("retry-after", "")
    seconds = int(asked) if asked.isdecimal() else 1
    if response.status_code != 429 or retries_left <= 0 or seconds > _LONGEST_PAUSE:
        return None
    # Callers that were refused together must not all come back together.
    return seconds * random.uniform(1, 1.5)


def _predict_request(http: _Http, rows: Rows, **fields: object) -> httpx.Request:
    require_rows(rows)
    inputs = [_without_nan(row) for row in rows]
    return _post(http, "/predict", fields | {"inputs": inputs})


def _feedback_request(http: _Http, response: PredictResponse, labels: Rows) -> httpx.Request:
    if len(labels) != len(rows := response["predictions"]):
        raise InputError(f"There are {len(labels):,} labels for {len(rows):,} predictions.")
    known = [
        {**row, "label": label}
        for row, label in zip(rows, labels, strict=True)
        if not any(map(_is_unknown, label.values() if isinstance(label, dict) else [label]))
    ]
    return _post(http, "/feedback", {**response, "predictions": known})


def _is_unknown(label: object) -> bool:
    return label is None or is_nan(label) or label == ""


def _post(http: _Http, path: str, body: dict[str, object]) -> httpx.Request:
    # Infinity is sent as it is, so that the service names its row and column.
    content = json.dumps(body, default=_to_json, separators=(",", ":"))
    headers = {"Content-Type": "application/json"}
    return http.build_request("POST", path, content=content, headers=headers)


def _models_request(http: _Http, name: str | None = None, part: str = "") -> httpx.Request:
    path = "/models" if name is None else f"/models/{quote(name, '')}{part}"
    return http.build_request("GET", path)


def _without_nan(row: object) -> object:
    """In Python a missing value is often NaN; in JSON it is null."""
    if isinstance(row, Mapping):
        return {name: None if is_nan(cell) else cell for name, cell in row.items()}
    if isinstance(row, list | tuple | np.ndarray):
        return [None if is_nan(cell) else cell for cell in row]
    return row


def _to_json(cell: object) -> object:
    if isinstance(cell, date | time | np.datetime64 | Decimal):
        return str(cell)
    if isinstance(cell, bytes | Path):
        return base64.b64encode(cell if isinstance(cell, bytes) else cell.read_bytes()).decode()
    if isinstance(cell, np.generic | np.ndarray):
        return cell.tolist()
    raise InputError(
        f"{show(cell)} cannot be sent. Use a number, string, boolean, date or None; "
        "for an image, its bytes, a Path or an array."
    )


@contextmanager
def _reaching(request: httpx.Request) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        url = request.url.copy_with(userinfo=b"")
        raise ServiceError(f"No answer from {url}: {error!r}. Is `demur serve` running?") from error


def _parse(response: httpx.Response) -> Any:
    try:
        body = response.json()
        if response.is_success:
            return body
        detail = body["detail"]
        message = detail if isinstance(detail, str) else " ".join(item["msg"] for item in detail)
    except ValueError, KeyError, TypeError:
        # Not demur's own answer: a proxy's, perhaps.
        message = f"HTTP {response.status_code}: {show(response.text)}"
    raise ServiceError(message, response.status_code)
