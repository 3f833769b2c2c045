"""Whatever is sent, the answer is no 500, and is valid JSON."""

import gzip
import json
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.media import digits, saved

PNG = saved(Image.fromarray(digits()[0][0]))
CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
DATATYPES = ["BOOL", "BYTES", "UINT8", "INT64", "UINT64", "FP16", "FP32", "FP64", "BF16"]


def assert_sound(response):
    assert response.status_code < 500
    end = int(response.headers.get("inference-header-content-length", len(response.content)))
    json.loads(response.content[:end], parse_constant=pytest.fail)


def binary(datatype, shape, content):
    tensor = {"name": "x", "datatype": datatype, "shape": shape}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(content)}}]})
    return head.encode() + content, {"Inference-Header-Content-Length": str(len(head))}


FORM = (
    b'--b\r\nContent-Disposition: form-data; name="model"\r\n\r\ndigits\r\n'
    b'--b\r\nContent-Disposition: form-data; name="inputs"; filename="a"\r\n\r\n%s\r\n--b--\r\n'
    % PNG
)
SOUND = [
    ("/predict", FORM, {"Content-Type": "multipart/form-data; boundary=b"}),
    (
        "/predict",
        gzip.compress(b'{"model":"topics","inputs":["rain"]}', mtime=0),
        {"Content-Encoding": "gzip"},
    ),
    ("/v2/models/digits/infer", *binary("BYTES", [1], struct.pack("<I", len(PNG)) + PNG)),
    ("/v2/models/digits/infer", *binary("FP32", [1, 2, 2], np.ones(4, "<f4").tobytes())),
    ("/v2/models/topics/infer", *binary("BYTES", [2], b"\x01\0\0\0a\x02\0\0\0hi")),
]


@pytest.mark.parametrize(("path", "body", "headers"), SOUND, ids=range(len(SOUND)))
@settings(max_examples=120)
@given(
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), max_size=3)
)
def test_a_damaged_body(media_server, path, body, headers, edits):
    for share, removed, added in edits:
        start = int(share * len(body))
        body = body[:start] + added + body[start + removed :]

    response = media_server.http.post(path, content=body, headers=headers)

    assert_sound(response)
    assert edits or response.status_code == 200


@st.composite
def tensors(draw):
    shape = draw(st.lists(st.sampled_from([0, 1, 1, 2, 2, 8]), min_size=1, max_size=3))
    size = int(np.prod(shape))
    data = draw(st.lists(CELLS | st.lists(CELLS, max_size=1), min_size=min(size, 8), max_size=8))
    name = draw(st.sampled_from(["inputs", "load", "speed", "height"]))
    datatype = draw(st.sampled_from(DATATYPES))
    return {"name": name, "shape": shape, "datatype": datatype, "data": (data * size)[:size]}


@settings(max_examples=400)
@given(
    st.sampled_from(["trees", "machines", "digits", "topics"]),
    st.lists(tensors(), min_size=1, max_size=2),
)
def test_any_tensors(server, media_server, model, inputs):
    http = (server if model in ("trees", "machines") else media_server).http

    assert_sound(http.post(f"/v2/models/{model}/infer", content=json.dumps({"inputs": inputs})))


@settings(max_examples=200)
@given(
    st.sampled_from(["digits", "topics"]),
    st.recursive(CELLS, lambda inner: st.lists(inner, max_size=3)),
)
def test_any_row_for_an_image_or_a_text_model(media_server, model, row):
    assert_sound(
        media_server.http.post("/predict", content=json.dumps({"model": model, "inputs": [row]}))
    )


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "machines"')
    checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--checks", checks, "--seed=0", "--max-examples=15", "--phases=examples,fuzzing"]

    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert run.returncode == 0, run.stdout
