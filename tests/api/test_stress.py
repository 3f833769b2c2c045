"""Limits, overload, shutdown and workers, against real processes."""

import gzip
import json
import os
import signal
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.api.connections import BODY, format_request, get_peak_memory, read_until_eof
from tests.processes import eventually, serving, traffic
from tests.tables import machines

SLOW = {"model": "topics", "inputs": ["will it rain " * 40] * 4}


@pytest.fixture(scope="module")
def impatient(workspace, direct):
    with serving(workspace.models, idle_timeout=1, body_timeout=1, direct=direct) as server:
        yield server


def test_a_body_with_too_many_keys_is_refused_and_not_read_in_part(server):
    tensor = {"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [2, 15]}
    body = {"inputs": [tensor], **dict.fromkeys(range(40)), "parameters": {"coverage": 0.5}}

    response = server.http.post("/v2/models/machines/infer", json=body)

    assert (response.status_code, "42 keys" in response.text) == (400, True)


@pytest.mark.parametrize("form", ["sized", "chunked", "gzip"])
def test_200_megabytes_are_refused_and_memory_hardly_grows(impatient, form):
    content = (b" " * 10**6 for _ in range(200))
    headers = {"Content-Length": str(2 * 10**8)} if form == "sized" else {}
    if form == "gzip":
        packer = zlib.compressobj(1, wbits=31)
        content = b"".join(map(packer.compress, content)) + packer.flush()
        headers = {"Content-Encoding": "gzip"}
    before = get_peak_memory(impatient, reset=True)

    response = impatient.http.post("/predict", content=content, headers=headers)

    assert response.status_code == 413
    assert get_peak_memory(impatient) - before < 20e6


@pytest.mark.parametrize(
    ("encoding", "content", "status"),
    [
        ("gzip", gzip.compress(BODY), 200),
        ("deflate", zlib.compress(BODY + b" " * 10**6), 200),
        ("gzip", gzip.compress(BODY)[:-4], 422),
        ("gzip", BODY, 422),
        ("br", BODY, 415),
    ],
    ids=range(5),
)
def test_compressed_bodies(server, encoding, content, status):
    response = server.http.post("/predict", content=content, headers={"Content-Encoding": encoding})

    assert response.status_code == status


def test_silent_slow_and_idle_callers_are_dropped(impatient):
    with ExitStack() as stack:
        silent, dripping, stalled, idle = (
            stack.enter_context(impatient.connect()) for _ in range(4)
        )
        stalled.sendall(format_request()[:-5])
        idle.sendall(format_request())
        with pytest.raises(ConnectionError):  # noqa: PT012
            for byte in format_request(extra=b"X: " + b"x" * 100 + b"\r\n"):
                dripping.sendall(bytes([byte]))
                time.sleep(0.1)

        assert read_until_eof(silent) == b""
        assert read_until_eof(stalled).startswith(b"HTTP/1.1 408")
        assert read_until_eof(idle).startswith(b"HTTP/1.1 200")


def test_a_caller_that_never_reads_is_dropped(impatient):
    body = json.dumps({"model": "machines", "inputs": [[2, 15]] * 10_000}).encode()
    process = psutil.Process(impatient.process.pid)
    with impatient.connect() as deaf:
        deaf.sendall(format_request(body) * 4)
        port = deaf.getsockname()[1]

        def is_open():
            return any(c.raddr and c.raddr.port == port for c in process.net_connections())

        eventually(is_open)
        eventually(lambda: not is_open())


def test_endless_headers_are_refused(server):
    with server.connect() as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nX: " + b"x" * 70_000)

        assert b"Headers hold at most 65,536 bytes" in read_until_eof(connection)


def test_pipelined_requests_are_answered_in_order(server):
    sizes = [300, 1, 2, 100, 3]
    bodies = [json.dumps({"model": "machines", "inputs": [[2, 15]] * n}).encode() for n in sizes]
    last = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    with server.connect() as connection:
        connection.sendall(
            format_request() + format_request(b"{") + b"".join(map(format_request, bodies)) + last
        )

        answers = read_until_eof(connection).split(b"HTTP/1.1 ")[1:]

    assert [answer.count(b'"ood"') for answer in answers] == [1, 0, *sizes, 0]


def test_under_mixed_load_every_caller_gets_its_own_rows_and_options(server, regressor):
    def call(index):
        rows = machines([1, 3, 40, 300][index % 4], seed=index)
        coverage = [0.5, 0.8, 0.9][index % 3]
        if index % 5 == 0:
            rows[-1] = rows[-1] | {"speed": "fast"}
            problem = server.predict(model="machines", inputs=rows).json()["detail"][0]
            return problem["loc"] == ["body", "inputs", len(rows) - 1, "speed"]
        if index % 11 == 0:
            with server.connect() as hanging_up:
                hanging_up.sendall(
                    format_request(json.dumps({"model": "machines", "inputs": rows}).encode())
                )
        options = {"coverage": coverage, "on_ood": "flag"}
        found = server.predict(model="machines", inputs=rows, **options).json()["predictions"]
        return [row["interval"]["cost"] for row in found] == [
            pytest.approx(row["interval"]["cost"], rel=1e-3)
            for row in regressor.predict(rows, **options)
        ]

    with ThreadPoolExecutor(24) as pool:
        assert all(pool.map(call, range(240)))


def test_overload_is_refused_with_retry_after_while_probes_answer(media_server):
    def queued():
        return media_server.metric("demur_queue_rows", model="topics")

    with ThreadPoolExecutor(40) as pool:
        calls = [pool.submit(media_server.predict, **SLOW) for _ in range(40)]
        eventually(queued)
        assert media_server.http.get("/healthz").status_code == 200
        assert not all(call.done() for call in calls)
    responses = [call.result() for call in calls]

    refused = [response for response in responses if response.status_code != 200]
    # Each takes over 30 ms, so a wait of 0.3 s cannot hold them all.
    assert 10 < len(refused) < 38
    assert {(r.status_code, int(r.headers["retry-after"]) > 0) for r in refused} == {(429, True)}
    assert queued() == 0


def test_a_request_whose_caller_hung_up_is_not_run(media_server):
    def rows():
        return media_server.metric("demur_predictions_total", model="topics")

    before, long = rows(), SLOW | {"inputs": SLOW["inputs"] * 6}
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            pool.submit(media_server.predict, **long)
        time.sleep(0.2)
        with media_server.connect() as connection:
            # A shorter request could be in another cost class, and not queue at all.
            connection.sendall(format_request(json.dumps(long).encode()))
            eventually(lambda: media_server.metric("demur_queue_rows", model="topics"))

    assert media_server.predict(model="topics", inputs=["rain"]).status_code == 200
    assert rows() - before == 2 * 24 + 1


def test_sigterm_loses_no_accepted_request(workspace, direct):
    body = {"model": "machines", "inputs": [[2, 15]] * 2000}
    with serving(workspace.models, direct=direct) as server, server.connect() as halfway:
        halfway.sendall(format_request()[:-5])
        with traffic(server, **body) as responses:
            server.process.terminate()
            eventually(lambda: sum(isinstance(r, Exception) for r in responses) == 4)
        halfway.sendall(format_request()[-5:])

        assert read_until_eof(halfway).startswith(b"HTTP/1.1 200")
        server.process.wait(10)
    # A connection that is made just as the port closes is reset before any request is read.
    failures = [r for r in responses if isinstance(r, Exception)]
    assert all(isinstance(r, httpx.ConnectError) or "reset" in str(r) for r in failures)
    assert {r.status_code for r in responses if r not in failures} == {200}


def test_workers_count_exactly_and_a_killed_one_is_replaced_with_its_counts_kept(workspace, direct):
    def workers():
        return [r["pid"] for r in server.records() if r["message"].startswith("Version 1 of mach")]

    def send(_):
        with server.connect() as connection:
            connection.sendall(format_request(extra=b"Connection: close\r\n"))
            return read_until_eof(connection).startswith(b"HTTP/1.1 200")

    def counts():
        names = (
            "demur_predictions_total",
            "demur_ood_p_value_count",
            "demur_request_seconds_count",
        )
        return [server.metric(name) for name in names]

    with serving(
        workspace.models / "machines", workers=2, direct=direct, access_log=True
    ) as server:
        server.http.headers["Connection"] = "close"
        eventually(lambda: len(workers()) == 2)
        sent = 0
        with ThreadPoolExecutor(8) as pool:
            while len({r["pid"] for r in server.records() if r.get("route") == "/predict"}) < 2:
                sent += sum(pool.map(send, range(100)))
            assert counts() == [sent] * 3

            os.kill(workers()[0], signal.SIGKILL)

            eventually(lambda: len(workers()) == 3)
            assert counts() == [sent] * 3
            assert all(pool.map(send, range(100)))
        assert counts() == [sent + 100] * 3
