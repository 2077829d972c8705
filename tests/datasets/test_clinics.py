"""The simulators whose treatment changes from visit to visit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_causal.datasets import make_anaemia, make_arthritis

CASES = [(make_anaemia, "hb@6", 40, 0), (make_arthritis, "damage@6", "biologic", "none")]


@pytest.mark.parametrize("make", [make_anaemia, make_arthritis])
def test_the_truth_is_what_a_trial_measures(make):
    data = make(2000, confounding=0, dropout=False, random_state=0)
    errors = data.y - data.true_outcomes(n_paths=10)
    assert np.all(np.abs(errors.mean()) < 4 * errors.sem())


@pytest.mark.parametrize(("make", "outcome", "treatment", "baseline"), CASES)
def test_a_useless_drug_still_looks_harmful(make, outcome, treatment, baseline):
    data = make(400, effect=0, random_state=0)
    assert_allclose(*(data.true_outcomes(plan, n_paths=2) for plan in (treatment, baseline)))
    untreated = data.X["treatment@4"] == baseline
    worse = data.y[outcome][~untreated].mean() - data.y[outcome][untreated].mean()
    assert worse < -0.5 if make is make_anaemia else worse > 0.5
