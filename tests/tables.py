"""Generated tables whose truth is known."""

import csv
from datetime import date, timedelta

import numpy as np

from demur import Predictor
from demur.inputs.table import Table
from demur_training.pipeline import train_bundle
from demur_training.problem import Problem
from demur_training.recipe import DEFAULT
from demur_training.tables.dataset import prepare

SPECIES = ["ash", "Birch", "007"]


def trees(count, seed):
    """Three classes, with every kind of column. `girth` follows `height`; `soil` means nothing."""
    generator = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        kind = generator.choice(3, p=[0.6, 0.32, 0.08])
        height = generator.normal(20 + 6 * kind, 2.5)
        rows.append(
            {
                "id": index + 1,
                "height": round(height, 2),
                "girth": round(height * 3 + generator.normal(0, 2), 2),
                "age": None if generator.random() < 0.1 else int(generator.normal(50, 8)),
                "soil": str(generator.choice(["clay", "sand", "peat"], p=[0.6, 0.38, 0.02])),
                "pruned": bool(generator.random() < 0.3),
                "planted": str(date(2015, 1, 1) + timedelta(int(generator.integers(900)))),
                "remark": f"seen from the path on visit {generator.integers(10**9)}",
                "species": SPECIES[kind],
            }
        )
    return rows


def noise_of_cost(x):
    return 0.2 + 0.8 * (x > 6)


def machines(count, seed):
    """Two targets. The noise of `cost` is known, and `load` never lies between 3 and 5."""
    generator = np.random.default_rng(seed)
    load = generator.uniform(1, 7, count)
    load += 2 * (load > 3)
    speed = generator.uniform(10, 20, count)
    cost = 2 * np.sin(load) + generator.normal(0, noise_of_cost(load))
    wear = np.maximum(100 * (speed - 11) + generator.normal(0, 30, count), 0)
    return records({"load": load, "speed": speed, "cost": cost, "wear": wear})


def records(columns):
    listed = [np.asarray(values).tolist() for values in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*listed, strict=True)]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def table_of(**columns):
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    typed = {
        name: a.astype(object if a.dtype.kind in "UO" else float) for name, a in arrays.items()
    }
    return Table("test.csv", typed, np.arange(len(next(iter(typed.values())))) + 2)


def trained(table, recipe=DEFAULT, **problem):
    """Train in this process on the column `y`."""
    problem = Problem(["y"], **problem)
    return Predictor(train_bundle(prepare(table, problem), problem, recipe), device="cpu")


def uncertainty(predictions, kind):
    return np.array([prediction["uncertainty"][kind] for prediction in predictions])


def flagged(predictions):
    return np.array([prediction["ood"]["is_ood"] for prediction in predictions])


def flag_rate(predictor, rows):
    return flagged(predictor.predict(rows)).mean()
