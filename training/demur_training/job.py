"""What every stage of one training run is handed."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from demur.arrays import Array, Ints
from demur.schema.table import TableSchema
from demur_training.examples import Examples
from demur_training.recipe import Recipe


@dataclass(frozen=True)
class Rows:
    inputs: Tensor
    truth: Tensor
    """Class indices (rows,), or standardised targets (rows, targets)."""

    def __len__(self) -> int:
        return len(self.inputs)

    def sample(self, most: int) -> Rows:
        chosen = torch.randperm(len(self), device=self.inputs.device)[:most]
        return Rows(self.inputs[chosen], self.truth[chosen])


@dataclass(frozen=True)
class Job:
    """Calibration rows are not here, so that no stage can learn from them."""

    train: Rows
    validation: Rows
    recipe: Recipe
    progress: Progress

    @property
    def width(self) -> int:
        """Hidden units a layer. Few rows cannot fill a wide network, which would only cost more."""
        return min(128, max(48, 16 * round(3 * len(self.train) ** 0.5 / 16)))

    def steps(self, count: int, stage: str) -> Iterable[int]:
        """Count up to `count`, with a progress bar."""
        task = self.progress.add_task(stage, total=count)
        try:
            for step in range(count):
                yield step
                self.progress.advance(task)
        finally:
            self.progress.update(task, completed=count)


@dataclass(frozen=True)
class TableJob(Job):
    schema: TableSchema


def training_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def job_rows(examples: Examples, inputs: Callable[[Ints], Array]) -> tuple[Rows, Rows]:
    """Return the training and the validation rows, on the device, with standardised targets."""
    truth = examples.truth
    if not examples.labels:
        centres, scales = examples.target_scales
        truth = ((truth - centres) / scales).astype(np.float32)

    def rows(chosen: Ints) -> Rows:
        parts = inputs(chosen), truth[chosen]
        return Rows(*(torch.from_numpy(part).to(training_device()) for part in parts))

    return rows(examples.split.train), rows(examples.split.validation)


@contextmanager
def reproducible(seed: int) -> Iterator[None]:
    """Seed torch and make it deterministic, and afterwards leave it as the caller had it."""
    # cuBLAS is deterministic only with a fixed workspace.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        if torch.cuda.is_available():
            torch.use_deterministic_algorithms(True, warn_only=True)
        # Tiny evidence underflows into denormal numbers, which slow a CPU many times over.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            if torch.cuda.is_available():
                torch.use_deterministic_algorithms(was_deterministic)
