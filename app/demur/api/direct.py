"""Answer a plain `POST /predict` from the connection itself, with no task and in one write.

Under load that is about twice as fast as going through ASGI. The handler is the same. Whatever is
not plain (pipelined, chunked, compressed, long, slow or the last on its connection) is left to
uvicorn, which also keeps the order of responses, back-pressure and draining.
"""

import asyncio
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from demur.api.connection import GuardedConnection
from demur.api.exchange import Exchange, Reply
from demur.schema.requests import LARGE_BODY_BYTES

_NOT_PLAIN = frozenset({b"content-encoding", b"transfer-encoding", b"expect", b"upgrade"})


class _Cycle:
    """What uvicorn needs of a request in flight, and what the batcher needs of a waiter."""

    response_started = response_complete = disconnected = False
    keep_alive = True
    message_event = asyncio.Event()  # uvicorn sets it; nothing waits for it.

    def __init__(self, connection: DirectConnection, exchange: Exchange) -> None:
        self._connection, self.exchange = connection, exchange
        self.cancelled = connection.transport.is_closing

    def set_result(self, reply: Reply) -> None:
        self._connection.app.front.answered(self.exchange, reply.status)
        self._connection.write(self, reply)

    def set_exception(self, error: Exception) -> None:
        reply = self._connection.app.front.refused(self.exchange, error)
        self._connection.write(self, reply)


class DirectConnection(GuardedConnection):
    cycle: Any
    _parts: list[bytes] | None = None
    """The body so far, while a plain request arrives."""

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if isinstance(self.cycle, _Cycle):
            self.cycle = None  # The two refer to each other, and would wait for the collector.

    def on_headers_complete(self) -> None:
        parser = self.parser
        if (
            self.url == b"/predict"
            and (self.cycle is None or self.cycle.response_complete)
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.flow.write_paused or self.server_state.lame_duck)
        ):
            exchange = Exchange(self.scope, "POST", "/predict")  # type: ignore[arg-type]
            length = int(exchange.headers.get(b"content-length", 0))
            # uvicorn refuses a request without exactly one Host header.
            has_one_host = b"host" in exchange.headers and len(exchange.headers) == len(
                self.headers
            )
            if (
                has_one_host
                and length <= LARGE_BODY_BYTES
                and _NOT_PLAIN.isdisjoint(exchange.headers)
            ):
                self.cycle, self._parts, self._unparsed = _Cycle(self, exchange), [], 0
                return
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._parts is None:
            super().on_body(body)
        else:
            self._parts.append(body)
            self._unparsed = 0

    def on_message_complete(self) -> None:
        if self._parts is None:
            super().on_message_complete()
            return
        body, self._parts = b"".join(self._parts), None
        self.app.front.start(self.cycle.exchange, body, self.cycle)

    def write(self, cycle: _Cycle, reply: Reply) -> None:
        cycle.response_started = cycle.response_complete = True
        if self.transport.is_closing():
            return
        headers = self.server_state.default_headers + cycle.exchange.headers_of(reply)
        if not cycle.keep_alive:
            headers.append((b"connection", b"close"))
        head = b"\r\n".join(map(b": ".join, headers))
        self.transport.write(b"".join((STATUS_LINE[reply.status], head, b"\r\n\r\n", reply.body)))
        self._last_progress = monotonic()
        if not cycle.keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()

    def _check(self) -> None:
        if self._parts is not None:
            # The body is late, so its timeout is a matter for the usual path.
            parts, self._parts, waiting, self.cycle = self._parts, None, self.cycle, None
            super().on_headers_complete()
            self.cycle.keep_alive &= waiting.keep_alive
            self.on_body(b"".join(parts))
        super()._check()
