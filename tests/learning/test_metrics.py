"""Ranking and calibration metrics, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ruledsl.learning.metrics import Forecasts


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_with_ties_certainties_and_parts(weighted):
    random = np.random.default_rng(0)
    chances = random.random(500).round(1)
    outcomes = random.random(500) < chances**2
    weights = random.random(500) if weighted else np.ones(500)
    first, second = (
        Forecasts.of(chances[rows], outcomes[rows], weights[rows])
        for rows in (slice(120), slice(120, None))
    )
    both = first + second
    assert both.auc == pytest.approx(roc_auc_score(outcomes, chances, sample_weight=weights))
    assert both.average_precision == pytest.approx(
        average_precision_score(outcomes, chances, sample_weight=weights)
    )


def test_calibration_error_weighs_each_bin_by_its_size():
    chances = np.array([0.25] * 8 + [0.95] * 2)
    outcomes = np.array([True] * 2 + [False] * 7 + [True])
    assert Forecasts.of(chances, outcomes).calibration_error == pytest.approx(0.2 * 0.45)


def test_one_outcome_has_no_ranking_and_no_forecast_has_no_calibration():
    alike = Forecasts.of(np.array([0.2, 0.4]), np.array([True, True]))
    assert alike.auc is alike.average_precision is None
    assert Forecasts.of(np.zeros(0), np.zeros(0, bool)).calibration_error is None
