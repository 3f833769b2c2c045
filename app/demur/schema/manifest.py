"""`manifest.json`: all that serving needs besides the graph.

Bundles outlive releases. A change here must still read every stored bundle: add an optional
field, or raise `FORMAT_VERSION` and migrate in the reader.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from demur.schema.base import Label, Record
from demur.schema.drift import DriftReference
from demur.schema.media import MediaSchema
from demur.schema.options import Policy
from demur.schema.table import TableSchema

FORMAT_VERSION = 2
"""Version 1 is version 2 with tables as its only inputs, and without `drift`."""

InputSchema = TableSchema | MediaSchema


class Scale(Record):
    """Where a score lies on validation rows: its median, and from there to its 95th percentile."""

    median: float
    spread: float


class Gate(Record):
    """How the graph's distances become one score, and the scores that it is ranked among."""

    distances: dict[str, Scale]
    """Each is an output of the graph."""
    allowances: dict[str, list[float]]
    """By column, the log of how much larger a category's total usually is, which is divided out.

    The order is: missing, unseen, rare, and then the common categories.
    """
    spread: float
    """Of their total, from its median to its 95th percentile."""
    knots: list[float]
    surprises: list[float]
    """At each knot, −log of the share of validation rows with a larger total."""
    calibration: list[float] = []
    """The calibration rows' scores, ascending."""


class Classifier(Record):
    task: Literal["classification"] = "classification"
    target: str
    labels: list[Label]
    """In the order of the graph's α. Of two, the second is the positive one."""
    temperature: float
    floor: float
    """Probabilities are proportional to (α − 1 + floor) ^ (1 / temperature)."""
    damped: bool
    """Whether evidence fades away from the data. False for DAPPr as published."""
    calibration: list[list[float]] = []
    """For each class, the probability given to it on its own calibration rows, ascending."""

    @property
    def target_names(self) -> list[str]:
        return [self.target]

    @property
    def calibration_rows(self) -> int:
        return sum(map(len, self.calibration))


class Target(Record):
    name: str
    centre: float
    scale: float
    """The graph predicts (value − centre) / scale, and the fields below are in those units."""
    non_negative: bool
    noise_scale: float = 1
    noise_power: float = 1
    """Aleatoric variance is noise_scale · noise ^ noise_power."""
    calibration: list[float] = []
    """|error| / standard deviation on the calibration rows, ascending."""


class Growth(Record):
    """How epistemic variance grows with d, the graph's `remoteness` less `start`.

    It gains `inflation` times the row's total variance once d is well past `onset`, and the
    target's variance times d², which turns linear past `bend`.
    """

    start: float
    onset: float = 0.1
    inflation: float = 3
    bend: float = 4


class Regressor(Record):
    task: Literal["regression"] = "regression"
    targets: list[Target]
    growth: Growth | None
    damped: bool
    """Whether strange rows get more epistemic variance. False for VIDS as documented."""

    @property
    def target_names(self) -> list[str]:
        return [target.name for target in self.targets]

    @property
    def calibration_rows(self) -> int:
        return len(self.targets[0].calibration)


class Quality(Record):
    """Figures from rows that fitted no weight."""

    rows: int = 0
    measured_on: str = ""
    flag_rate: float = 0
    targets: dict[str, dict[str, float]] = {}


class Fingerprint(Record):
    """Short hashes of a sample of the fitted rows, and the share of all rows that were repeats."""

    hashes: list[int]
    repeats: float


class Provenance(Record):
    """How the model was trained."""

    demur_version: str
    seed: int
    plain: bool
    device: str
    rows: dict[str, int]
    chosen: dict[str, float]
    """What validation rows chose, such as λ, β and the stopping step."""
    fingerprint: Fingerprint
    time_column: str | None
    group_column: str | None
    ood_labels: list[str]
    notes: list[str]
    backbone: str | None = None
    """The network that the head stands on, unless it is the one for tables."""


class Manifest(Record):
    format_version: Literal[1, 2] = 2
    inputs: Annotated[InputSchema, Field(discriminator="kind")]
    head: Annotated[Classifier | Regressor, Field(discriminator="task")]
    gate: Gate
    policy: Policy = Policy()
    example: Any
    """A synthetic row."""
    usual_uncertainty: dict[str, dict[str, list[float]]] = {}
    """Of the calibration rows: by kind, then by quantile level, then by target."""
    drift: DriftReference | None = None
    """Without it, as in version 1, drift is seen in the model's outputs but not in the columns."""
    quality: Quality = Quality()
    training: Provenance
    files: dict[str, str] = {}
    """The SHA-256 of each other file in the bundle."""

    @property
    def identity(self) -> str:
        """A few letters that tell this bundle from another that had its name and version."""
        return "".join(digest[:8] for digest in self.files.values())

    def get_bundle_key(self, name: str, version: str) -> str:
        """A version's directory may be replaced by another model, which gets another key."""
        return f"{name}@{version}@{self.identity}"
