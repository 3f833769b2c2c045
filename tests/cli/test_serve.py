import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.processes import demur, serving

SHIPPED = Path(__file__).parents[2] / "models"


def test_bad_bundles_are_refused_by_name_and_the_others_serve(workspace, tmp_path, tree):
    for name in ("trees/1", "trees/2", "trees/3", "future/1"):
        shutil.copytree(workspace.models / "trees" / "1", tmp_path / name)
    (tmp_path / "trees/3/model.onnx").write_bytes(b"half")
    (tmp_path / "future/1/manifest.json").write_text(json.dumps({"format_version": 99}))
    (tmp_path / "notes.txt").write_text("not a model")

    with serving(tmp_path) as server:
        refused = server.http.get("/models").json()["refused"]

        assert [(r["name"], r["version"]) for r in refused] == [("future", "1"), ("trees", "3")]
        assert "Refused trees version 3" in server.log.read_text()
        assert server.metric("demur_refused_bundles") == 2
        assert server.predict(inputs=[tree]).json()["version"] == "2"
        assert server.predict(inputs=[tree], version="1").json()["version"] == "1"
        assert "Upgrade demur" in server.predict(model="future", inputs=[tree]).text


def test_the_shipped_bundles_are_small_and_serve_under_plain_uvicorn():
    shipped = [SHIPPED / name / "1" for name in ("breast_cancer", "diabetes")]
    assert sum(file.stat().st_size for folder in shipped for file in folder.iterdir()) < 10**6

    with serving(
        SHIPPED, [sys.executable, "-m", "uvicorn", "demur.main:app", "--port", "0"]
    ) as server:
        for name in ("breast_cancer", "diabetes"):
            example = server.http.get(f"/models/{name}").json()["example"]
            [row] = server.predict(model=name, inputs=[example]).json()["predictions"]
            assert row["prediction"] is not None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_server_never_loads_torch(server):
    libraries = Path(f"/proc/{server.process.pid}/maps").read_text()

    assert "onnxruntime" in libraries
    assert "libtorch" not in libraries


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_never_falls_back_and_auto_says_what_it_got(workspace, server):
    run = demur("serve", "--port", 0, cwd=workspace.folder, env={"DEMUR_DEVICE": "cuda"})

    assert run.returncode == 1
    assert "CUDA does not work here" in run.stderr
    assert "--device cpu" in run.stderr
    assert "Loaded trees version 1 on cpu (no CUDA: " in server.log.read_text()


def test_mistakes_at_start_up_get_one_clear_line(workspace, server, tmp_path):
    runs = {
        "no model to serve": demur("serve", "--models", tmp_path),
        "already in use": demur(
            "serve", "--port", server.url.rpartition(":")[2], cwd=workspace.folder
        ),
        "DEMUR_PORT is 'eighty'": demur("serve", env={"DEMUR_PORT": "eighty"}),
    }

    for message, run in runs.items():
        assert (run.returncode, "Traceback" in run.stderr) == (1, False)
        assert message in run.stderr


def test_without_the_train_extra_the_command_says_how_to_get_it():
    program = "import sys; sys.modules['torch'] = None; from demur.cli.main import main; main()"

    run = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True)

    assert 'pip install ".[train]"' in run.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_doctor_says_which_device_each_bundle_would_get_and_why():
    auto, cuda = (demur("doctor", SHIPPED, "--device", name) for name in ("auto", "cuda:1"))

    assert (auto.returncode, cuda.returncode) == (0, 1)
    assert "diabetes: runs on cpu, since CUDA does not work: " in auto.stdout
    assert "nodes on CPUExecutionProvider" in auto.stdout
    assert "would not start. CUDA does not work here" in cuda.stdout


def test_doctor_tries_the_policy_as_a_start_would(tmp_path):
    shutil.copytree(SHIPPED / "diabetes", tmp_path / "diabetes")
    sound = demur("doctor", tmp_path)
    (tmp_path / "policy.toml").write_text("[models.diabetes")

    broken = demur("doctor", tmp_path)

    assert (sound.returncode, broken.returncode) == (0, 1)
    assert "diabetes: version 1 would serve" in sound.stdout
    assert "would not start" in broken.stdout
