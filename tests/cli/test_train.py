import json
import re
import shlex
import signal
import subprocess
import time

import numpy as np
import pytest

from demur import InputError, Predictor
from demur_training.problem import Problem
from demur_training.workflows.training import train
from tests.processes import DEMUR, demur
from tests.tables import flagged, records, trees, write_csv


def test_the_summary_says_what_was_done_and_ends_with_a_request_that_works(workspace, server):
    summary = workspace.summaries["trees"]
    *_, command = summary.strip().splitlines()

    response = server.http.post("/predict", content=shlex.split(command)[-1])

    assert command.startswith("curl http://127.0.0.1:8000/predict ")
    assert response.json()["predictions"][0]["prediction"] is not None
    for expected in (
        "Dropped id: a row id",
        "Dropped remark: free text",
        "planted is a date",
        "Accuracy",
    ):
        assert expected in summary


def test_the_same_seed_gives_the_same_bundle_and_another_seed_another(tmp_path):
    data = write_csv(tmp_path / "small.csv", trees(150, seed=0))
    first = demur("train", data, "--target", "species", cwd=tmp_path)
    for seed in (0, 1):
        train(data, Problem(["species"], seed=seed), tmp_path / "models", None)

    one, again, other = (
        [path.read_bytes() for path in sorted((tmp_path / "models/small" / version).iterdir())]
        for version in "123"
    )

    assert one == again
    assert one[1] != other[1]
    assert re.search(
        r"cannot support the usual ood_level of 0.01; 0.03\d is the nearest", first.stdout
    )


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(workspace, tmp_path, interruption):
    command = [DEMUR, "train", workspace.folder / "trees.csv", "--target", "species"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # A test run that a shell put in the background would pass on that it ignores SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        assert b"Classifying" in run.stdout.readline()
        time.sleep(1)
        run.send_signal(interruption)
        run.communicate()

    assert run.returncode != 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "specis"], "Did you mean 'species'?"),
        (["--target", "remark"], "Is it the right --target?"),
        (["--target", "soil", "--task", "regression"], "line 2, column 'soil'"),
        (["--target", "species", "--name", "../up"], "name, '../up', must be"),
        (["--target", "species", "--ood-label", "oak"], "No row has 'oak'"),
        (["--target", "species", "--group", "pruned"], "2 groups or moments"),
        (["--target", "species", "--out", "trees.csv"], "not a folder that can be written"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(workspace, options, message):
    run = demur("train", "trees.csv", *options, cwd=workspace.folder)

    assert run.returncode == 1
    assert run.stderr.startswith("Error: ")
    assert message in run.stderr


def fraud(count, seed):
    generator = np.random.default_rng(seed)
    amount, label = (
        generator.normal(0, 1, count),
        generator.choice([0, 1, 9], count, p=[0.7, 0.25, 0.05]),
    )
    shop = generator.choice(["<script>x</script>", "[/bold]"], count)
    return records({"amount": amount + 2 * label, "shop": shop, "fraud": label})


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retrained")
    rows = fraud(1400, seed=0)
    for count in (1000, 1400):
        write_csv(folder / "pay.csv", rows[:count])
        run = demur("train", "pay.csv", "--target", "fraud", "--ood-label", "9", cwd=folder)
        assert run.returncode == 0, run.stderr
    return folder / "models" / "pay", run.stdout


def test_retraining_prints_the_previous_version_beside_the_new_one(retrained):
    assert re.search(r"New +Version 1\s+─+\s+Accuracy +[\d.]+% +[\d.]+%", retrained[1])


def test_an_ood_label_is_no_class_and_its_rows_are_reported_as_caught(retrained):
    model, summary = retrained

    assert json.dumps(Predictor(model).manifest.head.labels) == "[0, 1]"
    assert re.search(r"Caught of \d\d", summary)
    assert re.search(r"\n +0\.01 +[\d.]+% +100\.0%", summary)


def test_the_threshold_moves_the_decision_of_a_binary_model(retrained):
    predictor = Predictor(retrained[0])
    rows = fraud(300, seed=1)

    for threshold in (0.1, 0.9):
        for row in predictor.predict(rows, threshold=threshold, on_ood="flag"):
            assert row["prediction"] == int(row["probabilities"]["1"] >= threshold)
            assert row["prediction"] in row["prediction_set"]


def test_the_report_stands_alone_and_keeps_the_users_text_as_text(retrained):
    page = (retrained[0] / "2" / "report.html").read_text()

    assert "&lt;script&gt;x" in page
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 4
    assert "Choosing <code>threshold</code>" in page


def test_a_dated_table_is_backtested_on_its_future_and_not_flagged_for_it(tmp_path, capsys):
    generator = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + (np.arange(1600) // 2).astype("timedelta64[D]")
    heat = generator.normal(20, 5, len(days))
    columns = {"day": days.astype(str), "year": days.astype("datetime64[Y]").astype(int) + 1970}
    rows = records(columns | {"heat": heat, "sales": 3 * heat + generator.normal(0, 1, len(days))})
    data = write_csv(tmp_path / "sales.csv", rows[:1200])

    predictor = Predictor(train(data, Problem(["sales"]), tmp_path, None))

    summary = capsys.readouterr().out
    assert "96 backtest rows" in summary
    assert "year only counts time" in summary
    assert flagged(predictor.predict([row | {"year": 2031} for row in rows[1200:]])).mean() < 0.04


def test_a_table_too_small_to_calibrate_is_refused(tmp_path):
    with pytest.raises(InputError, match="12 rows with a target"):
        train(write_csv(tmp_path / "t.csv", trees(12, 0)), Problem(["species"]), tmp_path, None)


def test_the_demo_shows_normal_rows_accepted_and_shifted_ones_rejected(tmp_path):
    run = demur("demo", "--exit", "--port", 0, cwd=tmp_path)

    assert run.returncode == 0, run.stderr
    assert [int(share) < 12 for share in re.findall(r"normal +(\d+)%", run.stdout)] == [True] * 2
    assert re.findall(r"every number ×10 +(\d+)%", run.stdout) == ["100"] * 2
    assert list(tmp_path.iterdir()) == []
