"""Screening and rescoring, with the real multivariate detector."""

import numpy as np
import pytest

from sklearn_causal import CausalHypothesisNet, NonlinearCausalNet
from sklearn_causal.datasets import make_health_records
from sklearn_causal.neural_network._screening import has_high_penalty


def test_a_high_penalty_is_a_raised_weight_that_a_modest_correlation_cannot_pay():
    weights = np.array([1, 7, 8, np.inf])
    assert has_high_penalty(weights, 0.01, 0.5).tolist() == [False, False, True, True]
    assert not has_high_penalty(np.ones(1), 10, 0.5)


def test_screening_keeps_effects_and_noise_out_of_the_gate():
    data = make_health_records(5000, 60, n_conjunctions=2, random_state=0)
    weights = np.where(data.role == "effect", 30, 1)
    model = NonlinearCausalNet(penalty_weights=weights, max_updates=60, random_state=0)
    gated = model.fit(data.X, data.y).gated_[0]
    assert gated[np.ravel(data.conjunctions)].all()
    assert not gated[data.role == "effect"].any()
    assert gated[data.role == "background"].mean() < 0.3
    assert model.set_params(screen=False, max_updates=1).fit(data.X, data.y).gated_.all()


@pytest.mark.parametrize("net", [NonlinearCausalNet, CausalHypothesisNet])
def test_rescoring_recovers_a_joint_cause_that_the_detector_takes_for_an_effect(net):
    data = make_health_records(30_000, n_conjunctions=3, conjunction_size=3, random_state=0)
    X, y, joint = data.X[:10_000], data.y[:10_000], np.ravel(data.conjunctions)

    model = net(max_updates=60, random_state=0).fit(X, y)
    assert model.causal_scores_[0, joint].min() < 0.2
    if net is NonlinearCausalNet:
        combined = np.flatnonzero(model.gated_[0])
    else:
        combined = np.concatenate([columns for columns in model.hypotheses_ if len(columns) > 1])
    assert set(joint) <= set(combined)
    assert "effect" not in data.role[combined]
