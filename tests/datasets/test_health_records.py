import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import calibration_curve

from sklearn_causal.datasets import make_health_records

OPTIONS = {"n_features": 60, "n_conjunctions": 2, "random_state": 0}


@pytest.fixture(scope="module")
def data():
    return make_health_records(40_000, **OPTIONS)


def test_probability_is_calibrated_and_depends_on_the_causes_alone(data):
    assert data.y.mean() == pytest.approx(0.12, abs=0.01)
    assert_allclose(*calibration_curve(data.y, data.probability, strategy="quantile"), atol=0.015)
    pattern = (data.X[:, data.is_cause] > 0) @ 2 ** np.arange(15)
    _, first, group = np.unique(pattern, return_index=True, return_inverse=True)
    assert_allclose(data.probability, data.probability[first][group])


def test_roles_show_in_the_dependence_that_the_causes_leave(data):
    residual, X = data.y - data.probability, data.X.toarray()
    z = residual @ X / np.sqrt(residual**2 @ X**2)
    assert np.abs(z[np.isin(data.role, ["cause", "background"])]).max() < 4
    assert z[data.role == "effect"].min() > 6
    # Children of hidden conditions stay dependent; children of recorded causes do not.
    assert (z[data.role == "confounded"] > 2.5).sum() == 7


def test_hidden_use_links_the_background_to_the_disease(data):
    total = data.X[:, data.role == "background"].sum(axis=1)
    assert np.corrcoef(total, data.y)[0, 1] > 0.1


def test_a_conjunction_acts_only_as_a_whole(data):
    present = (data.X > 0).toarray()
    n_causes = present[:, data.is_cause].sum(axis=1)
    (none,) = np.unique(data.probability[n_causes == 0])
    for a, b in data.conjunctions:
        assert_allclose(data.probability[(n_causes == 1) & present[:, a]].max(), none)
        assert data.probability[(n_causes == 2) & present[:, a] & present[:, b]].min() > 5 * none


def test_shift_changes_the_effects_and_nothing_else(data):
    shifted = make_health_records(40_000, shift=1, **OPTIONS)
    assert_array_equal(shifted.y, data.y)
    assert_array_equal((shifted.X != data.X).sum(axis=0) > 0, data.role == "effect")
    direction = (data.y - data.y.mean()) @ shifted.X[:, data.role == "effect"]
    assert 3 <= (direction < 0).sum() <= 12


def test_the_graph_does_not_depend_on_the_number_of_patients(data):
    small = make_health_records(10, **OPTIONS)
    assert_array_equal(small.role, data.role)
    assert small.conjunctions == data.conjunctions


@pytest.mark.parametrize(
    ("bad", "message"), [({"n_features": 20}, "which is 45"), ({"n_conjunctions": 8}, "16 causes")]
)
def test_a_graph_that_does_not_fit_is_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        make_health_records(**bad)
