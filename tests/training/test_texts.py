"""These download all-MiniLM-L6-v2 once."""

import pickle
import shutil

import numpy as np
import pytest

from demur import BundleError, InputError, Predictor
from demur_training.media.pretrained import DEFAULT_FOR_TEXT, text_extractor
from tests.media import sentences
from tests.tables import flag_rate


@pytest.fixture(scope="module")
def predictor(topic_model):
    return Predictor(topic_model)


def test_new_wordings_are_classified_and_other_subjects_rejected(predictor):
    texts = ["is it going to rain tonight", "send the rent to my brother", "Play a jazz song!"]

    answers = predictor.predict(texts, on_ood="flag")

    assert [row["prediction"] for row in answers] == ["weather", "bank", "music"]
    assert flag_rate(predictor, ["who won the 1966 world cup", "my printer is jammed"]) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (None, "empty"),
        (" 123 !? ", "no words"),
        ("asdkjh qwpeoi zmxncb", "not made of words"),
        ("x" * 300, "not made of words"),
        ("明天会下雨吗", "script"),
        ("завтра будет дождь", "script"),
    ],
    ids=range(7),
)
def test_what_is_not_a_text_like_the_others_is_rejected_with_the_cause(predictor, text, cause):
    [row] = predictor.predict([text])

    assert (row["prediction"], row["ood"]["is_ood"]) == (None, True)
    assert cause in row["ood"]["reasons"][0]["message"]


def test_only_a_text_past_the_encoders_length_is_marked_truncated(predictor):
    texts = ["rain " * 254, "rain " * 255, "rain " * 10**6]

    assert [row["truncated"] for row in predictor.predict(texts)] == [False, True, True]


def test_a_texts_answer_does_not_depend_on_its_batch_mates(predictor):
    texts = ["play " * length for length in (40, 1, 9, 200, 8)] + ["\ud800 [SEP]"]

    together = [row["ood"]["score"] for row in predictor.predict(texts)]

    alone = [predictor.predict([text])[0]["ood"]["score"] for text in texts]
    assert together == pytest.approx(alone, abs=1e-3)


def test_the_features_are_the_mean_of_the_token_states_that_transformers_gives():
    from transformers import AutoModel, AutoTokenizer

    from demur.engine.session import Session
    from demur.inputs.text_encoder import TextEncoder

    texts = ["Hello there", "A longer sentence, with Ünïcode. " * 9, "Hello you two"]
    extractor = text_extractor(DEFAULT_FOR_TEXT, "text", texts)
    inputs = TextEncoder(extractor.schema, extractor.tokenizer).encode_rows(texts)

    found = Session(extractor.graph, inputs, "cpu").run(inputs)["features"]

    model, tokenizer = (c.from_pretrained(DEFAULT_FOR_TEXT) for c in (AutoModel, AutoTokenizer))
    for text, features in zip(texts, found, strict=True):
        mean = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).detach()
        np.testing.assert_allclose(features, mean / mean.norm(), atol=1e-4)


def test_the_example_is_no_training_text(predictor):
    assert predictor.manifest.example not in {row["text"] for row in sentences()}


def test_a_row_that_is_not_a_string_is_refused(predictor):
    with pytest.raises(InputError, match="Row 1: 7 is not a text"):
        predictor.predict(["seven", 7])
    with pytest.raises(InputError, match="Put a single row in brackets"):
        predictor.predict("seven")


def test_the_tokenizer_travels_in_the_bundle_and_is_verified(topic_model, tmp_path):
    folder = shutil.copytree(topic_model, tmp_path / "1")
    pickled = pickle.dumps(Predictor(folder))
    (folder / "tokenizer.json").write_text("{}")

    with pytest.raises(BundleError, match=r"tokenizer\.json does not match"):
        Predictor(folder)
    assert pickle.loads(pickled).predict(["play some jazz again"])[0]["prediction"] == "music"
