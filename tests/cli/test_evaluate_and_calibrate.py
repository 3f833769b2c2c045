import shutil

import numpy as np
import pytest
from sklearn import metrics

from demur import Predictor
from demur.inputs.files.reading import read_table
from demur_training.quality import evaluate, overflagged, summarise
from tests.processes import demur
from tests.tables import flagged, machines, trees, write_csv


@pytest.fixture
def models(workspace, tmp_path):
    return shutil.copytree(workspace.models, tmp_path / "models")


def test_classification_figures_match_scikit_learns(classifier, tmp_path):
    rows = trees(500, seed=7)
    truth, answers = [row["species"] for row in rows], classifier.predict(rows, on_ood="flag")
    probabilities = [[answer["probabilities"][k] for k in sorted(set(truth))] for answer in answers]

    evaluation = evaluate(classifier, read_table(write_csv(tmp_path / "t.csv", rows)))

    found = summarise(evaluation, "evaluation").targets["species"]
    assert found["accuracy"] == pytest.approx(
        metrics.accuracy_score(truth, [a["prediction"] for a in answers])
    )
    assert found["log_loss"] == pytest.approx(metrics.log_loss(truth, probabilities))
    assert found["coverage"] == np.mean(
        [t in a["prediction_set"] for t, a in zip(truth, answers, strict=True)]
    )


def test_regression_figures_match_scikit_learns(regressor, tmp_path):
    rows = machines(500, seed=7)
    truth = [row["wear"] for row in rows]
    predicted = [answer["prediction"]["wear"] for answer in regressor.predict(rows, on_ood="flag")]

    evaluation = evaluate(regressor, read_table(write_csv(tmp_path / "t.csv", rows)))

    found = summarise(evaluation, "evaluation").targets["wear"]
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, predicted))
    assert found["r2"] == pytest.approx(metrics.r2_score(truth, predicted))


def test_a_group_that_is_flagged_too_often_is_named(classifier, tmp_path):
    rows = [row | {"age": 400} if row["soil"] == "peat" else row for row in trees(600, seed=7)]

    groups = overflagged(evaluate(classifier, read_table(write_csv(tmp_path / "t.csv", rows))))

    names = [group.name for group in groups]
    assert "soil = peat" in names
    assert "soil = clay" not in names


def test_evaluate_reports_ood_rows_and_never_overwrites_a_report(models, tmp_path):
    write_csv(tmp_path / "fresh.csv", trees(300, seed=7))
    write_csv(tmp_path / "odd.csv", [row | {"girth": 900} for row in trees(25, seed=8)])
    (tmp_path / "trees-evaluation.html").write_text("mine")

    run = demur("evaluate", "models/trees", "fresh.csv", "--ood", "odd.csv", cwd=tmp_path)

    assert "Measured on 300 rows" in run.stdout, run.stderr
    assert "Caught of 25 OOD rows" in (tmp_path / "trees-evaluation-2.html").read_text()
    assert (tmp_path / "trees-evaluation.html").read_text() == "mine"


def drifted(count, seed):
    generator = np.random.default_rng(seed)
    return [
        row | {"speed": row["speed"] + 3, "cost": row["cost"] + generator.normal(0, 1)}
        for row in machines(count, seed)
    ]


def coverage(predictor, rows):
    intervals = [answer["interval"]["cost"] for answer in predictor.predict(rows, on_ood="flag")]
    return np.mean(
        [low <= row["cost"] <= high for row, (low, high) in zip(rows, intervals, strict=True)]
    )


@pytest.mark.parametrize("labelled", [True, False])
def test_calibrate_restores_the_promises_as_a_new_version(models, tmp_path, labelled):
    kept = ["load", "speed", "cost", "wear"][: 4 if labelled else 2]
    data = write_csv(tmp_path / "new.csv", [{k: row[k] for k in kept} for row in drifted(2000, 1)])

    run = demur("calibrate", models / "machines", data)

    assert run.returncode == 0, run.stderr
    old, new = (Predictor(models / "machines" / version) for version in "12")
    later = drifted(2000, 2)
    assert flagged(old.predict(later)).mean() > 0.1
    assert flagged(new.predict(later)).mean() < 0.02
    assert coverage(old, later) < 0.8
    assert coverage(new, later) == pytest.approx(
        0.9 if labelled else coverage(old, later), abs=0.03
    )
    assert old.manifest.files["model.onnx"] == new.manifest.files["model.onnx"]


def test_the_training_file_is_refused_for_calibration_and_called_out_in_evaluation(
    workspace, models
):
    data = workspace.folder / "trees.csv"

    assert "was trained on" in demur("calibrate", models / "trees", data).stderr
    assert "flatter" in demur("evaluate", models / "trees", data, cwd=models.parent).stdout
    assert not (models / "trees" / "2").exists()


def test_a_file_that_only_partly_overlaps_the_training_rows_is_refused_too(models, tmp_path):
    data = write_csv(tmp_path / "appended.csv", trees(3000, seed=0)[:500] + trees(500, seed=9))

    assert "was trained on" in demur("calibrate", models / "trees", data).stderr


def test_odd_calibration_rows_become_normal_and_do_not_blind_the_gate(models, tmp_path, tree):
    rows = trees(150, seed=9)
    rows[0]["height"] = None
    rows[1:9] = [row | {"soil": "chalk"} for row in rows[1:9]]

    demur("calibrate", models / "trees", write_csv(tmp_path / "new.csv", rows))

    sent = [tree | {"soil": "chalk"}, tree | {"height": 200}, tree | {"height": 16, "girth": 95}]
    assert flagged(Predictor(models / "trees" / "2").predict(sent)).tolist() == [False, True, True]


def test_wild_calibration_rows_are_pointed_out_and_let_no_far_value_through(models, tmp_path, tree):
    rows = trees(150, seed=9)
    rows[:4] = [row | {"girth": 1e4} for row in rows[:4]]

    run = demur("calibrate", models / "trees", write_csv(tmp_path / "new.csv", rows))

    assert "far stranger than the rest" in run.stdout
    assert flagged(Predictor(models / "trees" / "2").predict([tree | {"age": 500}])).all()
