"""What is in service changes only when the operator means it."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from demur import BundleError, DeviceError, Predictor
from demur.bundle.reader import read_bundle
from demur.bundle.writer import write_bundle
from demur.errors import PolicyError
from demur.runtime import registry as registry_module
from demur_training.service_status import find_serving_version, get_service_status
from tests.processes import demur, eventually
from tests.runtime.registries import (
    open_registry,
    publish_version,
    publish_with_head,
    refresh_and_get_version,
)

STORED = Path(__file__).parents[1] / "bundle/format_2"
ROLLBACK = "[models.m]\nversion = 1\nlock = true"
POLICY_LOSSES = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_text(""),
    "blank": lambda path: path.write_bytes(b"\xef\xbb\xbf\r\n"),
    "dangling": lambda path: path.unlink() or path.symlink_to("gone"),
    "directory": lambda path: path.unlink() or path.mkdir(),
}


@pytest.mark.parametrize("loss", POLICY_LOSSES)
@pytest.mark.parametrize("is_named", [False, True], ids=["default", "named"])
def test_a_lost_policy_stays_in_force_until_a_comment_clears_it(models, loss, is_named):
    publish_version(models)
    (path := models / "policy.toml").write_text(ROLLBACK)
    registry = open_registry(models, policy=path if is_named else None)

    POLICY_LOSSES[loss](path)

    assert refresh_and_get_version(registry) == "1"
    assert registry.find("m").rules.locked
    assert str(path) in registry.policy_error
    path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)
    path.write_text("# no policy")
    assert (refresh_and_get_version(registry), registry.policy_error) == ("2", None)


def test_at_a_start_an_empty_policy_is_no_policy_and_a_dangling_link_is_an_error(models):
    (path := models / "policy.toml").write_text("")
    assert open_registry(models).policy_error is None

    POLICY_LOSSES["dangling"](path)

    with pytest.raises(PolicyError, match="a link to gone"):
        open_registry(models)


@pytest.mark.parametrize(
    ("source", "edit_head", "cause"),
    [
        ("trees", lambda head: head.update(target="kind"), "classification of 'kind'"),
        ("trees", lambda head: head["labels"].__setitem__(0, "new"), "lacks the labels"),
        ("machines", lambda head: head["targets"].reverse(), "regression of 'wear', 'cost'"),
    ],
)
def test_a_version_with_another_target_or_without_a_label_is_held(
    tmp_path, source, edit_head, cause
):
    shutil.copytree(STORED / source, tmp_path / "m")
    publish_with_head(STORED / source, tmp_path / "m", edit_head)

    deployment = open_registry(tmp_path).models["m"]

    assert deployment.in_service.version == "1"
    assert cause in deployment.held[2]


def test_a_deleted_version_serves_on_until_a_newer_one_comes(models):
    publish_version(models)
    registry = open_registry(models)

    shutil.rmtree(models / "m/2")

    assert refresh_and_get_version(registry) == "2"
    assert registry.find("m", 1).version == "1"
    assert "A restart would serve version 1" in registry.refused[0]["reason"]
    (models / "policy.toml").write_text("coverage = 0.5")
    assert (refresh_and_get_version(registry), registry.find("m").rules.policy.coverage) == (
        "2",
        0.5,
    )
    shutil.copytree(models / "m/1", models / "m/3")
    assert (refresh_and_get_version(registry), registry.refused) == ("3", [])


def test_a_deleted_model_is_reported_and_a_retrained_one_takes_over(models):
    publish_version(models)
    registry = open_registry(models)

    shutil.rmtree(models / "m")
    assert refresh_and_get_version(registry) == "2"
    assert "A restart would drop the model" in registry.refused[0]["reason"]

    shutil.copytree(STORED / "trees", models / "m")
    assert (refresh_and_get_version(registry), registry.refused) == ("1", [])


def test_a_breaking_bundle_under_the_serving_number_is_reported(models):
    publish_version(models)
    registry = open_registry(models)
    serving = registry.find("m")

    shutil.rmtree(models / "m/2")
    publish_version(models, rename="burden")

    refresh_and_get_version(registry)
    assert registry.find("m") is serving
    assert "deleted or replaced" in registry.refused[0]["reason"]


def test_restoring_a_version_undoes_the_promotion_that_its_deletion_caused(models):
    publish_version(models, rename="burden")
    registry = open_registry(models)

    (models / "m/1").rename(models / ".aside")
    assert refresh_and_get_version(registry) == "2"
    (models / ".aside").rename(models / "m/1")
    assert refresh_and_get_version(registry) == "1"


def test_an_io_error_while_reading_the_policy_is_retried(models, monkeypatch):
    publish_version(models)
    registry = open_registry(models)
    (models / "policy.toml").write_text(ROLLBACK)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_text", Mock(side_effect=OSError(24, "Too many open files")))
        assert refresh_and_get_version(registry) == "2"

    assert (refresh_and_get_version(registry), registry.policy_error) == ("1", None)


def test_pruning_the_oldest_version_does_not_roll_back_to_a_held_one(models):
    publish_version(models, rename="burden")
    publish_version(models)
    registry = open_registry(models)

    shutil.rmtree(models / "m/1")

    assert refresh_and_get_version(registry) == "3"


def test_deleting_every_older_version_promotes_a_held_one(models):
    publish_version(models)
    publish_version(models, rename="burden")
    registry = open_registry(models)

    shutil.rmtree(models / "m/2")
    assert refresh_and_get_version(registry) == "2"
    shutil.rmtree(models / "m/1")
    assert refresh_and_get_version(registry) == "3"


def test_a_symbolic_link_names_the_model_and_may_be_pointed_elsewhere(models):
    publish_version(models)
    (models / "m").rename(models / "m-new")
    shutil.copytree(models / "m-new/1", models / "m-old/1")
    (link := models / "m").symlink_to("m-old")
    registry = open_registry(link)
    assert list(registry.models) == ["m"]

    link.unlink()
    link.symlink_to("m-new")

    assert refresh_and_get_version(registry) == "2"


def write_future_tokenizer(model_directory):
    bundle = read_bundle(STORED / "topics/1")
    tokenizer = bundle.tokenizer.replace(b'"type":"WordPiece","unk', b'"type":"Future","unk')
    write_bundle(model_directory, replace(bundle, tokenizer=tokenizer), "")


def write_bad_example(model_directory):
    bundle = read_bundle(STORED / "machines/1")
    manifest = bundle.manifest.model_copy(update={"example": {"nope": 1}})
    write_bundle(model_directory, replace(bundle, manifest=manifest), "")


def write_named_pipe(model_directory):
    (model_directory / "1").mkdir(parents=True)
    os.mkfifo(model_directory / "1/manifest.json")


@pytest.mark.parametrize("write", [write_future_tokenizer, write_bad_example, write_named_pipe])
def test_a_bundle_that_cannot_be_loaded_is_refused_alone(models, write):
    registry = open_registry(models)
    write(models / "bad")
    publish_version(models)

    assert refresh_and_get_version(registry) == "2"
    for refused in (registry.refused, open_registry(models).refused):
        assert [(refusal["name"], refusal["version"]) for refusal in refused] == [("bad", "1")]
    with pytest.raises(BundleError, match="bad/1"):
        Predictor(models / "bad")


@pytest.mark.parametrize(
    ("error", "is_retried"),
    [(DeviceError("out of memory"), True), (MemoryError(), True), (ValueError(), False)],
)
def test_only_a_transient_load_failure_is_retried(models, monkeypatch, error, is_retried):
    def fail_once(*arguments, **options):
        monkeypatch.setattr(registry_module, "Predictor", Predictor)
        raise error

    registry = open_registry(models)
    monkeypatch.setattr("demur.runtime.shelf._FIRST_RETRY_SECONDS", 0)
    monkeypatch.setattr(registry_module, "Predictor", fail_once)
    publish_version(models)
    assert (refresh_and_get_version(registry), len(registry.refused)) == ("1", 1)

    assert refresh_and_get_version(registry) == ("2" if is_retried else "1")
    assert len(registry.refused) == (0 if is_retried else 1)


def test_a_transient_load_failure_is_retried_while_the_policy_is_unreadable(models, monkeypatch):
    registry = open_registry(models)
    monkeypatch.setattr("demur.runtime.shelf._FIRST_RETRY_SECONDS", 0)
    (models / "policy.toml").symlink_to("gone")
    publish_version(models)

    with monkeypatch.context() as patch:
        patch.setattr(registry_module, "Predictor", Mock(side_effect=MemoryError))
        assert refresh_and_get_version(registry) == "1"

    assert refresh_and_get_version(registry) == "2"


def test_a_model_that_fell_back_to_the_cpu_moves_to_the_gpu_once_it_can(models, monkeypatch):
    devices = ["cpu", "cpu", "cuda"]

    def load_predictor(*arguments, **options):
        predictor = Predictor(*arguments, **options)
        predictor.session.device = devices.pop(0)
        predictor.session.is_fallback_transient = predictor.device == "cpu"
        return predictor

    monkeypatch.setattr(registry_module, "Predictor", load_predictor)
    registry = open_registry(models)

    eventually(lambda: registry.refresh() or registry.find("m").predictor.device == "cuda")


@pytest.mark.parametrize(
    ("policy", "renames", "expected"),
    [
        ("", [None], "2"),
        ("", ["burden"], "1"),
        (ROLLBACK, [None], "1"),
        ("[models.m]\nfollow = 2", ["burden", "burden"], "3"),
        ("[models.m]\nfollow = 2", ["burden", None], "2"),
    ],
)
def test_train_doctor_and_the_service_agree(models, monkeypatch, policy, renames, expected):
    *_, newest = (publish_version(models, rename) for rename in renames)
    (models / ".elsewhere.toml").write_text(policy)
    monkeypatch.setenv("DEMUR_MODELS", str(models))
    monkeypatch.setenv("DEMUR_POLICY", str(models / ".elsewhere.toml"))

    assert open_registry(models).find("m").version == expected
    assert f"m: version {expected} would serve" in demur("doctor").stdout
    assert find_serving_version(models / "m").name == expected
    assert (get_service_status(newest) is None) == (newest.name == expected)
