"""The real `demur` command, and a real server."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

DEMUR = str(Path(sys.executable).with_name("demur"))


def demur(*arguments, cwd=None, env=None):
    return subprocess.run(
        [DEMUR, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=300,
    )


@dataclass
class Server:
    url: str
    http: httpx.Client
    process: subprocess.Popen
    log: Path

    def predict(self, **body):
        return self.http.post("/predict", json=body)

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def connect(self):
        return socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), timeout=20)

    def records(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


def eventually(condition, seconds=30):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value


@contextmanager
def traffic(server, callers=4, **body):
    """Send one request over and over meanwhile. Yield the list of responses, or of errors."""
    responses, stop = [], threading.Event()

    def call():
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http:
            while not stop.is_set():
                try:
                    responses.append(http.post("/predict", json=body))
                except httpx.TransportError as error:
                    responses.append(error)
                    return

    with ThreadPoolExecutor(callers) as pool:
        for _ in range(callers):
            pool.submit(call)
        try:
            eventually(lambda: len(responses) >= callers)
            yield responses
        finally:
            stop.set()


@contextmanager
def serving(models, command=(DEMUR, "serve", "--port", "0"), **settings):
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        environment = os.environ | {
            f"DEMUR_{name.upper()}": str(value)
            for name, value in (settings | {"models": models}).items()
        }
        with subprocess.Popen(command, stderr=file, env=environment) as process:
            try:
                deadline = time.monotonic() + 60
                while not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
                    assert process.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.05)
                with httpx.Client(base_url=address[0], timeout=60, trust_env=False) as http:
                    yield Server(address[0], http, process, log)
            finally:
                process.terminate()
