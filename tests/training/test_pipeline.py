"""Whole models, on generated data whose noise is known."""

from itertools import count

import numpy as np
import pytest
import torch

from demur.errors import TrainingError
from demur_training.dappr import classifier
from demur_training.export import export
from demur_training.recipe import PLAIN
from demur_training.support.geometry import centroids
from tests.tables import flagged, records, table_of, trained, uncertainty


def gapped(rows, generator):
    """Uniform on -3..-1 and 1..3."""
    return generator.uniform(1, 3, rows) * generator.choice([-1, 1], rows)


def flips(x):
    return np.where(x > 0, 0.3, 0.03)


def noisy_classes(rows):
    generator = np.random.default_rng(rows)
    x, z = gapped(rows, generator), generator.uniform(-1, 1, rows)
    return table_of(x=x, z=z, y=(z > 0) ^ (generator.random(rows) < flips(x)))


def noisy_curve(rows):
    generator = np.random.default_rng(rows)
    x, z = gapped(rows, generator), generator.uniform(-1, 1, rows)
    return table_of(x=x, z=z, y=np.sin(2 * x) + z + generator.normal(0, 0.3, rows))


@pytest.fixture(scope="module")
def models():
    return {
        make: [trained(make(rows)) for rows in (300, 5000)] for make in (noisy_classes, noisy_curve)
    }


def along(x):
    return [[x + shift, z] for shift in (-0.3, 0, 0.3) for z in (-0.8, -0.5, 0.5, 0.8)]


def mean_of(kind, predictor, rows):
    return uncertainty(predictor.predict(rows), kind).mean()


@pytest.mark.parametrize("x", [-2, 2])
def test_a_classifiers_aleatoric_uncertainty_is_the_rate_of_flipped_labels(models, x):
    found = mean_of("aleatoric", models[noisy_classes][1], along(x))

    assert found == pytest.approx(flips(x), abs=0.06)


def test_a_regressors_aleatoric_variance_stays_at_the_noise_as_data_is_added(models):
    few, many = (mean_of("aleatoric", model, along(-2) + along(2)) for model in models[noisy_curve])

    assert few == pytest.approx(0.09, rel=0.6)
    assert many == pytest.approx(0.09, rel=0.25)


@pytest.mark.parametrize("make", [noisy_classes, noisy_curve])
def test_epistemic_uncertainty_falls_as_data_is_added(models, make):
    few, many = (mean_of("epistemic", model, along(-2) + along(2)) for model in models[make])

    assert many < 0.7 * few


@pytest.mark.parametrize("make", [noisy_classes, noisy_curve])
def test_epistemic_uncertainty_rises_inside_a_gap(models, make):
    inside, gap = (
        mean_of("epistemic", models[make][1], rows) for rows in (along(-2) + along(2), along(0))
    )

    assert gap > 3 * inside


def test_plain_dappr_is_surer_of_garbage_than_of_data_as_published():
    predictor = trained(noisy_classes(600), PLAIN)
    rows = along(-2)

    assert mean_of("epistemic", predictor, np.multiply(rows, 10)) < mean_of(
        "epistemic", predictor, rows
    )
    assert predictor.manifest.training.chosen["lambda"] == 2e-4


def test_plain_vids_has_one_noise_variance_for_all_rows():
    predictor = trained(noisy_curve(600), PLAIN)

    rows = predictor.predict(along(-2) + along(2))

    assert np.ptp(uncertainty(rows, "aleatoric")) == 0
    assert np.ptp(uncertainty(rows, "epistemic")) > 0


RANDOM = np.random.default_rng(0)
AWKWARD = {
    "one-number": {"x": RANDOM.normal(size=200)},
    "only-categories": {"a": RANDOM.choice(list("pq"), 200), "b": RANDOM.choice(list("uvw"), 200)},
    "constant-and-switch": {"c": np.full(200, 5), "s": RANDOM.integers(2, size=200)},
    "wild-scales": {"tiny": RANDOM.normal(size=200) * 1e-12, "vast": RANDOM.lognormal(40, 5, 200)},
    "wider-than-long": {f"x{i}": RANDOM.normal(size=40) for i in range(300)},
}


@pytest.mark.parametrize("columns", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize("values", [["no", "yes"], [-1.0, 0.5, 2.0]], ids=["classes", "numbers"])
def test_an_awkward_table_trains_and_accepts_its_own_rows(columns, values):
    rows = records(columns)
    predictor = trained(table_of(**columns, y=np.random.default_rng(1).choice(values, len(rows))))
    far = {name: "new" if isinstance(cell, str) else 1e30 for name, cell in rows[0].items()}

    assert flagged(predictor.predict(rows)).mean() < 0.1
    assert flagged(predictor.predict([far, predictor.manifest.example])).tolist() == [True, False]


def test_a_nan_loss_stops_training(monkeypatch):
    steps, real = count(), classifier.loss_of_alpha
    monkeypatch.setattr(
        classifier,
        "loss_of_alpha",
        lambda *given: real(*given) * (torch.nan if next(steps) == 4 else 1),
    )

    with pytest.raises(TrainingError, match="became nan at step 5"):
        trained(noisy_classes(100))


def test_a_graph_that_onnx_runtime_computes_otherwise_is_refused():
    class FrozenAtExport(torch.nn.Module):
        def forward(self, inputs):
            return {"alpha": inputs + float(inputs.sum())}

    with pytest.raises(TrainingError, match="disagree on `alpha`"):
        export(FrozenAtExport(), torch.rand(20, 2))


def test_no_reference_point_is_a_training_row():
    torch.manual_seed(0)
    points = (torch.randn(300, 4) ** 3).repeat(3, 1)[torch.randperm(900)]

    assert (centroids(points, 100)[:, None] - points).abs().sum(dim=2).min() > 1e-3


def test_a_negative_value_is_flagged_in_a_column_that_never_had_one():
    income = np.random.default_rng(0).lognormal(10, 1.5, 800)
    predictor = trained(table_of(income=income, y=np.log(income)))

    below, small = predictor.predict([[-500], [5000]])

    assert "-500 is below the usual" in below["ood"]["reasons"][0]["message"]
    assert not small["ood"]["is_ood"]
