"""What the service and `Predictor` answer."""

from typing import Any, Literal, NotRequired, TypedDict

from demur.schema.base import Label


class Reason(TypedDict):
    feature: str | None
    message: str


class Verdict(TypedDict):
    is_ood: bool
    p_value: float
    score: float
    reasons: list[Reason]


class ClassUncertainty(TypedDict):
    aleatoric: float
    epistemic: float
    evidence: float


class ClassPrediction(TypedDict):
    """A classifier's answer. The first three are null for a rejected row."""

    prediction: Label | None
    probabilities: dict[str, float] | None
    prediction_set: list[Label] | None
    uncertainty: ClassUncertainty
    ood: Verdict
    truncated: NotRequired[bool]


class RegressionUncertainty(TypedDict):
    """Variances, in the target's units squared."""

    aleatoric: float | dict[str, float]
    epistemic: float | dict[str, float]
    total: float | dict[str, float]


class RegressionPrediction(TypedDict):
    """A regressor's answer. With several targets, each value is keyed by target."""

    prediction: float | dict[str, float] | None
    interval: list[float] | dict[str, list[float]] | None
    uncertainty: RegressionUncertainty
    ood: Verdict
    truncated: NotRequired[bool]


Prediction = ClassPrediction | RegressionPrediction


class PredictResponse(TypedDict):
    model: str
    version: str
    predictions: list[Prediction]


class ModelSummary(TypedDict):
    name: str
    version: str
    task: Literal["classification", "regression"]
    device: str


class Refusal(TypedDict):
    """A bundle that is not served, and why."""

    name: str
    version: str
    reason: str


class ModelList(TypedDict):
    models: list[ModelSummary]
    refused: list[Refusal]
    policy_error: str | None


class ColumnDescription(TypedDict):
    name: str
    kind: str
    usual: NotRequired[list[float]]
    categories: NotRequired[list[str]]
    format: NotRequired[str]
    reason: NotRequired[str]
    shape: NotRequired[list[int]]
    max_tokens: NotRequired[int]


class ModelDescription(ModelSummary):
    versions: list[str]
    held: dict[str, str]
    input: Literal["table", "image", "text", "tensor"]
    targets: list[str]
    labels: list[Label] | None
    schema: list[ColumnDescription]
    example: Any
    policy: dict[str, Any]
    locked: list[str]
    max_rows: int
    usual_uncertainty: dict[str, dict[str, list[float]]]
    quality: dict[str, Any]
