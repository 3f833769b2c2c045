import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from demur.inputs.files.reading import read_table
from demur.schema.requests import MAX_BODY_BYTES, MAX_ROWS
from tests.tables import machines, trees, write_csv


def strict_json(response):
    return json.loads(response.text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("name", "model", "rows"),
    [("trees", "classifier", trees(50, 2)), ("machines", "regressor", machines(50, 2))],
    ids=["trees", "machines"],
)
def test_http_python_and_a_file_give_one_answer(request, server, tmp_path, name, model, rows):
    predictor = request.getfixturevalue(model)
    from_file = predictor.encoder.encode_table(read_table(write_csv(tmp_path / "rows.csv", rows)))

    answer = server.predict(model=name, inputs=rows).json()

    assert answer == {"model": name, "version": "1", "predictions": predictor.predict(rows)}
    assert answer["predictions"] == predictor.decider.predictions(predictor.decide(from_file))


def test_concurrent_callers_get_their_own_rows_and_options(server, classifier):
    def call(index):
        rows, top_k = trees(1 + index % 5, seed=index), 1 + index % 3
        if index % 7 == 0:
            return server.predict(model="trees", inputs=[[1]]).status_code == 422
        found = server.predict(model="trees", inputs=rows, top_k=top_k, on_ood="flag").json()
        expected = classifier.predict(rows, top_k=top_k, on_ood="flag")
        return [row["probabilities"] for row in found["predictions"]] == [
            pytest.approx(row["probabilities"], abs=1e-4) for row in expected
        ]

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(call, range(200)))


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999", "1e39", '"inf"'])
def test_a_number_that_float32_cannot_hold_is_refused_by_row_and_column(server, number):
    body = f'{{"model": "machines", "inputs": [[2, 15], {{"load": 2, "speed": {number}}}]}}'

    response = server.http.post("/predict", content=body)

    assert response.status_code == 422
    assert strict_json(response)["detail"][0]["loc"] == ["body", "inputs", 1, "speed"]


def test_the_largest_accepted_numbers_are_rejected_with_finite_figures(server):
    [row] = strict_json(server.predict(model="machines", inputs=[[3e38, -3e38]]))["predictions"]

    assert row["ood"]["is_ood"]
    assert row["uncertainty"]["total"]["cost"] > 1e6


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 422, "Send a JSON object"),
        (b"\xff{", 422, "not JSON"),
        (b'{"inputs": ' + b"[" * 5000, 422, "recursion limit"),
        (b'{"inputs": {"load": 1}}', 422, "Put a single row in brackets"),
        (b'{"input": []}', 422, "Did you mean 'inputs'?"),
        (b'{"inputs": []}', 422, "Set \"model\" to one of ['machines', 'trees']"),
        (b'{"model": "tree", "inputs": []}', 404, "Did you mean 'trees'?"),
        (b'{"model": "trees", "version": 7, "inputs": []}', 404, "Ask for 1"),
        (b'{"model": "trees", "inputs": [], "ood_level": NaN}', 422, "finite number"),
        (b'{"model": "trees", "inputs": [], "on_ood": "off"}', 422, "'reject' or 'flag'"),
        (json.dumps({"inputs": [0] * (MAX_ROWS + 1)}).encode(), 422, "at most 10,000 rows"),
    ],
    ids=range(11),
)
def test_a_bad_request_is_refused_with_a_remedy(server, body, status, message):
    response = server.http.post("/predict", content=body)

    assert response.status_code == status
    assert message in strict_json(response)["detail"][0]["msg"]


@pytest.mark.parametrize("wrap", [bytes, lambda body: iter([body])], ids=["sized", "chunked"])
def test_a_body_past_the_limit_is_refused(server, wrap):
    response = server.http.post("/predict", content=wrap(b" " * (MAX_BODY_BYTES + 1)))

    assert response.status_code == 413
    assert "Send fewer rows" in response.json()["detail"][0]["msg"]


def test_no_rows_give_no_predictions(server):
    assert server.predict(model="trees", inputs=[]).json()["predictions"] == []


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
COLUMNS = st.sampled_from(["height", "age", "soil", "pruned", "planted", "id"])
OPTIONS = st.sampled_from(["version", "ood_level", "coverage", "top_k", "threshold", "on_ood"])


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(COLUMNS, VALUES, max_size=2), st.dictionaries(OPTIONS, VALUES, max_size=1))
def test_no_input_causes_a_server_error(server, tree, cells, options):
    body = {"model": "trees", "inputs": [tree | cells]} | options

    response = server.http.post("/predict", content=json.dumps(body))

    assert response.status_code in (200, 404, 422)
    strict_json(response)
