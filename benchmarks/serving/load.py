"""Drive a server with wrk, and read what that cost it."""

import json
import subprocess
import tempfile
from pathlib import Path

import psutil

from benchmarks.serving.servers import Call, Running

_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
{headers}
function done(summary, latency)
  local e = summary.errors
  io.write(string.format("[%d, %d, %d, %d, %d]", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99), e.status + e.timeout + e.read + e.write))
end
"""


def _family(server: Running) -> list[psutil.Process]:
    parent = psutil.Process(server.pid)
    return [parent, *parent.children(recursive=True)]


def _cpu_seconds(server: Running) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in _family(server))


def megabytes(server: Running) -> float:
    return sum(process.memory_info().rss for process in _family(server)) / 1e6


def load(server: Running, call: Call, connections: int, seconds: int) -> dict[str, float]:
    headers = "\n".join(
        f'wrk.headers["{name}"] = "{value}"' for name, value in call.headers.items()
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(call.body)
        Path(folder, "post.lua").write_text(_SCRIPT.format(headers=headers))
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-spost.lua"]
        before = _cpu_seconds(server)
        output = subprocess.check_output(["wrk", *options, server.url + call.path], cwd=folder)
        cpu = _cpu_seconds(server) - before
    requests, microseconds, p50, p99, failed = json.loads(output.splitlines()[-1])
    if failed:
        raise RuntimeError(f"{failed} of {requests} requests failed.")
    return {
        "requests/s": requests / microseconds * 1e6,
        "CPU µs": cpu / requests * 1e6,
        "p50 ms": p50 / 1e3,
        "p99 ms": p99 / 1e3,
        "requests": requests,
    }
