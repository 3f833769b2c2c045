import gc
import shutil
import weakref
from dataclasses import replace

import psutil
import pytest

from demur import BundleError
from demur.bundle.succession import Interface
from demur.errors import InputError, PolicyError
from demur.schema.options import Options
from tests.processes import eventually, serving, traffic
from tests.runtime.registries import open_registry, publish_version, refresh_and_get_version

ROW = {"load": 2, "speed": 15}


def test_versions_and_the_policy_change_under_load_and_no_request_fails(models, direct):
    def in_service():
        return server.predict(inputs=[ROW]).json()["version"]

    with (
        serving(models, reload_seconds=0.05, direct=direct) as server,
        traffic(server, inputs=[ROW]) as responses,
    ):
        publish_version(models)
        eventually(lambda: in_service() == "2")
        assert server.predict(inputs=[ROW], version=1).json()["version"] == "1"

        half = shutil.copytree(models / "m/2", models / "m/.copying")
        (half / "model.onnx").write_bytes((models / "m/2/model.onnx").read_bytes()[:999])
        half.rename(models / "m/3")
        eventually(lambda: server.metric("demur_reload_failures_total") == 1)
        assert (in_service(), server.metric("demur_refused_bundles")) == ("2", 1)

        shutil.copy(models / "m/2/model.onnx", models / "m/3")
        eventually(lambda: in_service() == "3")
        (models / "policy.toml").write_text("[models.m]\nversion = 2")
        eventually(lambda: in_service() == "2")

    assert {response.status_code for response in responses} == {200}
    assert {response.json()["version"] for response in responses} >= {"1", "2"}


def test_a_version_that_would_break_callers_waits_for_the_policy_even_after_a_restart(models):
    registry = open_registry(models)
    publish_version(models, rename="burden")

    assert refresh_and_get_version(registry) == open_registry(models).find("m").version == "1"
    assert "new columns ['burden']" in registry.models["m"].held[2]
    assert registry.find("m", 2).version == "2"
    (models / "policy.toml").write_text("[models.m]\nfollow = 2")
    assert refresh_and_get_version(registry) == "2"
    publish_version(models, rename="burden")
    assert refresh_and_get_version(registry) == open_registry(models).find("m").version == "3"


def test_nothing_changes_until_the_disk_has_stopped_changing(models):
    registry = open_registry(models)
    publish_version(models)

    registry.refresh()

    assert registry.find("m").version == "1"


def test_losing_or_damaging_files_takes_no_model_out_of_service(models):
    publish_version(models)
    registry = open_registry(models)

    (models / "m/2/model.onnx").write_bytes(b"")
    assert refresh_and_get_version(registry) == "2"
    shutil.rmtree(models / "m")
    (models / "policy.toml").write_text("coverage = 0.5")
    assert (refresh_and_get_version(registry), registry.find("m").rules.policy.coverage) == (
        "2",
        0.5,
    )


def test_a_retired_version_is_freed_with_no_help_from_the_collector(models):
    registry = open_registry(models)
    session = weakref.ref(registry.find("m").predictor.session)
    publish_version(models)
    publish_version(models)

    gc.disable()
    try:
        assert (refresh_and_get_version(registry), session()) == ("3", None)
    finally:
        gc.enable()


@pytest.mark.parametrize("file", ["model.onnx", "manifest.json"])
def test_damage_to_the_version_in_service_does_not_bring_in_one_that_was_held(models, file):
    publish_version(models, rename="burden")
    registry = open_registry(models)

    (models / "m/1" / file).write_bytes(b"")

    assert refresh_and_get_version(registry) == "1"
    if file == "model.onnx":
        with pytest.raises(BundleError, match="would break the callers of 1"):
            open_registry(models)


def test_a_replaced_worker_follows_the_last_good_policy(models):
    def started():
        return sum("is in service" in record["message"] for record in server.records())

    publish_version(models)
    (models / "policy.toml").write_text("[models.m]\nversion = 1")
    with serving(models, workers=2, reload_seconds=0.05) as server:
        eventually(lambda: started() == 2)
        (models / "policy.toml").write_text("[models.m")
        for child in psutil.Process(server.process.pid).children():
            if "spawn_main" in " ".join(child.cmdline()):
                child.kill()
        eventually(lambda: started() == 4)

        assert server.predict(inputs=[ROW]).json()["version"] == "1"
        assert "not TOML" in server.http.get("/models").json()["policy_error"]


def test_a_bundle_without_a_versions_folder_is_named(models):
    shutil.copytree(models / "m/1", models / "stray")

    assert "into a version's folder" in open_registry(models).refused[0]["reason"]


def test_without_reasons_no_quantile_of_the_training_data_is_given(models):
    (models / "policy.toml").write_text("reasons = false")
    with serving(models) as server:
        server.predict(inputs=[ROW | {"speed": 900 + row} for row in range(300)])

        described, report = (server.http.get(f"/models/m{part}").json() for part in ("", "/drift"))

    assert not any("usual" in column for column in described["schema"])
    assert any("above the usual range" in column["message"] for column in report["features"])


def test_a_request_overrides_the_policy_unless_it_is_locked(models):
    text = 'on_ood = "flag"\nood_level = 0.02\n[models.m]\nood_level = 0.05\nlock = ["ood_level"]'
    (models / "policy.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    rules = open_registry(models).find("m").rules

    policy = rules.policy_for(Options(coverage=0.8, ood_level=0.05))
    assert (policy.ood_level, policy.on_ood, policy.coverage) == (0.05, "flag", 0.8)
    with pytest.raises(InputError, match=r"locked ood_level at 0\.05"):
        rules.policy_for(Options(ood_level=0.5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ood_level = 0.0001", r"too low for \d+ calibration rows. Use 0.0"),
        ("ood_levle = 0.1", "Did you mean 'ood_level'"),
        ("[m]\nversion = 1", r"under \[models.NAME\]"),
        ("[models.n]\nversion = 1", "names no model 'n'"),
        ("[models.m]\nversion = 9", "no such version"),
        ("on_ood = flag", "not TOML"),
    ],
)
def test_a_bad_policy_stops_a_start_and_leaves_a_running_service_as_it_was(models, text, message):
    (models / "policy.toml").write_text("coverage = 0.5")
    registry = open_registry(models)

    (models / "policy.toml").write_text(text)

    refresh_and_get_version(registry)
    assert registry.find("m").rules.policy.coverage == 0.5
    with pytest.raises(PolicyError, match=message):
        raise PolicyError(registry.policy_error)
    with pytest.raises((PolicyError, BundleError), match=message):
        open_registry(models)


def test_a_new_version_that_cannot_honour_the_policy_is_refused(models):
    (models / "policy.toml").write_text("ood_level = 0.005")
    registry = open_registry(models)
    publish_version(models, calibration_rows=120)

    assert refresh_and_get_version(registry) == "1"
    assert "too low for 120 calibration rows" in registry.refused[0]["reason"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"columns": {"a": "number", "b": "ignored"}, "excluded": {"y", "z"}}, None),
        ({"columns": {"b": "category", "a": "number"}}, "another order"),
        ({"columns": {"a": "number"}}, "lacks the columns ['b']"),
        ({"columns": {"a": "number", "b": "number"}}, "reads 'b' as a number"),
        ({"excluded": frozenset()}, "carry ['y']"),
        ({"answer": "regression"}, "answers by regression"),
        ({"kind": "text"}, "takes texts"),
        ({"labels": (0, 1.0, 2)}, None),
        ({"labels": (0,)}, "lacks the labels [1]"),
        ({"labels": ("0", "1")}, "lacks the labels [0, 1]"),
        ({"labels": (False, True)}, "lacks the labels [0, 1]"),
    ],
)
def test_what_breaks_a_caller(change, cause):
    old = Interface(
        "table", (), {"a": "number", "b": "category"}, frozenset("y"), "classification", (0, 1)
    )

    found = replace(old, **change).break_from(old)

    assert cause in found if cause else found is None
