"""Bootstrap confidence intervals, against analytic ones."""

import numpy as np
import pytest
from scipy import stats

from voxrepro.evaluation.bootstrap import bootstrap_difference, bootstrap_score


def test_interval_of_an_accuracy_matches_the_binomial_interval():
    fractions = [(1, 1)] * 800 + [(0, 1)] * 200
    low, high = stats.binomtest(800, 1000).proportion_ci()
    assert bootstrap_score(fractions, range(1000)) == pytest.approx((80, 100 * low, 100 * high), abs=0.25)


def test_interval_without_errors_follows_the_rule_of_three():
    assert bootstrap_score([(1, 1)] * 100, range(100)) == (100, 97, 100)


def test_duplicates_within_a_group_do_not_narrow_the_interval():
    fractions = [(index % 3, 4) for index in range(30)]
    assert bootstrap_score(fractions * 8, [*range(30)] * 8) == pytest.approx(bootstrap_score(fractions, range(30)))


def test_paired_interval_matches_the_t_test_and_detects_a_difference_within_the_unpaired_interval():
    generator = np.random.default_rng(0)
    first_errors = generator.uniform(0, 20, 25)
    second_errors = first_errors + generator.normal(0.5, 0.5, 25)
    first_fractions = [(error_count, 100) for error_count in first_errors]
    second_fractions = [(error_count, 100) for error_count in second_errors]
    interval, is_significant = bootstrap_difference([first_fractions], [second_fractions], range(25))
    expected_bounds = tuple(stats.ttest_rel(second_errors, first_errors).confidence_interval())
    assert (interval.low, interval.high) == pytest.approx(expected_bounds, abs=0.03)
    assert is_significant
    assert bootstrap_score(first_fractions, range(25)).high > second_errors.mean()


@pytest.mark.parametrize(("differing_count", "expected"), [(0, False), (5, False), (6, True)])
def test_significance_with_few_differing_groups_follows_the_sign_test(differing_count, expected):
    first = [(0, 1)] * differing_count + [(1, 1)] * (100 - differing_count)
    second = [(1, 1)] * 100
    _, is_significant = bootstrap_difference([first], [second], range(100))
    assert is_significant == expected


def test_interval_over_seeds_matches_welchs_test_when_utterances_do_not_vary():
    first_scores = [80, 82, 85]
    second_scores = [83, 84, 84, 85, 87]
    first, second = ([[(score, 100)] * 20 for score in scores] for scores in (first_scores, second_scores))
    interval, is_significant = bootstrap_difference(first, second, range(20))
    expected_bounds = stats.ttest_ind(second_scores, first_scores, equal_var=False).confidence_interval()
    assert interval == pytest.approx((84.6 - 247 / 3, *expected_bounds))
    assert not is_significant
