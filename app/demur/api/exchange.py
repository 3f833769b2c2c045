"""One request and its reply, straight on ASGI: FastAPI's own layers cost more than a prediction."""

import asyncio
import itertools
import re
import secrets
from dataclasses import dataclass
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from demur.api.body import BodyReader
from demur.runtime.served_model import ServedModel

type Headers = list[tuple[bytes, bytes]]

_PLAIN_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_PREFIX, _ID_NUMBERS = secrets.token_hex(6).encode(), itertools.count(1)


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"
    headers: tuple[tuple[bytes, bytes], ...] = ()


class Exchange:
    __slots__ = (
        "_body_reader",
        "headers",
        "id",
        "method",
        "model",
        "path",
        "receive",
        "scope",
        "started",
    )
    receive: Receive

    def __init__(self, scope: Scope, method: str, path: str) -> None:
        self.scope, self.method, self.path = scope, method, path
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        is_plain = given is not None and _PLAIN_ID.fullmatch(given)
        self.id: bytes = given if given and is_plain else b"%s-%x" % (_ID_PREFIX, next(_ID_NUMBERS))
        self.model: ServedModel | None = None
        self.started = perf_counter()
        self._body_reader: BodyReader | None = None

    async def read(self, seconds: float) -> bytes:
        """Return the body, inflated, unless its stated or real length passes the limit."""
        self._body_reader = BodyReader(self.headers, self.receive)
        try:
            return await self._body_reader.read(seconds)
        finally:
            self.started = perf_counter()

    async def wait_for(self, answer: asyncio.Future[Reply]) -> Reply:
        """If it is queued and the caller hangs up, cancel `answer`, so that its work is skipped."""
        if not (self.model and self.model.scheduler.has_queue):
            return await answer
        hung_up = asyncio.ensure_future(self.receive())
        hung_up.add_done_callback(lambda _: answer.cancel())
        try:
            return await answer
        except asyncio.CancelledError:
            if hung_up.done():
                raise ClientDisconnect from None
            raise
        finally:
            hung_up.cancel()

    def headers_of(self, reply: Reply) -> Headers:
        return [
            (b"content-type", reply.content_type),
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", self.id),
            *reply.headers,
        ]

    def release(self) -> None:
        if self._body_reader:
            self._body_reader.release()
