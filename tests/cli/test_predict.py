import csv
import json
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from demur import InputError, Predictor
from demur.inputs.files.chunks import ReadOptions
from demur.offline.scoring import score_file
from demur_training.problem import Problem
from demur_training.workflows.training import train
from tests.media import digits
from tests.processes import DEMUR, demur, eventually
from tests.tables import machines, trees, write_csv


def rows_of(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def scored(predictor, data, out, most_rows=7, **reading):
    options = ReadOptions(most_rows=most_rows, **reading)
    score_file(predictor, data, data.with_name(out), predictor.policy(), options, lambda _: None)
    return rows_of(data.with_name(out))


def written(path, rows):
    if path.suffix == ".csv":
        return write_csv(path, rows)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("out", ["out.csv", "out.parquet", "out.jsonl"])
@pytest.mark.parametrize("data", ["in.csv", "in.parquet", "in.jsonl"])
def test_any_format_to_any_keeps_rows_in_order_and_answers_as_python_does(
    classifier, tmp_path, data, out
):
    rows = [dict(reversed(row.items())) for row in trees(30, seed=6)]
    rows[3]["height"] = 5000.0

    found = scored(classifier, written(tmp_path / data, rows), out)

    expected = classifier.predict(rows)
    assert [row["prediction"] or None for row in found] == [row["prediction"] for row in expected]
    assert [float(row["ood_score"]) for row in found] == pytest.approx(
        [row["ood"]["score"] for row in expected], abs=1e-3
    )
    assert [(str(row["id"]), row["species"]) for row in found] == [
        (str(row["id"]), row["species"]) for row in rows
    ]
    assert found[3]["ood_reasons"].startswith("height: 5000 is far above")
    first = found[0]["prediction_set"]
    assert set(json.loads(first) if out == "out.csv" else first) == set(
        expected[0]["prediction_set"]
    )


def test_a_bad_row_is_marked_with_its_cause_and_spoils_no_other(regressor, tmp_path):
    lines = [
        "load;speed",
        "2,5;15",
        "lots;15",
        "2,5;15;3",
        "2,5;1e39",
        "2,500;15",
        "2,500;15",
        ";15",
    ]
    (tmp_path / "in.csv").write_text("\n".join(lines))

    found = scored(regressor, tmp_path / "in.csv", "out.jsonl", most_rows=2)

    wear = pytest.approx(regressor.predict([[2.5, 15]])[0]["prediction"]["wear"], rel=1e-4)
    assert [row["prediction_wear"] for row in found[:6]] == [wear, *[None] * 3, wear, wear]
    causes = ["'lots' is not a number", "has 3 cells", "Column 'speed'"]
    assert [cause in row["error"] for cause, row in zip(causes, found[1:], strict=False)] == [
        True
    ] * 3
    assert (found[1]["is_ood"], found[6]["error"], found[6]["is_ood"]) == (None, None, True)


def test_a_number_in_another_spelling_or_in_doubt_spoils_no_other(regressor, tmp_path):
    (tmp_path / "stray.csv").write_text("load;speed\n" + "2,5;15\n" * 12 + "2.5;15\n")
    (tmp_path / "doubt.csv").write_text('load,speed\n2,15\n"2,500",15\n')

    stray, doubt = (scored(regressor, tmp_path / f"{n}.csv", "o.jsonl") for n in ("stray", "doubt"))

    assert {(row["error"], round(row["prediction_cost"], 3)) for row in stray[1:]} == {
        (None, round(stray[0]["prediction_cost"], 3))
    }
    assert doubt[0]["error"] is None
    assert "Line 3 is ambiguous in column 'load'" in doubt[1]["error"]


def test_text_that_a_spreadsheet_would_run_stays_text_and_no_input_column_is_lost(
    regressor, tmp_path
):
    notes = ["=1+1", "@SUM(A1)", "-2+3", "-2.5", "+44 20", "plain"]
    rows = [{"load": 2, "speed": 15, "=note": note, "error": "mine"} for note in notes]

    found = scored(regressor, write_csv(tmp_path / "in.csv", rows), "out.csv")

    assert [row["'=note"] for row in found] == ["'=1+1", "'@SUM(A1)", "'-2+3", *notes[3:]]
    assert (found[0]["input_error"], found[0]["error"]) == ("mine", "")


def test_a_failure_leaves_the_old_file_and_an_empty_file_gives_an_empty_one(regressor, tmp_path):
    (tmp_path / "out.csv").write_text("yesterday's")
    (tmp_path / "in.csv").write_text("load,speed\n" + "2,15\n" * 30 + '2,"15\n')

    with pytest.raises(InputError, match="line 32"):
        scored(regressor, tmp_path / "in.csv", "out.csv")
    with pytest.raises(InputError, match="being read"):
        scored(regressor, tmp_path / "in.csv", "in.csv")

    assert (tmp_path / "out.csv").read_text() == "yesterday's"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]
    (tmp_path / "in.csv").write_text("load,speed\n")
    assert scored(regressor, tmp_path / "in.csv", "out.parquet") == []


def test_an_interrupted_run_leaves_nothing(workspace, tmp_path):
    (tmp_path / "in.csv").write_text("load,speed\n" + "2,15\n" * 2_000_000)
    command = [DEMUR, "predict", workspace.models / "machines", "in.csv", "--out", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        eventually(lambda: any(path.stat().st_size for path in tmp_path.glob(".out*")))

        run.send_signal(signal.SIGTERM)

    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_memory_does_not_grow_with_the_file(regressor, tmp_path):
    def peak(rows):
        data = write_csv(tmp_path / "in.csv", machines(rows, seed=1))
        tracemalloc.start()
        score_file(
            regressor,
            data,
            tmp_path / "o.parquet",
            regressor.policy(),
            ReadOptions(most_rows=250),
            lambda _: None,
        )
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    small = peak(2000)

    assert peak(20_000) < 1.5 * small


def test_the_command_needs_neither_torch_nor_arrow_for_csv(workspace, tmp_path):
    write_csv(
        tmp_path / "in.csv", [*machines(5, seed=1), {"load": "x", "speed": 1, "cost": 1, "wear": 1}]
    )
    program = "import sys; sys.modules.update(torch=None, pyarrow=None); import demur.__main__"
    command = [sys.executable, "-c", program, "predict", workspace.models / "machines", "in.csv"]

    runs = [
        subprocess.run([*command, "--out", out], cwd=tmp_path, capture_output=True, text=True)
        for out in ("o.csv", "o.parquet")
    ]

    assert "Wrote 6 rows" in runs[0].stdout
    assert "1 could not be scored" in runs[0].stdout
    assert 'pip install ".[files]"' in runs[1].stderr


def test_a_folder_of_images_is_scored_past_a_corrupt_one(digit_models, tmp_path):
    (images, labels), folder = digits(), tmp_path / "in"
    folder.mkdir()
    Image.fromarray(images[0]).save(folder / "a.png")
    (folder / "b.png").write_text("not a picture")

    run = demur("predict", digit_models / "digits", "in", "--out", "out.parquet", cwd=tmp_path)

    assert run.returncode == 0, run.stderr
    sound, corrupt = rows_of(tmp_path / "out.parquet")
    assert (sound["x"], sound["prediction"]) == ("in/a.png", labels[0])
    assert "b.png is damaged" in corrupt["error"]


def test_a_value_that_training_was_told_is_missing_is_missing_everywhere(tmp_path):
    generator = np.random.default_rng(0)
    rows = [
        {"a  (m)": a, "b": -200 if i % 5 == 0 else b, "y": a + b}
        for i, (a, b) in enumerate(generator.random((200, 2)))
    ]
    data = write_csv(tmp_path / "in.csv", rows)

    predictor = Predictor(train(data, Problem(["y"]), tmp_path, "m", ReadOptions(na=("-200",))))

    [expected] = predictor.predict([[rows[0]["a  (m)"], None]])
    forms = [[rows[0]], [rows[0] | {"b": "-200.0"}], np.array([[rows[0]["a  (m)"], -200]])]
    assert [predictor.predict(form) for form in forms] == [[expected]] * 3
    assert scored(predictor, data, "out.jsonl")[0]["prediction"] == pytest.approx(
        expected["prediction"], rel=1e-4
    )
