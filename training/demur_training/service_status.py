"""Ask the service's own registry what it would do with a model's versions."""

from dataclasses import dataclass
from pathlib import Path

from demur.bundle.layout import versions
from demur.errors import DemurError
from demur.runtime.preview import preview_registry
from demur.runtime.registry import Registry
from demur.schema.settings import load_settings


@dataclass(frozen=True)
class ServiceStatus:
    """Why a version would not be the one in service."""

    reason: str
    answers_by_version: bool = False


def find_serving_version(model_directory: Path) -> Path | None:
    """Return the version that would serve or, if none would, the newest."""
    if not (paths := versions(model_directory)):
        return None
    try:
        return model_directory / _preview_model(model_directory).find(None).version
    except DemurError:
        return paths[0]


def get_service_status(version_directory: Path) -> ServiceStatus | None:
    """Return None if `demur serve` would put this version in service."""
    model_directory, version = version_directory.parent, version_directory.name
    name = model_directory.name
    try:
        registry = _preview_model(model_directory)
        registry.find(name, version)
    except DemurError as error:
        return ServiceStatus(f"`demur serve` would not serve it. {error}")
    deployment, policy_path = registry.models[name], registry.policy_path
    if deployment.in_service.version == version:
        return None
    if pinned := deployment.selection[0]:
        remedy = f"{policy_path} no longer has `version = {pinned}`"
        reason = f"Version {pinned} stays in service."
    else:
        remedy = f"you delete the older versions or {policy_path} has `follow = {version}`"
        reason = deployment.held.get(int(version), "A newer version is in service.")
    return ServiceStatus(
        f"{reason} So version {version} answers only by explicit version, until {remedy} "
        f'under [models."{name}"].',
        answers_by_version=True,
    )


def _preview_model(model_directory: Path) -> Registry:
    settings = load_settings(device="cpu")
    served_directory = settings.models.resolve()
    if served_directory != model_directory.resolve():
        # DEMUR_POLICY belongs to the models that DEMUR_MODELS names, and not to any other --out.
        is_served = served_directory == model_directory.parent.resolve()
        if "models" in settings.model_fields_set and not is_served:
            settings.policy = None
        settings.models = model_directory.parent
    return preview_registry(settings, only=model_directory.name)
