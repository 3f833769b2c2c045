"""The examples in the README and the docs, run against the shipped models."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.processes import DEMUR, demur, serving

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def shipped():
    with serving(ROOT / "models") as server:
        yield server


def test_the_readmes_request_gets_the_answer_that_it_shows(shipped):
    [command] = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    [answers] = blocks("README.md", "json")

    found = shipped.http.post("/predict", content=shlex.split(command)[-1]).json()["predictions"]

    for shown, row in zip(
        json.loads("[" + answers.replace("}\n{", "},{") + "]"), found, strict=True
    ):
        assert row["prediction"] == pytest.approx(shown["prediction"], abs=0.1)
        assert shown["ood"].items() <= row["ood"].items()


def test_the_python_examples_run(shipped, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)

    for example in blocks("docs/serving.md", "python"):
        exec(example.replace("http://127.0.0.1:8000", shipped.url), {})

    in_process, over_http = capsys.readouterr().out.splitlines()
    assert in_process.endswith("] False")
    assert "benign" in over_http


def test_the_metrics_table_lists_exactly_the_metrics_that_are_served(shipped):
    documented = set(re.findall(r"`(demur_\w+)`", (ROOT / "docs/monitoring.md").read_text()))

    served = set(re.findall(r"# TYPE (demur_\w+)", shipped.http.get("/metrics").text))

    assert documented == served


def test_the_examples_of_a_users_own_network_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}

    for example in blocks("docs/media.md", "python"):
        exec(example, names)

    written = sorted(str(path.parent) for path in Path().glob("models/*/*/model.onnx"))
    assert written == [*(f"models/digits/{n}" for n in "123"), "models/progression/1"]


def test_the_tutorial_ends_in_drift(tmp_path):
    def run(command, url=""):
        variables = {
            "PATH": f"{Path(DEMUR).parent}{os.pathsep}{os.environ['PATH']}",
            "DEMUR_URL": url,
        }
        script = ["sh", "-ec", command.replace("http://127.0.0.1:8000", url)]
        return subprocess.check_output(script, cwd=tmp_path, env=os.environ | variables, text=True)

    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    train, score, serve, ask, drill, _compose = blocks("docs/tutorial.md", "sh")

    assert "Wrote 442 rows" in run(train + score)
    with serving(tmp_path / serve.split()[-1]) as server:
        assert json.loads(run(ask, server.url))["predictions"][0]["prediction"]
        *lines, report = run(drill, server.url).splitlines()
    assert any(line.endswith("rows: ok") for line in lines)
    assert json.loads(report)["features"][0]["feature"] == "bmi"


def test_the_documented_policy_and_feedback_are_accepted(tmp_path):
    [policy], [feedback] = blocks("docs/operating.md", "toml"), blocks("docs/monitoring.md", "json")
    models = shutil.copytree(ROOT / "models", tmp_path / "models")
    (models / "policy.toml").write_text(policy)

    with serving(models) as server:
        assert server.http.get("/models/diabetes").json()["locked"] == ["ood_level"]
        assert server.http.post("/feedback", content=feedback).json()["counted"] == 1


def test_every_option_of_every_command_is_in_the_docs():
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    commands = re.findall(r"^  (\w+)  ", demur("--help").stdout, re.MULTILINE)

    options = {
        o
        for c in commands
        for o in re.findall(r"^  (--[\w-]+)", demur(c, "--help").stdout, re.MULTILINE)
    }

    assert len(commands) == 8
    assert {option for option in options if option not in text} == {"--direct", "--help"}
