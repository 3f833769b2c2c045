import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from PIL import Image
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.media import digits, saved
from tests.processes import demur, eventually, serving
from tests.tables import trees, write_csv

SHOPS = [10**18 + 1, 10**18 + 2]
KSERVE = Path(__file__).parents[2] / ".venv/kserve/bin/python"


def infer(server, model, tensors, binary=True, outputs=None, **settings):
    inputs = [
        triton.InferInput(name, list(t.shape), np_to_triton_dtype(t.dtype)).set_data_from_numpy(
            t, binary
        )
        for name, t in tensors.items()
    ]
    asked = outputs and [triton.InferRequestedOutput(name, binary) for name in outputs]
    with closing(triton.InferenceServerClient(server.url.removeprefix("http://"))) as client:
        return client.infer(model, inputs, outputs=asked, **settings)


@pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])
def test_a_matrix_gets_the_predictors_answer_and_a_rejection_is_a_tensor(server, regressor, binary):
    rows = np.array([[2, 15], [2.5, 12], [900, 15]], np.float32)
    names = ["prediction", "low", "is_ood", "reasons"]

    found = infer(
        server,
        "machines",
        {"any": rows},
        binary,
        names,
        parameters={"coverage": 0.5},
        request_compression_algorithm="gzip",
    )

    expected = regressor.predict(rows, coverage=0.5)
    assert found.as_numpy("is_ood").tolist() == [False, False, True]
    assert found.as_numpy("low")[:2, 1].tolist() == [r["interval"]["wear"][0] for r in expected[:2]]
    assert np.isnan(found.as_numpy("prediction")).tolist() == [[False] * 2] * 2 + [[True] * 2]
    assert json.loads(found.as_numpy("reasons")[2]) == expected[2]["ood"]["reasons"]


def test_the_tensors_that_the_metadata_names_go_in_and_come_out(server, classifier):
    rows = trees(20, seed=4)
    rows[0]["age"] = None
    with closing(triton.InferenceServerClient(server.url.removeprefix("http://"))) as client:
        assert client.is_server_live() and client.is_server_ready()  # noqa: PT018
        assert (client.is_model_ready("trees", "1"), client.is_model_ready("no")) == (True, False)
        metadata = client.get_model_metadata("trees")
    tensors = {
        column["name"]: np.array([row[column["name"]] for row in rows], float)
        if column["datatype"] == "FP64"
        else np.array([str(row[column["name"]]) for row in rows], object)
        for column in metadata["inputs"]
    }

    found = infer(server, "trees", tensors, parameters={"on_ood": "flag"})

    expected = classifier.predict(rows, on_ood="flag")
    assert [label.decode() for label in found.as_numpy("prediction")] == [
        r["prediction"] for r in expected
    ]
    assert found.as_numpy("p_value").tolist() == [row["ood"]["p_value"] for row in expected]
    assert [
        (o["name"], o["datatype"], [-1, *o["shape"][1:]]) for o in found.get_response()["outputs"]
    ] == [(o["name"], o["datatype"], o["shape"]) for o in metadata["outputs"]]


def test_images_come_as_pixels_or_files_and_texts_as_bytes(media_server):
    images, labels = (part[:3] for part in digits())
    files = np.array([saved(Image.fromarray(image)) for image in images], object)

    found = [
        infer(media_server, "digits", {"inputs": x}).as_numpy("prediction") for x in (images, files)
    ]
    texts = infer(
        media_server, "topics", {"inputs": np.array(["play some jazz again", ""], object)}
    )

    assert [own.astype(int).tolist() for own in found] == [labels.tolist()] * 2
    assert texts.as_numpy("prediction").tolist() == [b"music", b""]


@pytest.mark.parametrize(
    ("model", "rows", "settings", "message"),
    [
        ("machine", np.ones((1, 2)), {}, r"\[404\].*Did you mean 'machines'"),
        ("machines", np.ones((1, 3)), {}, r"\[400\] Row 0 has 3 values"),
        ("machines", np.array([[1, np.inf]]), {}, r"\[400\] Row 0, column 'speed'"),
        ("machines", np.ones((10_001, 2)), {}, r"\[413\].*10,000 rows"),
        ("machines", np.ones((1, 2)), {"outputs": ["lo"]}, "Did you mean 'low'"),
        ("machines", np.ones((1, 2)), {"parameters": {"covrage": 0.5}}, "Did you mean 'coverage'"),
    ],
)
def test_a_refusal_reaches_the_client_with_its_cause(server, model, rows, settings, message):
    with pytest.raises(InferenceServerException, match=message):
        infer(server, model, {"inputs": rows}, **settings)


def test_kserves_client_is_answered_in_json_and_in_binary(server, regressor):
    assert KSERVE.exists(), "`make test` installs KServe, whose pins need a venv of their own."
    script = Path(__file__).with_name("kserve_client.py")

    run = subprocess.run([KSERVE, script, server.url], capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    [expected, _] = regressor.predict([[2, 15], [900, 15]])
    answer = {"is_ood": [False, True], "prediction": list(expected["prediction"].values())}
    assert json.loads(run.stdout.splitlines()[-1]) == [True, True, answer, answer]


@pytest.fixture(scope="module")
def shop_server(tmp_path_factory):
    """A model whose class depends on an id above 2**53 and on a boolean with a third value."""
    directory, generator = tmp_path_factory.mktemp("shops"), np.random.default_rng(0)
    rows = [
        {"shop": shop, "member": member, "size": generator.normal(), "y": f"{shop % 10}{member}"}
        for shop in SHOPS
        for member in ("true", "false", "unknown") * 100
    ]
    write_csv(directory / "shops.csv", rows)
    options = ["--target", "y", "--category", "shop", "--na", "-1"]
    run = demur("train", "shops.csv", *options, cwd=directory)
    assert run.returncode == 0, run.stderr
    with serving(directory / "models") as running:
        yield running


@pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])
@pytest.mark.parametrize("integer_type", [np.int64, np.uint64])
def test_integers_stay_exact_and_booleans_stay_booleans(shop_server, binary, integer_type):
    tensors = {"shop": np.array(SHOPS, integer_type), "member": np.array([True, False])}

    actual = infer(shop_server, "shops", tensors | {"size": np.zeros(2)}, binary)

    assert actual.as_numpy("prediction").tolist() == [b"1true", b"2false"]


@pytest.mark.parametrize(
    ("datatype", "data", "status"),
    [
        ("INT64", [None, 15], 200),
        ("INT64", [2.0, 15], 200),
        ("INT64", [2.5, 15], 400),
        ("INT64", [2**63, 15], 400),
        ("UINT8", [256, 15], 400),
        ("BOOL", [2, True], 400),
    ],
)
def test_json_data_must_be_of_its_datatype(server, datatype, data, status):
    tensor = {"name": "x", "shape": [1, 2], "datatype": datatype, "data": data}

    response = server.http.post("/v2/models/machines/infer", json={"inputs": [tensor]})

    assert response.status_code == status


@pytest.mark.parametrize(
    ("path", "status"),
    [("/v2/nope", 404), ("/v2/models/trees/config", 404), ("/v2/models/trees/infer", 405)],
)
def test_the_routers_own_errors_have_the_protocols_shape(server, path, status):
    response = server.http.get(path)

    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert list(server.http.get("/v2nope").json()) == ["detail"]


def test_the_server_is_ready_only_while_every_model_is(workspace, tmp_path):
    for name in ("a/1", "a/2", "b/1"):
        shutil.copytree(workspace.models / "machines/1", tmp_path / name)
    for name in ("a/2", "b/1"):
        (tmp_path / name / "model.onnx").write_bytes(b"damaged")
    with serving(tmp_path, reload_seconds=0.05) as server:
        paths = ("/v2/health/ready", "/v2/models/b/ready", "/v2/models/a/ready", "/readyz")
        assert [server.http.get(path).status_code for path in paths] == [400, 404, 200, 200]

        shutil.copy(tmp_path / "a/1/model.onnx", tmp_path / "b/1")

        eventually(lambda: server.http.get("/v2/health/ready").status_code == 200)
