"""`demur demo`: train on scikit-learn's bundled data, serve, and send normal and shifted rows."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes

from demur.client import Client
from demur.errors import DemurError, ServiceError
from demur.inputs.table import Table
from demur_training import findings, summary
from demur_training.problem import Problem
from demur_training.tables.dataset import prepare
from demur_training.workflows.publishing import publish
from demur_training.workflows.training import fit_and_judge

_TRAFFIC_SHARE = 0.1
_DEFAULT_PORT = 8000
_START_SECONDS = 120

type Rows = list[dict[str, Any]]


def train_demo_models(models: Path) -> dict[str, Rows]:
    """Write the two bundles, and return for each some rows that it has not seen."""
    cancer, diabetes = load_breast_cancer(), load_diabetes(scaled=False)
    traffic = {}
    for name, data, target, values in (
        ("breast_cancer", cancer, "diagnosis", cancer.target_names[cancer.target].astype(object)),
        ("diabetes", diabetes, "progression", diabetes.target),
    ):
        names = [str(column).replace(" ", "_") for column in data.feature_names]
        columns = dict(zip(names, data.data.T, strict=True)) | {target: values}
        kept_back = np.random.default_rng(0).random(len(values)) < _TRAFFIC_SHARE
        table = Table(name, columns, np.arange(len(values))).take(~kept_back)
        problem = Problem([target])
        summary.say(f"\nTraining {name} on {len(table)} rows")
        with summary.progress_bars() as progress:
            bundle, evaluation = fit_and_judge(prepare(table, problem), problem, progress)
        publish(models / name, bundle, evaluation)
        figures = findings.figures(bundle.manifest.quality)
        summary.say(", ".join(f"{figure} {value}" for figure, value in list(figures.items())[:2]))
        traffic[name] = [
            dict(zip(names, row, strict=True)) for row in data.data[kept_back].tolist()
        ]
    return traffic


def run_demo(port: int | None, *, exit_after: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="demur-demo-") as folder:
        traffic = train_demo_models(Path(folder))
        port = _free_port(_DEFAULT_PORT if port is None else port, or_any=port is None)
        url = f"http://127.0.0.1:{port}"
        summary.say()
        with Client(url, trust_env=False) as client, _serving(folder, port, client) as server:
            for name, rows in traffic.items():
                _show_traffic(client, name, rows)
            if exit_after:
                return
            summary.say(f"\nServing until Ctrl-C. The status page is {url}. Or try:\n")
            summary.say(summary.curl_line(url, "diabetes", client.model("diabetes")["example"]))
            with suppress(KeyboardInterrupt):
                server.wait()


def _show_traffic(client: Client, name: str, rows: Rows) -> None:
    column = list(rows[0])[2]
    traffic = {
        "normal": rows,
        f"{column} ×10": [row | {column: row[column] * 10} for row in rows],
        "every number ×10": [{key: value * 10 for key, value in row.items()} for row in rows],
    }
    answers: dict[str, Any] = {
        kind: client.predict(sent, model=name)["predictions"] for kind, sent in traffic.items()
    }
    drift = client.drift(name)
    summary.say(f"\n{name}: {len(rows)} rows that training never saw")
    summary.print_table(
        [
            {"Traffic": kind, "Rejected": f"{np.mean([p['ood']['is_ood'] for p in answer]):.0%}"}
            | {
                f"Median {part}": findings.number(
                    np.median([p["uncertainty"][part] for p in answer])
                )
                for part in ("epistemic", "aleatoric")
            }
            for kind, answer in answers.items()
        ]
    )
    for reason in answers[f"{column} ×10"][0]["ood"]["reasons"][:1]:
        summary.say(f"One row's reason: {reason['feature']}: {reason['message']}")
    for moved in drift["features"][:1]:
        summary.say(f"The state is now {drift['state']}: {moved['feature']}: {moved['message']}")


def _free_port(port: int, *, or_any: bool) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        if or_any:
            return _free_port(0, or_any=False)
        raise DemurError(f"Cannot listen on port {port}: {error}. Choose another --port.") from None


@contextmanager
def _serving(models: str, port: int, client: Client) -> Iterator[subprocess.Popen[bytes]]:
    """Run the real server in a process of its own, which has no torch."""
    options = ["--models", models, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([sys.executable, "-m", "demur", "serve", *options]) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(client):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise DemurError("The server did not start. Its messages are above.")
                time.sleep(0.1)
            yield server
        finally:
            server.terminate()


def _answers(client: Client) -> bool:
    try:
        return bool(client.models())
    except ServiceError:
        return False
