"""The body of `POST /feedback`, and its answer."""

from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from demur.schema.base import Label, Record
from demur.schema.requests import MAX_ROWS

Interval = tuple[float, float]
# Otherwise pydantic would make an error of every bad element.
Numbers = Annotated[dict[str, float], Field(fail_fast=True)]


class Outcome(BaseModel):
    """One entry of a response's `predictions`, with its true `label` added."""

    # The entry's other keys may stay in it.
    model_config = ConfigDict(allow_inf_nan=False)

    label: Label | Numbers
    prediction: Label | Numbers | None
    prediction_set: Annotated[list[Label], Field(fail_fast=True)] | None = None
    interval: Interval | Annotated[dict[str, Interval], Field(fail_fast=True)] | None = None


class FeedbackEnvelope(Record):
    """The request with its entries not yet validated, since their limits depend on the model."""

    model: str
    version: str | int = Field(description="The version that served these predictions.")
    predictions: list[Any] = Field(max_length=MAX_ROWS)


class FeedbackRequest(FeedbackEnvelope):
    predictions: list[Outcome] = Field(max_length=MAX_ROWS, fail_fast=True)


class FeedbackResponse(TypedDict):
    counted: int
    skipped: int
    """Rows that were rejected, and so had no prediction."""
    totals: dict[str, dict[str, float]]
    """By target, since the service started: `rows`, `coverage`, and `accuracy` or `rmse`."""
