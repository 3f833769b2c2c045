"""uvicorn's HTTP protocol, with the limits that it lacks.

Left alone, it waits for ever on a caller that sends nothing, sends its headers a byte at a time or
never reads its answer, it keeps headers of any length, and it drops the body of a request that
offers an upgrade.
"""

import asyncio
from time import monotonic

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 2**16
_MOST_PIPELINED = 4096
_FIRST_REQUEST_SECONDS = 0.5


class GuardedConnection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unparsed = self._unsent = 0
        self._last_progress = monotonic()
        self._check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unparsed += len(data)
        self._unset_keepalive_if_required()
        try:
            self._feed_parser(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        if self._unparsed > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"Headers hold at most {MAX_HEADER_BYTES:,} bytes.")
        elif len(self.pipeline) > _MOST_PIPELINED:
            self.transport.abort()

    def _feed_parser(self, data: bytes | memoryview) -> None:
        """httptools ends a request with an Upgrade header at its head. RFC 9110 lets a server
        ignore that header, so the head is parsed again without it, and then the body."""
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                data = memoryview(data)[upgrade.args[0] :]
            if (method := self.parser.get_method()) == b"CONNECT":
                raise httptools.HttpParserError
            version = self.parser.get_http_version().encode()
            lines = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            self.parser.feed_data(
                b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(lines))
            )

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._last_progress = monotonic()
        super().on_response_complete()

    def shutdown(self) -> None:
        # uvicorn would close a new connection at once, though its request is on the way.
        if self.cycle is None or self._unparsed:
            self.loop.call_later(_FIRST_REQUEST_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def _check(self) -> None:
        """Drop the connection if it is the caller who has kept it waiting for too long."""
        unsent = self.transport.get_write_buffer_size()
        is_working = self.cycle is not None and not self.cycle.response_complete and not unsent
        if is_working or unsent < self._unsent:
            self._last_progress = monotonic()
        self._unsent = unsent
        self._timer: asyncio.TimerHandle = self.loop.call_later(
            self.timeout_keep_alive / 8, self._check
        )
        if monotonic() - self._last_progress > self.timeout_keep_alive:
            self.transport.abort()
