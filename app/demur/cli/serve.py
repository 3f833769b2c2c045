"""`demur serve`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _setting(meaning: str, default: object, *names: str) -> Any:
    return Option(*names, help=f"{meaning}  [default: {default}]", show_default=False)


def serve(
    models: Annotated[Path | None, _setting("The folder of models.", "models")] = None,
    policy: Annotated[
        Path | None, _setting("The policy file.", "MODELS/policy.toml, if it is there")
    ] = None,
    host: Annotated[str | None, _setting("The address to listen on.", "127.0.0.1")] = None,
    port: Annotated[int | None, _setting("The port; 0 picks a free one.", 8000)] = None,
    device: Annotated[
        str | None,
        _setting("auto takes CUDA if it works; cuda and cuda:N fail if not; or cpu.", "auto"),
    ] = None,
    expect_gpu: Annotated[
        bool | None, Option("--expect-gpu", help="Raise demur_gpu_missing if a model gets no GPU.")
    ] = None,
    cuda_graphs: Annotated[
        bool | None, _setting("Whether a GPU replays captured CUDA graphs.", "no-cuda-graphs")
    ] = None,
    workers: Annotated[int | None, _setting("How many processes serve.", 1)] = None,
    no_auth: Annotated[
        bool | None, Option("--no-auth", help="Answer other machines without DEMUR_API_KEYS.")
    ] = None,
    max_wait: Annotated[
        float | None, _setting("Answer 429 past this many seconds of queued work.", 2)
    ] = None,
    max_queue_rows: Annotated[
        int | None, _setting("Answer 429 past this many queued rows.", 50_000)
    ] = None,
    idle_timeout: Annotated[
        float | None, _setting("Seconds to wait for a request's headers.", 10)
    ] = None,
    body_timeout: Annotated[float | None, _setting("Seconds to wait for its body.", 30)] = None,
    reload_seconds: Annotated[
        float | None, _setting("How often to look for new versions and policy; 0 for never.", 1)
    ] = None,
    access_log: Annotated[
        bool | None, Option("--access-log", help="Log every request, and not only refusals.")
    ] = None,
    direct: Annotated[
        bool | None,
        Option(
            help="Whether plain predictions bypass ASGI.  [default: direct]", show_default=False
        ),
    ] = None,
) -> None:
    """Serve every model in a folder over HTTP.

    Each option is also a variable, such as DEMUR_MAX_WAIT. API keys are only a variable:
    DEMUR_API_KEYS, separated by commas.
    """
    options = locals()
    # Imported here to keep `demur --help` quick.
    from demur.api.server import run
    from demur.schema.settings import load_settings

    run(load_settings(**options))
