"""The data sets, as the tables that `demur train` would read."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demur.inputs.files.images import read_npz, table_of_arrays
from demur.inputs.files.reading import read_table
from demur.inputs.table import Table
from demur_training.problem import Problem

FASHION = Path("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz")


@dataclass
class Case:
    train: Table
    test: Table
    outliers: dict[str, Table]
    problem: Problem


def _images(folder: Path, name: str) -> Table:
    return read_npz(folder / "images" / f"{name}.npz", "x", ["y"])


def _image_problem(seed: int, backbone: str | None = None) -> Problem:
    return Problem(["y"], "classification", seed=seed, media="image", column="x", backbone=backbone)


def mnist(folder: Path, seed: int) -> Case:
    fashion = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16)
    outliers = {
        "KMNIST": _images(folder, "kmnist_test"),
        "Fashion-MNIST": table_of_arrays("", "x", fashion.reshape(-1, 28, 28), [], None),
    }
    train, test = _images(folder, "mnist_train"), _images(folder, "mnist_test")
    return Case(train, test, outliers, _image_problem(seed))


def long_tailed_mnist(folder: Path, seed: int) -> Case:
    """From 5,000 zeros down to 50 nines, by a constant ratio. The test rows stay balanced."""
    case = mnist(folder, seed)
    digits, generator = case.train.column("y"), np.random.default_rng(seed)
    kept = [
        generator.permutation(np.flatnonzero(digits == digit))[: round(5000 / 100 ** (digit / 9))]
        for digit in range(10)
    ]
    case.train = case.train.take(np.concatenate(kept))
    return case


def cifar(folder: Path, seed: int) -> Case:
    table = _images(folder, "cifar10_1k")
    is_test = np.random.default_rng(seed).random(len(table)) < 0.3
    problem = _image_problem(seed, "facebook/dinov2-small")
    return Case(table.take(~is_test), table.take(is_test), {}, problem)


def intents(folder: Path, name: str, seed: int) -> Case:
    table = read_table(folder / "text" / f"{name}.csv")
    split = table.column("split")
    outliers = {"out of scope": table.take(split == "oos_test")} if name == "clinc150" else {}
    problem = Problem(["label"], seed=seed, media="text", column="text")
    train = table.take(np.isin(split, ["train", "val"]))
    return Case(train, table.take(split == "test"), outliers, problem)


def with_unseen(case: Case, count: int) -> Case:
    """Leave `count` classes, drawn by the seed, out of training."""
    [target] = case.problem.targets
    classes = np.unique(case.train.column(target))
    unseen = np.random.default_rng([case.problem.seed, 1]).choice(classes, count, replace=False)
    in_train, in_test = (np.isin(t.column(target), unseen) for t in (case.train, case.test))
    outliers = {"unseen classes": case.test.take(in_test)}
    return Case(case.train.take(~in_train), case.test.take(~in_test), outliers, case.problem)
