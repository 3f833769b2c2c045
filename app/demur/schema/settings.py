"""The settings of the service. Each is an option of `demur serve` and a `DEMUR_*` variable."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from demur.errors import DemurError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DEMUR_", env_ignore_empty=True)

    models: Path = Path("models")
    policy: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:[0-9]{1,3})?)$")
    expect_gpu: bool = False
    cuda_graphs: bool = False
    workers: int = Field(1, ge=1, le=256)
    api_keys: SecretStr = SecretStr("")
    """Separated by commas. It is no option, since a command line is there for all to see."""
    no_auth: bool = False
    max_wait: float = Field(2, gt=0)
    max_queue_rows: int = Field(50_000, ge=1)
    idle_timeout: float = Field(10, gt=0)
    body_timeout: float = Field(30, gt=0)
    reload_seconds: float = Field(1, ge=0)
    access_log: bool = False
    direct: bool = True

    @property
    def keys(self) -> list[str]:
        return self.api_keys.get_secret_value().replace(",", " ").split()

    @property
    def is_loopback(self) -> bool:
        return self.host in ("127.0.0.1", "::1", "localhost")

    @model_validator(mode="after")
    def _keys_are_not_all_blank(self) -> Self:
        if self.api_keys.get_secret_value() and not self.keys:
            raise DemurError("DEMUR_API_KEYS is set and holds no key. Give it one, or unset it.")
        return self


def load_settings(**options: object) -> Settings:
    """Read the `DEMUR_*` variables. Each of `options` that is not None overrides its variable."""
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        cause = "Use auto, cpu, cuda or cuda:N" if name == "device" else problem["msg"]
        raise DemurError(
            f"--{name.replace('_', '-')} or DEMUR_{name.upper()} is {problem['input']!r}: {cause}."
        ) from None
