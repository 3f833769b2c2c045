"""The options of a training run."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from demur.errors import InputError
from demur.inputs.files.reading import holds_images
from demur_training.targets import Task

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class OwnNetwork:
    """A user's torch module or ONNX file, and what demur is to do with it."""

    module: nn.Module | Path
    use: Literal["train", "logits", "features"]
    layer: str | None = None
    """The submodule, or the ONNX output, that gives the features."""
    epochs: int | None = None


@dataclass(frozen=True)
class Problem:
    """What the user said about the data."""

    targets: list[str]
    task: Task | None = None
    drop: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    time: str | None = None
    infer_time: bool = True
    group: str | None = None
    ood_labels: list[str] = field(default_factory=list)
    seed: int = 0
    categories: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    media: Literal["image", "text", "tensor"] | None = None
    column: str = ""
    """The one column that holds `media`."""
    backbone: str | OwnNetwork | None = None
    seen_rows: int = 0
    """How many of the first rows the backbone was trained on. Those cannot calibrate."""


def suited_to(data: Path, problem: Problem) -> Problem:
    """Name the columns of a folder or an `.npz`, and refuse options that would do nothing."""
    if not data.exists():
        raise InputError(f"Cannot read {data}: No such file or directory.")
    if holds_images(data):
        column, target = ("image", "label") if data.is_dir() else ("x", "y")
        if problem.media or problem.targets not in ([], [target]):
            raise InputError(
                f"{data} holds images and their labels. Leave out --target, --text and --image."
            )
        problem = replace(problem, targets=[target], media="image", column=column)
    if not problem.targets:
        raise InputError(f"Say which column of {data} to predict, with --target COL.")
    if problem.media and (problem.keep or problem.categories):
        raise InputError(f"--keep and --category are for tables, not for {problem.media}s.")
    if problem.backbone and not problem.media:
        raise InputError("--backbone is for images and texts. Pass --image COL or --text COL too.")
    if problem.backbone == "none" and problem.media == "text":
        raise InputError("Texts need a pretrained --backbone. Leave it out for the default.")
    return problem
