"""Bundles that a release wrote, with the answers that it gave. They never change."""

import json
from pathlib import Path

import pytest

from demur import Predictor
from tests.processes import serving

FORMAT_1 = Path(__file__).with_name("format_1")


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


@pytest.mark.parametrize(
    "answers",
    sorted(Path(__file__).parent.glob("format_*/*.json")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_a_stored_bundle_gives_the_answers_that_it_gave(answers):
    stored = json.loads(answers.read_text())

    found = Predictor(answers.with_suffix("")).predict(stored["inputs"])

    assert leaves(found) == [
        pytest.approx(leaf, rel=1e-3, abs=1e-4) if isinstance(leaf, float) else leaf
        for leaf in leaves(stored["predictions"])
    ]


def test_a_version_1_bundle_is_watched_for_drift_though_not_column_by_column():
    far = json.loads((FORMAT_1 / "diabetes.json").read_text())["inputs"][2]
    with serving(FORMAT_1) as server:
        server.predict(model="diabetes", inputs=[far | {"age": age} for age in range(200)])

        report = server.http.get("/models/diabetes/drift").json()

    assert (report["state"], report["features"]) == ("drifting", [])
