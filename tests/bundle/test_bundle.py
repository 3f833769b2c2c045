import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from demur import BundleError, Predictor
from demur.bundle.reader import read_bundle
from demur.bundle.writer import write_bundle


@pytest.fixture
def copy(workspace, tmp_path):
    return Path(shutil.copytree(workspace.models / "trees" / "1", tmp_path / "elsewhere"))


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes, indent=2))


def test_a_bundle_copied_alone_and_reformatted_gives_the_same_answers(copy, classifier, tree):
    edit_manifest(copy)

    assert Predictor(copy).predict([tree]) == classifier.predict([tree])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: os.truncate(folder / "model.onnx", 999), "model.onnx does not match"),
        (lambda folder: (folder / "model.onnx").unlink(), "Cannot read .*model.onnx"),
        (lambda folder: os.truncate(folder / "manifest.json", 99), "not valid JSON"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "not a demur manifest"),
        (lambda folder: edit_manifest(folder, example={}), "changed or damaged"),
        (lambda folder: edit_manifest(folder, format_version=3), "version 3.*Upgrade demur"),
        (shutil.rmtree, "There is no bundle at"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_with_the_cause(copy, damage, message):
    damage(copy)

    with pytest.raises(BundleError, match=message):
        Predictor(copy)


def test_racing_writers_each_get_a_whole_version(copy, tmp_path):
    bundle, model = read_bundle(copy), tmp_path / "model"

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: write_bundle(model, bundle, "report"), range(12)))

    assert sorted(int(path.name) for path in model.iterdir()) == list(range(1, 13))
    assert all(read_bundle(path).graph == bundle.graph for path in model.iterdir())


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left")])
def test_a_write_that_is_cut_short_leaves_nothing(copy, tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)

    with pytest.raises((KeyboardInterrupt, BundleError)):
        write_bundle(tmp_path / "model", read_bundle(copy), "report")
    assert list((tmp_path / "model").iterdir()) == []


def test_a_bundle_holds_no_path_of_the_machine_and_no_free_text(workspace):
    for path in (workspace.models / "trees" / "1").iterdir():
        content = path.read_bytes()
        for private in (str(workspace.folder), "site-packages", "demur_training/", "from the path"):
            assert private.encode() not in content, (path.name, private)
