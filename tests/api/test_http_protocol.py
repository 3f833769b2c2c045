"""Requests as real HTTP clients send them."""

import re
import sys

import pytest

from tests.api.connections import BODY, format_request, read_until_eof
from tests.processes import serving

# The default of Java's HttpClient, and of curl --http2.
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
TENSOR = b'{"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [2, 15]}]}'
FEEDBACK = b'{"model": "machines", "version": 1, "predictions": []}'


def read_statuses(connection):
    return re.findall(r"HTTP/1.1 (\d+)", read_until_eof(connection).decode())


@pytest.mark.parametrize("packet_bytes", [7, 2**20])
def test_an_upgrade_offer_is_ignored_on_every_route(server, packet_bytes):
    chunked = format_request(b"", UPGRADE).replace(
        b"Content-Length: 0", b"Transfer-Encoding: chunked"
    )
    requests = b"".join(
        [
            format_request(BODY, UPGRADE),
            b"GET /models HTTP/1.1\r\nHost: localhost\r\n%s\r\n" % UPGRADE,
            format_request(TENSOR, UPGRADE, b"/v2/models/machines/infer"),
            format_request(FEEDBACK, UPGRADE, b"/feedback"),
            chunked + b"%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY),
            format_request(BODY, b"Connection: upgrade, close\r\nUpgrade: websocket\r\n"),
        ]
    )
    with server.connect() as connection:
        for start in range(0, len(requests), packet_bytes):
            connection.sendall(requests[start : start + packet_bytes])

        assert read_statuses(connection) == ["200"] * 6


def test_plain_uvicorn_names_the_upgrade_header_as_the_cause(workspace):
    command = [sys.executable, "-m", "uvicorn", "demur.main:app", "--port", "0"]
    with serving(workspace.models, command) as server, server.connect() as connection:
        connection.sendall(format_request(BODY, UPGRADE))

        assert b"because of the Upgrade header" in read_until_eof(connection)


@pytest.mark.parametrize("hosts", [b"", b"Host: localhost\r\n" * 2], ids=["none", "two"])
@pytest.mark.parametrize("missing_bytes", [0, 5])
def test_a_request_without_exactly_one_host_is_refused(server, hosts, missing_bytes):
    request = format_request().replace(b"Host: localhost\r\n", hosts)
    with server.connect() as connection:
        connection.sendall(request[: len(request) - missing_bytes])

        assert read_statuses(connection) == ["400"]
