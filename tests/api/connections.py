"""Raw HTTP on a socket, and measurements of a server process."""

import json
import re
from contextlib import suppress
from pathlib import Path

BODY = json.dumps({"model": "machines", "inputs": [[2, 15]]}).encode()


def format_request(body=BODY, extra=b"", path=b"/predict"):
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n"
    return head % (path, extra, len(body)) + body


def read_until_eof(connection):
    received = b""
    with suppress(ConnectionResetError):
        while part := connection.recv(2**16):
            received += part
    return received


def get_peak_memory(server, reset=False):
    if reset:
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
