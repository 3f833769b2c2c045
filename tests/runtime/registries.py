"""A registry on a directory of models, and new versions for it."""

from dataclasses import replace

from demur.bundle.reader import find_bundle, read_bundle
from demur.bundle.writer import write_bundle
from demur.monitoring.metrics import Metrics
from demur.runtime.registry import Registry
from demur.schema.settings import Settings


def publish_version(models, rename=None, calibration_rows=None):
    """Write version 1 again as the next version, with a column renamed or a small calibration."""
    bundle = read_bundle(models / "m/1")
    fields = bundle.manifest.model_dump()
    fields["gate"]["calibration"] = fields["gate"]["calibration"][:calibration_rows]
    if rename:
        fields["example"][rename] = fields["example"].pop("load")
        fields["inputs"]["columns"][0]["name"] = rename
    return write_bundle(models / "m", replace(bundle, manifest=type(bundle.manifest)(**fields)), "")


def publish_with_head(source, model_directory, edit_head):
    """Write the model at `source` as the next version, after `edit_head` has changed its head."""
    bundle = read_bundle(find_bundle(source))
    edit_head((fields := bundle.manifest.model_dump())["head"])
    return write_bundle(
        model_directory, replace(bundle, manifest=type(bundle.manifest)(**fields)), ""
    )


def open_registry(models, **settings):
    return Registry(Settings(models=models, device="cpu", **settings), Metrics())


def refresh_and_get_version(registry):
    registry.refresh()
    registry.refresh()
    return registry.find("m").version
