import gc
import tracemalloc

import numpy as np
import pytest
from scipy.stats import beta

from demur.monitoring.drift.cusum import CusumBank, upper_bound
from demur.monitoring.drift.monitor import DriftMonitor
from demur.monitoring.tallies import Tallies
from tests.tables import machines, trees


class Stream:
    def __init__(self, predictor):
        self.predictor = predictor
        labels = {"model": "m", "version": "1"}
        self.monitor = DriftMonitor(predictor.manifest, labels, Tallies(), "key")

    def send(self, rows, size=50):
        """Return the states that were seen."""
        inputs, states = self.predictor.encoder.encode_rows(rows), set()
        for start in range(0, len(rows), size):
            self.monitor.observe(self.predictor.decide(inputs[start : start + size]))
            self.monitor.flush()
            states.add(self.monitor.report()["state"])
        return states

    @property
    def report(self):
        return self.monitor.report()

    @property
    def blamed(self):
        return [column["feature"] for column in self.report["features"]]


@pytest.fixture
def stream(classifier):
    warm = Stream(classifier)
    warm.send(trees(300, seed=7))
    return warm


def test_eight_rows_are_warming_up_however_strange(classifier, tree):
    stream = Stream(classifier)

    assert stream.send([tree | {"height": 1e6 + row} for row in range(8)]) == {"warming_up"}
    assert (stream.report["since"], stream.blamed) == (None, [])


@pytest.mark.parametrize("size", [1, 7, 2000])
def test_a_unit_mistake_pages_and_is_named_and_clears_whatever_the_request_size(stream, size):
    wrong = [row | {"girth": row["girth"] * 100} for row in trees(100, seed=8)]

    stream.send(wrong, size)

    assert (stream.report["state"], stream.blamed[0]) == ("drifting", "girth")
    assert stream.report["causes"][0]["recent"] > 0.4
    stream.send(trees(1500, seed=9), max(size, 7))
    stream.send(trees(200, seed=10))
    assert (stream.report["state"], stream.blamed) == ("ok", [])


def test_a_tenth_of_the_rows_out_of_distribution_pages(stream):
    rows = trees(1500, seed=8)
    rows[::10] = [row | {"height": 900} for row in rows[::10]]

    assert "drifting" in stream.send(rows)


@pytest.mark.parametrize(
    ("change", "column", "message"),
    [
        (lambda rows: [row for row in rows if row["soil"] == "clay"], "soil", "are 'clay'"),
        (lambda rows: [row for row in rows if row["pruned"]], "pruned", "are 'true'"),
        (
            lambda rows: [row | {"age": None} if i % 3 == 0 else row for i, row in enumerate(rows)],
            "age",
            "missing",
        ),
    ],
    ids=["category", "switch", "missing"],
)
def test_a_column_that_moves_while_the_model_stays_sure_is_a_warning(
    stream, change, column, message
):
    states = stream.send(change(trees(3000, seed=8))[:500])

    assert (stream.report["state"], "drifting" in states) == ("warning", False)
    assert stream.blamed[0] == column
    assert message in stream.report["features"][0]["message"]


def test_a_shift_inside_the_support_is_named_with_its_direction(regressor):
    stream, rows = Stream(regressor), machines(3000, seed=8)
    middle = np.quantile([row["speed"] for row in rows], 0.65)

    stream.send([row for row in rows if row["speed"] < middle][:500])

    assert (stream.report["state"], stream.blamed) == ("warning", ["speed"])
    assert "lower than usual" in stream.report["features"][0]["message"]


def test_an_upstream_stuck_on_one_normal_row_pages(stream, tree):
    stream.send([tree | {"planted": f"2016-03-{1 + day % 28:02}"} for day in range(200)], size=5)

    assert "stuck" in [cause["signal"] for cause in stream.report["causes"]]


def test_normal_rows_raise_nothing_with_a_negligible_shift_and_memory_is_constant(regressor):
    stream, rows = Stream(regressor), machines(60_000, seed=8)
    nudge = 0.05 * np.std([row["speed"] for row in rows])
    shifted = [row | {"speed": row["speed"] + nudge} for row in rows]
    states = stream.send(shifted[:30_000], size=300)

    tracemalloc.start()
    states |= stream.send(shifted[30_000:], size=300)
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert states == {"ok"}
    assert kept < 50_000


def test_rows_in_runs_raise_nothing_and_a_unit_mistake_among_them_still_pages(regressor):
    stream, rows = Stream(regressor), machines(6000, seed=8)
    # A slow tour of the same rows, as a sensor would make it.
    loads = np.argsort(np.argsort([row["load"] for row in rows])) * 12 // len(rows)
    tour = [rows[i] for i in np.lexsort(([row["speed"] for row in rows], loads))]

    assert stream.send(tour[1000:5000], size=10) == {"warming_up", "ok"}
    assert stream.report["in_runs"]
    stream.send([row | {"load": row["load"] * 100} for row in tour[5000:5300]], size=10)
    assert (stream.report["state"], stream.blamed[0]) == ("drifting", "load")


def test_a_lasting_third_of_rows_out_of_distribution_pages_though_they_come_in_runs(regressor):
    stream, rows = Stream(regressor), machines(300, seed=8)
    rows[::3] = [row | {"speed": 900} for row in rows[::3]]

    stream.send([row | {"load": row["load"] + step / 1e4} for row in rows for step in range(10)])

    assert (stream.report["state"], stream.report["in_runs"]) == ("drifting", True)


def test_the_bank_fires_where_a_plain_cusum_does():
    hits = np.random.default_rng(0).random(4000) < np.repeat([0.1, 0.25], 2000)
    fired = []
    for odds in (1.5, 2.5, 8, 60):
        high = 0.1 * odds / (0.9 + 0.1 * odds)
        up, down = np.log(high / 0.1), np.log((1 - high) / 0.9)
        threshold, total = np.log(-4e6 * (0.1 * up + 0.9 * down)), 0
        for row, hit in enumerate(hits):
            if (total := max(0, total + (up if hit else down))) > threshold:
                fired.append(row)
                break
    bank = CusumBank(np.array([0.1]), np.ones(1))
    bank.attach(np.zeros(bank.size))

    for row, hit in enumerate(hits):  # noqa: B007
        bank.update(np.array([[float(hit)]]), np.ones(1))
        if bank.alarms[0]:
            break

    assert 2000 < row == min(fired)


@pytest.mark.parametrize(("hits", "rows"), [(0, 150), (20, 2000), (1000, 2000)])
def test_the_bound_on_a_rate_is_near_the_exact_one(hits, rows):
    bound = upper_bound(np.array(hits / rows), np.array(rows), z=3.09)

    assert bound == pytest.approx(beta.ppf(0.999, hits + 1, rows - hits), rel=0.35)
    assert bound > 0.99 * beta.ppf(0.999, hits + 1, rows - hits)
