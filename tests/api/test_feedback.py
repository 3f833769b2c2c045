import shutil

import numpy as np
import pytest

from demur import Client, ServiceError
from tests.processes import eventually, serving
from tests.tables import machines, trees

SERVED = {"prediction": "ash", "prediction_set": ["ash"]}


@pytest.fixture(scope="module")
def fresh(workspace, tmp_path_factory, direct):
    models = tmp_path_factory.mktemp("feedback")
    shutil.copytree(workspace.models, models, dirs_exist_ok=True)
    with serving(models, workers=2, reload_seconds=0.1, direct=direct) as server:
        yield server, models


def test_real_accuracy_is_counted_from_labels_and_the_expected_one_is_near_it(fresh):
    server, rows = fresh[0], trees(1500, seed=11)
    labels = [row["species"] for row in rows]
    with Client(server.url) as client:
        response = client.predict(rows, model="trees")

        answer = client.feedback(response, [*labels[:-1], None])

    served = [
        (p, y)
        for p, y in zip(response["predictions"], labels[:-1], strict=False)
        if p["prediction"]
    ]
    accuracy = np.mean([p["prediction"] == y for p, y in served])
    coverage = np.mean([y in p["prediction_set"] for p, y in served])
    assert (answer["counted"], answer["skipped"]) == (len(served), 1499 - len(served))
    assert answer["totals"]["species"] == pytest.approx(
        {"rows": len(served), "accuracy": accuracy, "coverage": coverage}
    )
    real, expected = (
        server.metric(f"demur_{kind}_error_sum", model="trees")
        / server.metric(f"demur_{kind}_error_count", model="trees")
        for kind in ("feedback", "expected")
    )
    assert (real, expected) == (pytest.approx(1 - accuracy), pytest.approx(real, abs=0.03))
    assert server.metric("demur_predictions_total", model="trees") == 1500


def test_labels_that_come_after_their_version_was_unloaded_still_count_for_it(fresh):
    (server, models), rows = fresh, machines(200, seed=11)
    with Client(server.url) as client:
        response = client.predict(rows, model="machines", on_ood="flag")
        for version in "23":
            shutil.copytree(models / "machines/1", models / "machines" / version)
        eventually(lambda: client.model("machines")["versions"] == ["3", "2"])

        answer = client.feedback(response, [{"cost": r["cost"], "wear": r["wear"]} for r in rows])

    errors = [
        p["prediction"]["wear"] - r["wear"]
        for p, r in zip(response["predictions"], rows, strict=True)
    ]
    assert answer["totals"]["wear"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert server.metric("demur_feedback_error_count", version="1", target="wear") == 200


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 9}, "no version 9"),
        ({"predictions": [{"prediction": "ash", "label": "ash"}]}, "needs the `prediction_set`"),
        ({"predictions": [{"prediction": "ash"}]}, "with a `label` added"),
        ({"predictions": [SERVED | {"label": "ASH"}]}, "not spelt as the model's classes"),
        ({"predictions": [SERVED | {"label": None}]}, "leave such a row out"),
        ({"model": "machines", "predictions": [{"prediction": 1, "label": 1}]}, "keyed by"),
    ],
)
def test_bad_feedback_is_refused_with_its_cause(server, change, message):
    body = {"model": "trees", "version": "1", "predictions": []} | change

    response = server.http.post("/feedback", json=body)

    assert response.status_code in (404, 422)
    assert message in response.json()["detail"][0]["msg"]


def test_workers_share_one_drift_state(fresh):
    server = fresh[0]
    eventually(lambda: sum("trees is in service" in r["message"] for r in server.records()) == 2)
    with Client(server.url, headers={"Connection": "close"}) as client:
        before = client.drift("trees")["rows"]
        for seed in range(40):
            client.predict([r | {"height": 999} for r in trees(5, seed)], model="trees")
        eventually(lambda: client.drift("trees")["rows"] == before + 200, seconds=2)

        reports = [client.drift("trees") for _ in range(10)]
        with pytest.raises(ServiceError, match="no model"):
            client.drift("nothing")

    assert {(r["state"], r["since"], r["features"][0]["feature"]) for r in reports} == {
        ("drifting", reports[0]["since"], "height")
    }
