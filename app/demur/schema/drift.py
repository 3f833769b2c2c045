"""What a bundle records of its columns, for traffic to be compared with, and the drift report."""

from typing import Literal, TypedDict

from demur.schema.base import Record

ProbeKind = Literal["higher", "lower", "above", "below", "missing", "repeats", "is", "other"]


class Probe(Record):
    """One question to each row about one encoded column, whose answer runs from 0 to 1.

    `higher` and `lower` rise linearly from `start` to `end`. `above` and `below` compare with
    `start`. `is` asks for the category code `start`, and `other` for none from 1 up to it.
    """

    slot: int
    kind: ProbeKind
    start: float = 0
    end: float = 0
    mean: float = 0
    variance: float = 0
    """Of the answers on the reference rows, at the largest shift that counts as negligible."""


class DriftReference(Record):
    rows: int
    probes: list[Probe]
    spans: dict[int, float]
    """By slot, the step from one row to the next that counts as a whole one."""
    steps: list[float]
    """For each of `spans`, the mean step between unrelated rows."""
    repeats: float
    """The share of rows that equal the one before."""


DriftState = Literal["warming_up", "ok", "warning", "drifting"]


class Shift(TypedDict):
    message: str
    usual: float
    recent: float
    """The share of rows that the message is about or, for a level, its mean from 0 to 1."""


class Cause(Shift):
    signal: Literal["ood", "epistemic", "stuck"]


class MovedColumn(Shift):
    feature: str
    size: float
    """In standard deviations of what was measured."""


class DriftReport(TypedDict):
    model: str
    version: str
    state: DriftState
    since: str | None
    rows: int
    causes: list[Cause]
    features: list[MovedColumn]
    in_runs: bool
    """Whether rows resemble their neighbours in time, so that only gross shifts count."""
    recent: dict[str, float]
    """Over the last few hundred rows: the `ood_rate` at an `ood_level`, and mean uncertainty."""
    recent_uncertainty: dict[str, dict[str, list[float]]]
    """Quantiles of the last 256 rows, laid out as the model's `usual_uncertainty`: by kind, then
    by quantile level, then by target. Empty before the first row."""
