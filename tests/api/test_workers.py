"""The life cycle of `--workers 2`: draining, reloading and the supervisor's death."""

import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.api.connections import format_request, read_until_eof
from tests.processes import eventually, serving

BUNDLE = Path(__file__).parents[1] / "bundle/format_2/machines/1"


def get_worker_ids(server, version=1):
    message = f"Version {version} of machines is in service"
    return {record["pid"] for record in server.records() if record["message"] == message}


def get_shared_directory(worker):
    return min(Path(f.path).parent for f in worker.open_files() if f.path.endswith("/lease"))


@contextmanager
def run_workers(models):
    shutil.copytree(BUNDLE, models / "machines/1")
    with serving(models, workers=2, reload_seconds=0.02) as server:
        eventually(lambda: len(get_worker_ids(server)) == 2)
        yield server, [psutil.Process(pid) for pid in get_worker_ids(server)]


def is_port_closed(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_when_the_supervisor_stops_the_workers_close_the_port_drain_and_clean_up(tmp_path, stop):
    with run_workers(tmp_path) as (server, workers), server.connect() as in_flight:
        shared_directory = get_shared_directory(workers[0])
        assert shared_directory.name.startswith("demur-")
        server.http.get("/healthz")
        in_flight.sendall(format_request()[:-5])
        time.sleep(0.5)

        getattr(server.process, stop)()

        eventually(lambda: is_port_closed(server), 6)
        in_flight.sendall(format_request()[-5:])
        assert read_until_eof(in_flight).startswith(b"HTTP/1.1 200")
        eventually(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
        eventually(lambda: not shared_directory.exists())


def test_reloads_leak_no_descriptor_or_shared_memory_and_keep_the_feedback(tmp_path):
    def measure_resources():
        mapping_counts = [
            sum(str(shared_directory) in mapping.path for mapping in worker.memory_maps())
            for worker in workers
        ]
        file_counts = [len(worker.open_files()) for worker in workers]
        return [*mapping_counts, *file_counts, len(list(shared_directory.rglob("*")))]

    def publish_versions(versions):
        for version in versions:
            shutil.copytree(BUNDLE, tmp_path / "machines/.new").rename(
                tmp_path / f"machines/{version}"
            )
            shutil.rmtree(tmp_path / f"machines/{version - 2}", ignore_errors=True)
            eventually(lambda version=version: len(get_worker_ids(server, version)) == 2)
            response = server.predict(inputs=[[2, 15]]).json()
            response["predictions"][0]["label"] = response["predictions"][0]["prediction"]
            assert server.http.post("/feedback", json=response).json()["counted"] == 1
            server.http.get("/metrics")

    with run_workers(tmp_path) as (server, workers):
        shared_directory = get_shared_directory(workers[0])
        publish_versions(range(2, 5))
        baseline = measure_resources()

        publish_versions(range(5, 13))

        eventually(lambda: all(map(int.__le__, measure_resources(), baseline, strict=True)), 5)
        assert server.metric("demur_feedback_error_count", target="cost") == 11
