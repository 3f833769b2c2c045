import base64

import pytest
from PIL import Image

from demur import Client, Predictor
from tests.media import digits, saved


def test_an_image_gets_one_answer_however_it_is_sent(media_server, digit_models, tmp_path):
    images = digits()[0][-2:]
    files = [saved(Image.fromarray(image)) for image in images]
    (tmp_path / "a.png").write_bytes(files[0])
    expected = Predictor(digit_models / "digits").predict(images, top_k=2)

    uploaded = media_server.http.post(
        "/predict",
        data={"model": "digits", "top_k": "2"},
        files=[("inputs", ("a.png", files[0])), ("file", ("b", files[1]))],
    )
    with Client(media_server.url) as client:
        forms = (
            [base64.b64encode(f).decode() for f in files],
            images,
            [tmp_path / "a.png", files[1]],
        )
        sent = [client.predict(rows, model="digits", top_k=2) for rows in forms]

    assert [answer["predictions"] for answer in (uploaded.json(), *sent)] == [expected] * 4


def test_a_text_model_describes_itself_and_answers_as_it_does_in_python(media_server, topic_model):
    described = media_server.http.get("/models/topics").json()
    texts = [described["example"], "", "rain " * 300]

    answer = media_server.predict(model="topics", inputs=texts).json()

    assert described["schema"] == [{"name": "text", "kind": "text", "max_tokens": 256}]
    assert answer["predictions"] == Predictor(topic_model).predict(texts)


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"json": {"model": "topics", "inputs": ["a"] * 1001}}, 413, "at most 1,000 rows"),
        (
            {"files": {"inputs": ("a", b"text")}, "data": {"model": "digits"}},
            422,
            "Row 0: the image",
        ),
        ({"files": {"inputs": ("a", b"")}, "data": {"top_k": "few"}}, 422, "top_k"),
        ({"files": {"model": (None, "digits")}}, 422, "holds no file"),
        (
            {"content": b"--a\r\n", "headers": {"Content-Type": "multipart/form-data; boundary=a"}},
            422,
            "cut short",
        ),
    ],
    ids=range(5),
)
def test_a_bad_request_is_refused_with_its_cause(media_server, request_, status, message):
    response = media_server.http.post("/predict", **request_)

    assert response.status_code == status
    assert message in response.json()["detail"][0]["msg"]
