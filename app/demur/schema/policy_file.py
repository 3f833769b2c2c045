"""The operator's `policy.toml`: options for all models, and under `[models.NAME]` for one."""

from typing import Literal

from pydantic import Field

from demur.schema.options import Options

OptionName = Literal["ood_level", "coverage", "on_ood", "top_k", "threshold"]


class SharedPolicy(Options):
    reasons: bool | None = None
    lock: bool | list[OptionName] = False
    """The options that a request cannot change; true for all."""


class ModelPolicy(SharedPolicy):
    version: int | None = Field(None, ge=1)
    """Serve this version, and no other."""
    follow: int | None = Field(None, ge=1)
    """Serve the newest version that this one's callers can use. By default, the oldest one's."""


class PolicyFile(SharedPolicy):
    models: dict[str, ModelPolicy] = {}

    def for_model(self, name: str) -> ModelPolicy:
        shared = self.model_dump(exclude={"models"}, exclude_unset=True)
        own = self.models[name].model_dump(exclude_unset=True) if name in self.models else {}
        return ModelPolicy.model_validate(shared | own)
