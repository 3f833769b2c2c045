"""`demur doctor`."""

import platform
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, distributions, version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from demur.bundle.layout import GRAPH, MANIFEST
from demur.errors import DemurError, describe_install

if TYPE_CHECKING:
    from demur.engine.session import Session
    from demur.schema.settings import Settings

_PACKAGES = {
    "demur": "",
    "onnxruntime-gpu": "",
    "onnxruntime": "",
    "torch": f"training needs it. {describe_install('train')}",
    "transformers": f"texts and photos need it. {describe_install('pretrained')}",
}


def doctor(
    bundle: Annotated[
        Path | None, Argument(help="A model, a version or a folder of models.  [default: models]")
    ] = None,
    policy: Annotated[Path | None, Option(help="As for `demur serve`.")] = None,
    device: Annotated[str | None, Option(help="As for `demur serve`.")] = None,
) -> None:
    """Say what is installed, which device each bundle would get and why, and what would serve.

    It reads the same DEMUR_* variables as `demur serve`.
    """
    from demur.engine.devices import ort, usable_cores
    from demur.schema.settings import load_settings

    print(f"Python {platform.python_version()} on {platform.platform()}, {usable_cores()} cores")
    installed = {name: _version(name) for name in _PACKAGES}
    for name, found in installed.items():
        if found or _PACKAGES[name]:
            print(f"{name}: {found or f'absent; {_PACKAGES[name]}'}")
    is_sound = not (installed["onnxruntime"] and installed["onnxruntime-gpu"])
    if not is_sound:
        print("Both builds of ONNX Runtime share one folder. Remove both, and install demur again.")
    libraries = sorted({d.name for d in distributions() if d.name.startswith("nvidia")})
    print(f"Providers in this build: {', '.join(ort.get_available_providers())}")
    print(f"NVIDIA libraries from pip: {', '.join(libraries) or 'none; the `gpu` extra has them'}")
    print(f"GPUs: {_gpus()}")
    settings = load_settings(models=bundle, policy=policy, device=device)
    if (settings.models / MANIFEST).exists() or (settings.models / GRAPH).exists():
        is_sound &= _check_version(settings)
    elif settings.models.exists() or {"models", "policy"} & settings.model_fields_set:
        is_sound &= _check_deployment(settings)
    raise Exit(0 if is_sound else 1)


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _gpus() -> str:
    if not (program := shutil.which("nvidia-smi")):
        return "none that nvidia-smi could list, since it is not installed"
    query = [program, "--query-gpu=index,name,driver_version,memory.free", "--format=csv,noheader"]
    run = subprocess.run(query, capture_output=True, text=True, timeout=30)
    return "; ".join((run.stdout or run.stderr).splitlines())


def _check_version(settings: Settings) -> bool:
    from demur.predictor import Predictor

    path = settings.models
    try:
        predictor = Predictor(path, device=settings.device, cuda_graphs=settings.cuda_graphs)
    except DemurError as error:
        print(f"{path}: cannot be served. {error}")
        return False
    _print_device(str(path), predictor.session)
    return True


def _check_deployment(settings: Settings) -> bool:
    """Open the models with their policy, as `demur serve` would."""
    from demur.runtime.preview import preview_registry

    try:
        registry = preview_registry(settings)
    except DemurError as error:
        print(f"`demur serve` would not start. {error}")
        return False
    for name, deployment in registry.models.items():
        print(f"{name}: version {deployment.in_service.version} would serve")
        _print_device(name, deployment.in_service.predictor.session)
        for reason in deployment.held.values():
            print(f"{name}: {reason} It would answer only by explicit version.")
    for refusal in registry.refused:
        print("{name}: version {version} would be refused. {reason}".format(**refusal))
    return not registry.refused


def _print_device(name: str, session: Session) -> None:
    description = f"{name}: runs on {session.device}"
    if session.fallback_cause:
        description += f", since CUDA does not work: {session.fallback_cause}"
    elif session.device != "cpu" and session.max_cpu_rows:
        description += f", and batches of up to {session.max_cpu_rows} rows on the faster CPU"
    print(description)
    if session.capture_failure:
        print(f"  without CUDA graphs: {session.capture_failure}")
    for provider, operators in session.node_counts.items():
        print(f"  {operators.total()} nodes on {provider}")
