"""What a trained model promises, checked on fresh rows from the generators that it learned."""

import numpy as np
import pytest

from demur import InputError
from tests.tables import SPECIES, flagged, machines, noise_of_cost, trees, uncertainty

TREES, MACHINES = trees(4000, seed=1), machines(4000, seed=1)
BOTH = pytest.mark.parametrize(
    ("model", "rows"), [("classifier", TREES), ("regressor", MACHINES)], ids=["trees", "machines"]
)


def three_standard_errors(share, *sizes):
    return 3 * np.sqrt(share * (1 - share) * sum(1 / size for size in sizes))


def first(values):
    return np.array([value["cost"] if isinstance(value, dict) else value for value in values])


@BOTH
@pytest.mark.parametrize("level", [0.01, 0.05, 0.3])
def test_fresh_normal_rows_are_flagged_at_the_level(request, model, rows, level):
    share = flagged(request.getfixturevalue(model).predict(rows, ood_level=level)).mean()

    assert share == pytest.approx(level, abs=three_standard_errors(level, 360, len(rows)))


@BOTH
def test_rows_times_ten_are_rejected_with_more_epistemic_uncertainty(request, model, rows):
    predictor = request.getfixturevalue(model)
    scaled = [
        {name: cell * 10 if type(cell) in (int, float) else cell for name, cell in row.items()}
        for row in rows
    ]

    strange, normal = predictor.predict(scaled), predictor.predict(rows)

    assert all(row["prediction"] is None for row in strange)
    highest_usual = np.quantile(first(uncertainty(normal, "epistemic")), 0.95)
    assert first(uncertainty(strange, "epistemic")).min() > highest_usual


def test_the_score_keeps_growing_with_strangeness(classifier, tree):
    rows = classifier.predict([tree | {"height": 20 * 10**power} for power in range(5)])

    assert (np.diff([row["ood"]["score"] for row in rows]) > 1).all()


def test_the_classifier_is_nearly_as_accurate_as_the_bayes_rule(classifier):
    heights, truth = np.array([row["height"] for row in TREES]), [row["species"] for row in TREES]
    odds = np.log([0.6, 0.32, 0.08]) - (heights[:, None] - [20, 26, 32]) ** 2 / (2 * 2.5**2)
    bayes = np.exp(odds) / np.exp(odds).sum(axis=1, keepdims=True)

    rows = classifier.predict(TREES, on_ood="flag")

    accuracy = np.mean([row["prediction"] == label for row, label in zip(rows, truth, strict=True)])
    assert accuracy > np.mean(np.array(SPECIES)[bayes.argmax(axis=1)] == truth) - 0.015
    found = np.array([[row["probabilities"][label] for label in SPECIES] for row in rows])
    assert np.abs(found - bayes).mean() < 0.03


@pytest.mark.parametrize(("label", "calibration_rows"), [("ash", 216), ("007", 29)])
def test_sets_cover_common_and_rare_classes(classifier, label, calibration_rows):
    rows = classifier.predict([row for row in TREES if row["species"] == label], on_ood="flag")

    coverage = np.mean([label in row["prediction_set"] for row in rows])
    assert coverage > 0.9 - three_standard_errors(0.9, calibration_rows, len(rows))
    assert all(row["prediction"] in row["prediction_set"] for row in rows)


def test_a_certain_prediction_gets_a_set_of_one(classifier, tree):
    assert classifier.predict([tree | {"height": 17, "girth": 51}])[0]["prediction_set"] == ["ash"]


@pytest.mark.parametrize("target", ["cost", "wear"])
def test_intervals_cover_and_nest(regressor, target):
    truth = np.array([row[target] for row in MACHINES])
    narrow, wide = (
        np.array(
            [
                row["interval"][target]
                for row in regressor.predict(MACHINES, coverage=c, on_ood="flag")
            ]
        )
        for c in (0.5, 0.9)
    )

    covered = np.mean((wide[:, 0] <= truth) & (truth <= wide[:, 1]))
    assert covered == pytest.approx(0.9, abs=three_standard_errors(0.9, 360, len(truth)))
    assert (wide[:, 0] <= narrow[:, 0]).all()
    assert (narrow[:, 1] < wide[:, 1]).all()


def test_only_a_target_that_was_never_negative_is_bounded_at_zero(regressor):
    rows = regressor.predict(MACHINES, on_ood="flag")

    assert min(row["interval"]["wear"][0] for row in rows) == 0
    assert min(row["prediction"]["cost"] for row in rows) < -1


@pytest.mark.parametrize("load", [2.0, 8.0])
def test_aleatoric_variance_follows_the_known_noise(regressor, load):
    rows = regressor.predict([[load, speed] for speed in range(11, 20)])

    ratio = np.sqrt(first(uncertainty(rows, "aleatoric")).mean()) / noise_of_cost(load)
    assert 0.7 < ratio < 1.4


def test_epistemic_variance_rises_in_a_gap_and_beyond_the_range(regressor):
    rows = regressor.predict([[load, 15] for load in (2, 4, 5.5, 11, 20)])

    left, gap, right, outside, far = first(uncertainty(rows, "epistemic"))
    assert gap > 3 * max(left, right)
    assert far > outside > 3 * max(left, right)


def test_a_date_never_changes_the_verdict(classifier):
    def scores(planted):
        rows = classifier.predict([row | {"planted": planted} for row in TREES[:200]])
        return [row["ood"]["score"] for row in rows]

    assert scores("2015-06-01") == scores("2099-12-25") == scores(None)


def test_a_seen_but_rare_category_is_not_rejected_for_itself(classifier):
    on_peat = classifier.predict([row | {"soil": "peat"} for row in TREES], ood_level=0.05)

    assert flagged(on_peat).mean() < 3 * 0.05


@pytest.mark.parametrize(
    ("change", "feature", "message"),
    [
        ({"height": 2839.5}, "height", "2839.5 is far above the usual"),
        ({"girth": 0}, "girth", "0 is far below the usual"),
        ({"soil": "lava"}, "soil", "never seen"),
        ({"height": None}, "height", "missing"),
        ({"height": 16, "girth": 95}, None, "together"),
    ],
)
def test_a_flagged_row_names_its_cause_first(classifier, tree, change, feature, message):
    [row] = classifier.predict([tree | change])

    assert (row["prediction"], row["probabilities"], row["prediction_set"]) == (None, None, None)
    assert row["ood"]["reasons"][0]["feature"] == feature
    assert message in row["ood"]["reasons"][0]["message"]


def test_a_value_that_was_often_missing_is_not_strange(classifier):
    assert flagged(classifier.predict([row | {"age": None} for row in TREES])).mean() < 0.03


def test_verdicts_do_not_depend_on_the_batch(classifier):
    together = classifier.predict(TREES[:300])
    alone = [classifier.predict([row])[0] for row in TREES[:300]]

    scores = [[row["ood"]["score"] for row in rows] for rows in (together, alone)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_top_k_lists_the_likeliest_first(classifier, tree):
    assert list(classifier.predict([tree], top_k=2)[0]["probabilities"]) == ["ash", "Birch"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ood_level": 0.0001}, r"too low for 36\d calibration rows. Use 0.0028 or more"),
        ({"coverage": 0.9999}, "Use 0.9972 or less"),
        ({"coverage": 90}, "coverage: Input should be less than 1, not 90"),
        ({"odd_level": 0.1}, "Did you mean 'ood_level'"),
        ({"threshold": 0.5}, "only to a model with two classes"),
    ],
)
def test_an_option_that_cannot_be_honoured_names_its_limit(classifier, tree, options, message):
    with pytest.raises(InputError, match=message):
        classifier.predict([tree], **options)


@pytest.mark.parametrize("cell", ["-nan", "+NaN", "nAn", " 3 ", "1_0", "-inf", "1e999", True, "x"])
def test_a_cell_means_the_same_whatever_the_other_rows_hold(regressor, cell):
    def encode_first_row(other_rows):
        try:
            rows = [[cell, 15], *other_rows]
            return str(regressor.encoder.encode_rows(rows, from_request=True)[0])
        except InputError as error:
            return str(error)

    neighbours = [[], [["NA", 15]], [[None, 15]], [{"load": "2", "speed": 1e35}]]

    assert len(set(map(encode_first_row, neighbours))) == 1
