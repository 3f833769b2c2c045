"""The benchmark's models, each with held-out rows as a request would send them."""

import base64
import csv
import io
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tests.processes import DEMUR

_TEST_FRACTION = 0.3
_MAX_ROWS = 10_000


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    target: str
    options: tuple[str, ...] = ()
    backbone: str | None = None
    image_side: int | None = None
    """Images are sent as JPEG of this size, or else as PNG."""


CASES = [
    Case("adult", "tables/adult.csv", "income"),
    Case("housing", "tables/california_housing.csv", "median_house_value"),
    Case("cnn", "images/mnist_test.npz", "y"),
    Case(
        "minilm",
        "text/banking77.csv",
        "label",
        ("--text", "text"),
        "sentence-transformers/all-MiniLM-L6-v2",
    ),
    Case("dinov2", "images/cifar10_1k.npz", "y", (), "facebook/dinov2-small", 224),
]


def prepare_case(case: Case, data_directory: Path, models_directory: Path) -> tuple[list, list]:
    """Train the model unless it exists, and return the test rows and their labels."""
    source = data_directory / case.source
    rows, labels, write_rows = (_read_images if source.suffix == ".npz" else _read_csv)(
        case, source
    )
    order = np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS]
    test_indices, train_indices = np.split(order, [round(_TEST_FRACTION * len(order))])
    if not (models_directory / case.name).exists():
        with tempfile.TemporaryDirectory() as directory:
            write_rows(path := Path(directory, source.name), train_indices)
            options = [*case.options, *(("--backbone", case.backbone) if case.backbone else ())]
            options += ["--target", case.target, "--name", case.name, "--out", models_directory]
            subprocess.run([DEMUR, "train", path, *options], check=True, stdout=subprocess.DEVNULL)
    test_rows = [rows[index] for index in test_indices]
    if source.suffix == ".npz":
        test_rows = [_encode_image(pixels, case.image_side) for pixels in test_rows]
    return test_rows, [labels[index] for index in test_indices]


def _read_images(case: Case, source: Path) -> tuple[np.ndarray, list, Callable]:
    with np.load(source) as arrays:
        x, y = arrays["x"], arrays[case.target]
    return x, y.tolist(), lambda path, indices: np.savez(path, x=x[indices], y=y[indices])


def _read_csv(case: Case, source: Path) -> tuple[list, list, Callable]:
    with source.open(newline="") as file:
        records = list(csv.DictReader(file))

    def write_rows(path: Path, indices: np.ndarray) -> None:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(records[0]))
            writer.writeheader()
            writer.writerows(records[index] for index in indices)

    rows = [record["text"] for record in records] if case.backbone else records
    return rows, [record[case.target] for record in records], write_rows


def _encode_image(pixels: np.ndarray, side: int | None) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    if side:
        image.resize((side, side)).save(file, "JPEG", quality=95, subsampling=0)
    else:
        image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
