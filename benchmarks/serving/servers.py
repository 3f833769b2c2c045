"""How each server is started at each of its settings, and how it is asked."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

_HERE = Path(__file__).parent
_SOURCES = os.pathsep.join(map(str, [_HERE / "peers", _HERE.parents[1] / "app"]))
_PATHS = {
    "mosec": "/inference",
    "mosec-torch": "/inference",
    "KServe": "/v1/models/m:predict",
    "MLServer": "/v2/models/m/infer",
}


class Call(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]


@dataclass(frozen=True)
class Setting:
    server: str
    workers: int = 1
    batch: int = 1

    def __str__(self) -> str:
        batched = f", batches of {self.batch}" * (self.batch > 1)
        return f"{self.server}, {self.workers} worker{'s' * (self.workers > 1)}{batched}"

    def call(self, rows: list) -> Call:
        body = {"inputs": rows}
        if self.server == "MLServer":
            data = np.array(rows, object)
            datatype = "BYTES" if data.ndim == 1 else "FP64"
            tensor = {"name": "x", "shape": data.shape, "datatype": datatype}
            body = {"inputs": [tensor | {"data": data.ravel().tolist()}]}
        headers = {"Content-Type": "application/json"}
        return Call(_PATHS.get(self.server, "/predict"), json.dumps(body).encode(), headers)

    def predictions(self, response: httpx.Response) -> list[dict]:
        if self.server == "MLServer":
            return [json.loads(row) for row in response.json()["outputs"][0]["data"]]
        return response.json()["predictions"]


def binary_call(model: str, rows: list) -> Call:
    tensor = np.array(rows, "<f8")
    described = {"name": "inputs", "shape": tensor.shape, "datatype": "FP64"}
    described["parameters"] = {"binary_data_size": tensor.nbytes}
    head = json.dumps({"inputs": [described], "parameters": {"binary_data_output": True}}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    return Call(f"/v2/models/{model}/infer", head + tensor.tobytes(), headers)


def _command(setting: Setting, peers: Path, bundle: Path, port: str, folder: Path) -> list:
    python = peers / setting.server.lower() / "bin/python"
    server, *flags = setting.server.split()
    match server:
        case "demur" | "demur-without-drift":
            options = ["--models", bundle, "--port", port, "--workers", setting.workers]
            module = "demur" if server == "demur" else "without_drift"
            return [sys.executable, "-m", module, "serve", *options, *flags]
        case "FastAPI":
            options = ["--port", port, "--workers", setting.workers, "--no-access-log"]
            return [sys.executable, "-m", "uvicorn", "with_fastapi:app", *options]
        case "mosec" | "mosec-torch":
            options = ["--address", "127.0.0.1", "--port", port, "--timeout", 30_000]
            script = _HERE / f"peers/with_{server.replace('-', '_')}.py"
            return [python, script, *options, "--log-level", "error"]
        case "KServe":
            return [python, _HERE / "peers/with_kserve.py"]
    ports = {"http_port": port, "grpc_port": _free_port(), "metrics_port": _free_port()}
    workers = setting.workers if setting.workers > 1 else 0
    server = {
        "host": "127.0.0.1",
        "debug": False,
        "parallel_workers": workers,
        "gzip_enabled": False,
    }
    model = {"name": "m", "implementation": "with_mlserver.Model"}
    model |= {"max_batch_size": setting.batch, "max_batch_time": 0.001 * (setting.batch > 1)}
    (folder / "settings.json").write_text(json.dumps(server | ports))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return [python.with_name("mlserver"), "start", folder]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Running(NamedTuple):
    url: str
    pid: int
    seconds_to_answer: float


@contextmanager
def running(
    setting: Setting, peers: Path, bundle: Path, probe: Call, **variables: object
) -> Iterator[Running]:
    port = str(_free_port())
    variables |= {
        "BUNDLE": bundle,
        "PORT": port,
        "WORKERS": setting.workers,
        "BATCH": setting.batch,
    }
    environment = os.environ | {"PYTHONPATH": _SOURCES} | {k: str(v) for k, v in variables.items()}
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w+") as log:
        command = list(map(str, _command(setting, peers, bundle, port, Path(folder))))
        url, started = f"http://127.0.0.1:{port}", time.perf_counter()
        process = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
                while not _answers(http, probe):
                    if process.poll() is not None or time.perf_counter() > started + 60:
                        raise RuntimeError(f"{setting} did not start: {Path(log.name).read_text()}")
                    time.sleep(0.05)
            yield Running(url, process.pid, time.perf_counter() - started)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(http: httpx.Client, call: Call) -> bool:
    with suppress(httpx.TransportError):
        return http.post(call.path, content=call.body, headers=call.headers).is_success
    return False
