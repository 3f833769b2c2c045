"""What a body may cost in memory and time, and that its cost stays with its own caller."""

import base64
import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from PIL import Image, PngImagePlugin

from tests.api.connections import format_request, get_peak_memory, read_until_eof
from tests.media import saved
from tests.processes import DEMUR, eventually, serving

MODELS = Path(__file__).parents[1] / "bundle/format_2"
CELL_COUNT = 1_000_000


def dump_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


def make_keys(value=0, key_count=50_000):
    return {f"k{index}": value for index in range(key_count)}


def make_predict(model, *rows):
    return "/predict", dump_json({"model": model, "inputs": rows}), {}


def make_feedback(model, **entry):
    body = {"model": model, "version": 1, "predictions": [{"label": 1, "prediction": 1} | entry]}
    return "/feedback", dump_json(body), {}


def make_infer(model, datatype, shape, data, **fields):
    tensor = {"name": "x", "datatype": datatype, "shape": shape, "data": data}
    return f"/v2/models/{model}/infer", dump_json({"inputs": [tensor]} | fields), {}


def make_binary_infer(model, names, row_count=10_000):
    tensor = {"datatype": "UINT8", "shape": [row_count]}
    tensor["parameters"] = {"binary_data_size": row_count}
    head = dump_json({"inputs": [tensor | {"name": name} for name in names]})
    headers = {"Inference-Header-Content-Length": str(len(head))}
    return f"/v2/models/{model}/infer", head + bytes(row_count * len(names)), headers


LONG_STRING_ROW = [["x" * 40_000] + ["a"] * 10_000]
BAD_BODIES = {
    "strings-in-image": (lambda: make_predict("digits", LONG_STRING_ROW), "else than numbers"),
    "strings-in-tensor": (lambda: make_predict("tensors", LONG_STRING_ROW), "has the shape"),
    "flat-image": (lambda: make_predict("digits", [0] * CELL_COUNT), "has the shape"),
    "ragged-image": (lambda: make_predict("digits", [[0] * CELL_COUNT, 0]), "differ in length"),
    "long-row": (lambda: make_predict("machines", [0] * CELL_COUNT), "1000000 values"),
    "unknown-columns": (lambda: make_predict("machines", make_keys()), "no such column"),
    "object-cell": (lambda: make_predict("machines", [make_keys(), 1]), "is not a number"),
    "empty-arrays": (lambda: make_predict("digits", [[]] * 900_000), "arrays and objects"),
    "deep-arrays": (
        lambda: make_feedback("trees", other=[[[[[[[[[[[-6] * 7]]]]]]]]]] * 99_000),
        "arrays and objects",
    ),
    "tiny-objects": (lambda: make_predict("trees", [{"": 0}] * 900_000), "arrays and objects"),
    "unknown-options": (lambda: ("/predict", dump_json(make_keys()), {}), "50,000 keys"),
    "huge-row": (lambda: make_predict("trees", make_keys(key_count=50_001)), "has 50,001 keys"),
    "huge-object-of-objects": (
        lambda: make_feedback("trees", other=make_keys({":": "{:}"}, 60_000)),
        "has 60,000 keys",
    ),
    "long-interval": (lambda: make_feedback("machines", interval=make_keys([0, 1])), "`interval`"),
    "long-label": (lambda: make_feedback("machines", label=make_keys(None)), "`label` has"),
    "long-set": (lambda: make_feedback("trees", prediction_set=[0] * CELL_COUNT), "_set` has"),
    "v2-unknown-columns": (
        lambda: make_binary_infer("machines", [f"c{index}" for index in range(1600)]),
        "no such column",
    ),
    "v2-wide-table": (
        lambda: make_infer("machines", "BYTES", [1, CELL_COUNT], [0] * CELL_COUNT),
        "1000000 values",
    ),
    "v2-wide-text": (
        lambda: make_infer("topics", "BYTES", [1, CELL_COUNT], [0] * CELL_COUNT),
        "not (1,)",
    ),
    "v2-long-data": (
        lambda: make_infer("machines", "FP64", [1, 2], [[0] * CELL_COUNT]),
        "1,000,000 elements",
    ),
    "v2-strings-as-pixels": (
        lambda: make_infer("digits", "UINT8", [1, 1, 10_001], LONG_STRING_ROW),
        "else than numbers",
    ),
    "v2-parameters": (
        lambda: make_infer("machines", "FP64", [1, 2], [2, 15], parameters=make_keys()),
        "at most 32 parameters",
    ),
}


@pytest.fixture(scope="module")
def server():
    with serving(MODELS, max_wait=0.5) as running:
        yield running


@pytest.fixture(scope="module")
def malloc_server():
    """It returns freed memory to the system, so that one test's peak does not hide the next's."""
    variables = ["PYTHONMALLOC=malloc", "MALLOC_TRIM_THRESHOLD_=0", "MALLOC_MMAP_THRESHOLD_=65536"]
    with serving(MODELS, ["env", *variables, DEMUR, "serve", "--port", "0"]) as running:
        yield running


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_body_of_the_wrong_shape_is_refused_within_twenty_times_its_size(malloc_server, name):
    server = malloc_server
    make_request, cause = BAD_BODIES[name]
    path, body, headers = make_request()
    baseline = get_peak_memory(server, reset=True)

    response = server.http.post(path, content=body, headers=headers)

    assert response.is_client_error
    assert cause in response.text
    assert get_peak_memory(server) - baseline < 20 * len(body) + 2**21


@pytest.mark.parametrize("text", ["[x] " * 1100, '\\"[{' * 600, "{[" * 600 + "\\"])
def test_brackets_in_strings_are_not_counted_as_arrays(server, text):
    response = server.predict(model="topics", inputs=[text] * 1000)

    assert len(response.json()["predictions"]) == 1000


def test_arrays_after_a_string_that_ends_in_a_backslash_are_counted(server):
    response = server.predict(model="topics", inputs=["\\", '"', *[[]] * 1_100_000])

    assert response.status_code == 413


def test_the_keys_of_many_rows_do_not_add_up(server):
    row = server.http.get("/models/trees").json()["example"]

    assert len(row) * 10_000 > 50_000
    assert server.predict(model="trees", inputs=[row] * 10_000).status_code == 200


def test_arrays_in_an_ignored_column_and_nested_tensor_data_are_accepted(server):
    rows = [{"load": 2, "speed": 15, "cost": [1]}] * 10_000
    column = {"datatype": "FP64", "shape": [10_000, 1], "data": [[2]] * 10_000}
    tensors = {"inputs": [column | {"name": name} for name in ("load", "speed")]}

    assert server.predict(model="machines", inputs=rows).status_code == 200
    assert server.http.post("/v2/models/machines/infer", json=tensors).status_code == 200


def test_a_byte_order_mark_is_ignored(server):
    path, body, _ = make_predict("machines", [2, 15])

    assert server.http.post(path, content=b"\xef\xbb\xbf" + body).status_code == 200


def test_a_client_that_closes_its_connection_still_reads_the_413(server):
    with server.connect() as connection:
        connection.sendall(format_request(b" " * 2**25, b"Connection: close\r\n"))

        assert read_until_eof(connection).startswith(b"HTTP/1.1 413")


def test_compact_single_channel_images_are_not_too_dense(server):
    path, body, _ = make_predict("digits", *[[[[0]] * 8] * 8] * 5000)

    assert server.http.post(path, content=body).status_code == 200


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
def test_stalled_uploads_get_no_other_caller_refused(server, encoding):
    content = b" " * (2**24 - 100)
    content = gzip.compress(content) if encoding == "gzip" else content
    request = format_request(content, b"Content-Encoding: %s\r\n" % encoding.encode())
    rows = [[2.000000001, 15.000000001]] * 10_000
    with ExitStack() as stack:
        for _ in range(17):
            stack.enter_context(server.connect()).sendall(request[:-8])
        time.sleep(1.1)  # The age at which an upload counts as stalled.
        padded = dump_json({"model": "machines", "inputs": rows}).ljust(2**24)

        responses = [server.predict(model="machines", inputs=rows)]
        responses.append(server.http.post("/predict", content=padded))

    assert [response.status_code for response in responses] == [200, 200]


def test_an_evicted_upload_is_told_why(server):
    request = format_request(b" " * 2**24, b"Connection: close\r\n")
    with ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(14)]
        for connection in connections:
            connection.sendall(request[:-8])
        time.sleep(1.1)
        server.http.post("/predict", content=b" " * 2**24)

        assert b"other requests needed its memory" in read_until_eof(connections[0])


def encode_blank_image(side, comment_megabytes=0):
    metadata = PngImagePlugin.PngInfo()
    for index in range(comment_megabytes):
        metadata.add_text(f"comment {index}", "x" * 10**6, zip=True)
    return base64.b64encode(saved(Image.new("1", (side, side)), pnginfo=metadata)).decode()


@pytest.mark.parametrize(("side", "comment_megabytes", "row_count"), [(8000, 0, 4), (8, 60, 12)])
def test_expensive_images_get_no_small_ones_refused_meanwhile_or_afterwards(
    server, side, comment_megabytes, row_count
):
    def predict_small_images():
        with ThreadPoolExecutor(16) as pool:
            calls = [pool.submit(server.predict, model="digits", inputs=small) for _ in range(64)]
        return {call.result().status_code for call in calls}

    small = [encode_blank_image(8)] * 8
    expensive = [encode_blank_image(side, comment_megabytes)] * row_count
    process = psutil.Process(server.process.pid)
    cpu_seconds = process.cpu_times().user
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(server.predict, model="digits", inputs=expensive) for _ in range(3)]
        eventually(lambda: process.cpu_times().user > cpu_seconds + 0.1)
        assert predict_small_images() == {200}

    assert [call.result().status_code for call in calls] == [200] * 3
    assert predict_small_images() == {200}


def test_only_one_image_of_a_request_is_open_at_a_time(malloc_server):
    baseline = get_peak_memory(malloc_server, reset=True)

    response = malloc_server.predict(model="digits", inputs=[encode_blank_image(8, 10)] * 30)

    assert response.status_code == 200
    assert get_peak_memory(malloc_server) - baseline < 50e6


def test_the_pixels_of_a_request_are_limited(server):
    response = server.predict(model="digits", inputs=[encode_blank_image(8000)] * 5)

    assert "Row 4: a request's images hold at most 256,000,000 pixels" in response.text
