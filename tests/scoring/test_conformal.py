import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.scoring.conformal import (
    class_thresholds,
    largest_coverage,
    p_values,
    rank,
    smallest_level,
)


@given(st.lists(st.integers(0, 30), min_size=2, max_size=60), st.floats(0.01, 0.99))
def test_of_exchangeable_rows_at_most_the_level_is_flagged_even_with_ties(scores, level):
    scores = np.array(scores, float)

    each_in_turn = [
        p_values(scores[[i]], np.sort(np.delete(scores, i)))[0] for i in range(len(scores))
    ]

    assert np.mean(np.array(each_in_turn) <= level) <= level
    assert each_in_turn == pytest.approx([np.mean(scores >= score) for score in scores])


def test_rounding_does_not_split_a_tied_group():
    assert p_values(np.array([2 - 1e-5, 2 + 1e-5]), np.full(99, 2.0)).tolist() == [1, 1]


@given(st.integers(1, 10**6))
def test_the_limits_that_messages_name_are_supported_and_tight(rows):
    assert 1 <= smallest_level(rows) * (rows + 1) + 1e-9 <= 1.11
    assert rank(rows, largest_coverage(rows)) <= rows


def test_nine_rows_are_just_enough_for_ninety_percent():
    assert (rank(9, 0.9), rank(8, 0.9), rank(99, 0.9)) == (9, 9, 90)


def test_a_rare_class_is_covered_as_well_as_a_common_one():
    generator = np.random.default_rng(0)
    covered = [
        generator.beta(1, 8)
        >= class_thresholds([generator.beta(8, 1, 500), generator.beta(1, 8, 19)], 0.9)[1]
        for _ in range(3000)
    ]

    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)  # 3.6 standard errors


def test_classes_with_few_or_no_rows_share_a_threshold():
    common, few = np.linspace(0.5, 1, 100), np.array([0.2, 0.3, 0.4, 0.5, 0.6])

    assert class_thresholds([common, few, few + 0.1, np.array([])], 0.9)[1:].tolist() == [0.2] * 3
    assert class_thresholds([common, np.array([])], 0.9) == pytest.approx([common[9]] * 2)
