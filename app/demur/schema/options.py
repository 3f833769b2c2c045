"""The options of a prediction, as a request sets them and as a bundle defaults them."""

from typing import Annotated, Literal, TypedDict

from pydantic import Field

from demur.schema.base import Record

OnOod = Literal["reject", "flag"]
Share = Annotated[float, Field(gt=0, lt=1, strict=True)]


class Options(Record):
    """A caller's choices. What is left out comes from the model's policy."""

    ood_level: Share | None = Field(
        None, description="The share of normal rows that may be flagged, on average."
    )
    coverage: Share | None = Field(
        None, description="The share of normal rows whose set or interval holds the truth."
    )
    on_ood: OnOod | None = Field(
        None, description="`reject` withholds a flagged row's prediction; `flag` keeps it."
    )
    top_k: Annotated[int, Field(ge=1, strict=True)] | None = Field(
        None, description="How many classes `probabilities` lists."
    )
    threshold: Share | None = Field(
        None, description="Two classes only: predict the positive one from this probability up."
    )


class OptionArguments(TypedDict, total=False):
    """`Options` as keyword arguments."""

    ood_level: float | None
    coverage: float | None
    on_ood: OnOod | None
    top_k: int | None
    threshold: float | None


class Policy(Record):
    """Every option, decided."""

    ood_level: Share = 0.01
    coverage: Share = 0.9
    on_ood: OnOod = "reject"
    top_k: int = 10
    threshold: Share | None = None
    reasons: bool = True

    def overridden_by(self, options: Options) -> Policy:
        chosen = {
            name: value
            for name in OptionArguments.__optional_keys__ & options.model_fields_set
            if (value := getattr(options, name)) is not None
        }
        return self.model_copy(update=chosen) if chosen else self
