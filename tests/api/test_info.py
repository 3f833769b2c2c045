import numpy as np
import pytest

from tests.tables import machines, trees


def test_probes_answer(server):
    assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_model_describes_its_columns_and_an_example_that_it_accepts(server):
    model = server.http.get("/models/trees").json()

    assert [(column["name"], column["kind"]) for column in model["schema"]] == [
        ("id", "ignored"),
        ("height", "number"),
        ("girth", "number"),
        ("age", "number"),
        ("soil", "category"),
        ("pruned", "category"),
        ("planted", "date"),
        ("remark", "ignored"),
    ]
    assert model["labels"] == ["007", "Birch", "ash"]
    [row] = server.predict(model="trees", inputs=[model["example"]]).json()["predictions"]
    assert row["ood"]["p_value"] > 0.3
    assert server.http.get("/models/nothing").status_code == 404


def test_every_example_on_the_docs_page_gets_a_prediction(server):
    assert "openapi.json" in server.http.get("/docs").text
    operation = server.http.get("/openapi.json").json()["paths"]["/predict"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]

    answers = [server.predict(**example["value"]).json() for example in examples.values()]

    assert [answer["predictions"][0]["prediction"] is not None for answer in answers] == [True] * 2


def change_in(server, series, action):
    before = [server.metric(name, **labels) for name, labels in series]
    result = action()
    after = [server.metric(name, **labels) for name, labels in series]
    return np.subtract(after, before).tolist(), result


@pytest.mark.parametrize(("on_ood", "outcome"), [("reject", "rejected"), ("flag", "flagged")])
def test_metrics_count_exactly_the_rows_that_were_answered(server, tree, on_ood, outcome):
    own = {"model": "trees", "version": "1"}
    series = [
        ("demur_predictions_total", own | {"outcome": "accepted"}),
        ("demur_predictions_total", own | {"outcome": outcome}),
        ("demur_ood_p_value_bucket", own | {"le": "0.5"}),
        ("demur_epistemic_uncertainty_count", own),
        ("demur_epistemic_uncertainty_bucket", own | {"le": "0.02"}),
        ("demur_aleatoric_uncertainty_sum", own),
        ("demur_request_seconds_count", own),
    ]
    sent = [*trees(40, seed=5), tree | {"height": 1e6}]

    change, response = change_in(
        server, series, lambda: server.predict(model="trees", inputs=sent, on_ood=on_ood)
    )

    rows = response.json()["predictions"]
    strange = sum(row["ood"]["is_ood"] for row in rows)
    assert change == pytest.approx(
        [
            41 - strange,
            strange,
            sum(row["ood"]["p_value"] <= 0.5 for row in rows),
            41,
            sum(row["uncertainty"]["epistemic"] <= 0.02 for row in rows),
            sum(row["uncertainty"]["aleatoric"] for row in rows),
            1,
        ]
    )


def test_variances_are_counted_as_shares_of_the_targets(server):
    sent = machines(200, seed=5)
    series = [("demur_aleatoric_uncertainty_sum", {"model": "machines", "target": "wear"})]

    [change], response = change_in(
        server, series, lambda: server.predict(model="machines", inputs=sent)
    )

    total = sum(row["uncertainty"]["aleatoric"]["wear"] for row in response.json()["predictions"])
    assert change == pytest.approx(
        total / np.var([row["wear"] for row in machines(3000, 0)]), rel=0.05
    )


def test_errors_are_counted_by_cause_and_no_label_holds_a_callers_text(server):
    series = [
        ("demur_errors_total", {"cause": cause}) for cause in ("unknown_model", "invalid_input")
    ]

    def send():
        server.predict(model="private-name", inputs=[])
        server.predict(model="trees", inputs=[{"private-column": 1}])

    assert change_in(server, series, send)[0] == [1, 1]
    assert "private" not in server.http.get("/metrics").text
