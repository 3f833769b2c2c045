"""Read a request body within the limits of size and time, and of memory over all requests."""

import asyncio
import zlib
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import ClassVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from demur.errors import (
    InputError,
    OverloadedError,
    SlowRequestError,
    TooLargeError,
    UnsupportedError,
    show,
)
from demur.schema.requests import LARGE_BODY_BYTES, MAX_BODY_BYTES

MAX_HELD_BYTES = 16 * MAX_BODY_BYTES
"""Of all the bodies that are arriving or waiting at one time."""

_ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
_CHUNK_BYTES = 2**18
_UNRESERVED_BYTES = 2**16
_STALLED_SECONDS = 1
_MAX_DISCARDED_BYTES = 8 * MAX_BODY_BYTES


class BodyReader:
    """Holds its part of MAX_HELD_BYTES from the first byte until `release`."""

    _total_held_bytes: ClassVar[int] = 0
    _uploads: ClassVar[dict[BodyReader, asyncio.Timeout]] = {}
    """The bodies that are still arriving, oldest first."""

    def __init__(self, headers: dict[bytes, bytes], receive: Receive) -> None:
        self._headers, self._receive = headers, receive
        self._declared_bytes = int(headers.get(b"content-length", 0))
        self._chunks = [bytearray()]
        self._held_bytes, self._started, self._is_evicted = 0, monotonic(), False

    async def read(self, timeout_seconds: float) -> bytes:
        """Return the body, decompressed."""
        if self._declared_bytes > MAX_BODY_BYTES:
            await self._discard_before_close(timeout_seconds)
        _check_size(self._declared_bytes)
        encoding = self._headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip", b"deflate"):
            raise UnsupportedError(
                f"Content-Encoding is gzip or deflate, not {show(encoding.decode('latin-1'))}."
            )
        try:
            async with asyncio.timeout(timeout_seconds) as self._uploads[self]:
                await self._receive_chunks()
        except TimeoutError:
            cause = f"took over {timeout_seconds:g} s to arrive"
            if self._is_evicted:
                cause = "was still arriving when other requests needed its memory"
            raise SlowRequestError(f"The body {cause}.") from None
        finally:
            self._uploads.pop(self, None)
        # Only now, so that a stalled upload holds no more than the bytes that it has sent.
        if encoding != b"identity":
            self._decompress_chunks()
        body, self._chunks = b"".join(self._chunks), []
        return body

    def release(self) -> None:
        BodyReader._total_held_bytes -= self._held_bytes
        self._held_bytes, self._chunks = 0, [bytearray()]

    async def _discard_before_close(self, timeout_seconds: float) -> None:
        """Closing with data unread resets the connection, so urllib would never see the 413."""
        headers = self._headers
        will_close = headers.get(b"connection", b"").lower() == b"close"
        if will_close and b"expect" not in headers and self._declared_bytes <= _MAX_DISCARDED_BYTES:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_seconds):
                    while (await self._receive()).get("more_body"):
                        pass

    async def _receive_chunks(self) -> None:
        has_more = True
        while has_more:
            message = await self._receive()
            if self._is_evicted:
                raise TimeoutError
            if message["type"] != "http.request":
                raise ClientDisconnect
            self._append_bytes(message.get("body", b""))
            has_more = message.get("more_body", False)
        if self._declared_bytes and not self._held_bytes and b"upgrade" in self._headers:
            raise InputError(
                "uvicorn dropped the body because of the Upgrade header. Make the client use "
                "HTTP/1.1, or run `demur serve`, which ignores that header."
            )

    def _decompress_chunks(self) -> None:
        chunks, inflater = self._chunks, zlib.decompressobj(_ZLIB_OR_GZIP)
        self.release()
        try:
            for chunk in map(bytes, chunks):
                while chunk and not inflater.unused_data:
                    self._append_bytes(inflater.decompress(chunk, _CHUNK_BYTES))
                    chunk = b"" if inflater.eof else inflater.unconsumed_tail
            self._append_bytes(inflater.flush())
            if not inflater.eof or inflater.unused_data:
                raise zlib.error("it is cut short, or has more after its end")
        except zlib.error as error:
            raise InputError(f"The body is not what its Content-Encoding says: {error}.") from None

    def _append_bytes(self, part: bytes) -> None:
        _check_size(size := self._held_bytes + len(part))
        if size > _UNRESERVED_BYTES:
            self._reserve_memory(len(part), max(size, self._declared_bytes))
        # One long buffer might be copied as it grows, and so take twice its size.
        if len(self._chunks[-1]) >= _CHUNK_BYTES:
            self._chunks.append(bytearray())
        self._chunks[-1] += part
        self._held_bytes = size
        BodyReader._total_held_bytes += len(part)

    def _reserve_memory(self, byte_count: int, body_bytes: int) -> None:
        """Make room by evicting uploads that are stalled or larger, or refuse this body."""
        # A body leaves twice its size free, so that large ones never shut out smaller ones.
        while BodyReader._total_held_bytes + byte_count > MAX_HELD_BYTES - 2 * body_bytes:
            stalled_before = min(self._started, monotonic() - _STALLED_SECONDS)
            for upload, timeout in self._uploads.items():
                is_stalled = (
                    upload._held_bytes > _UNRESERVED_BYTES and upload._started < stalled_before
                )
                if (is_stalled or upload._held_bytes > body_bytes) and not timeout.expired():
                    upload._is_evicted = True
                    upload.release()
                    timeout.reschedule(0)
                    break
            else:
                raise OverloadedError("Too many large bodies are in flight. Try again shortly.", 1)


async def process_body[Result](body_bytes: int, process: Callable[[], Result]) -> Result:
    """Call `process` on a thread if the body is large, so that the event loop stays responsive."""
    return await asyncio.to_thread(process) if body_bytes > LARGE_BODY_BYTES else process()


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        raise TooLargeError(
            f"A body holds at most {MAX_BODY_BYTES:,} bytes. Send fewer rows at a time."
        )
