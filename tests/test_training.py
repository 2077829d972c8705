import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from sklearn_causal._training import EnsembleLinear, Soap, train


def fit(layer, x, y, **options):
    def loss(module, batch=None):
        return (module(x) - y).square().mean()

    settings = {"held_out_error": lambda module: loss(module).item(), "patience": 1000} | options
    return train(
        layer,
        draw_batch=tuple,
        loss=loss,
        optimizer=Soap,
        learning_rate=0.1,
        max_updates=1000,
        check_every=10,
        device="cpu",
        verbose=False,
        **settings,
    )


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 1)) + 0.1 * rng.normal(size=(50, 3))  # nearly collinear
    weights = rng.normal(size=(2, 3, 2))
    x, y = (torch.tensor(part, dtype=torch.float32) for part in (x, x @ weights))
    return EnsembleLinear(2, 3, 2, rng), x, y, weights


def test_soap_solves_each_members_ill_conditioned_problem(problem):
    layer, x, y, weights = problem
    assert fit(layer, x, y) == 1000
    assert_allclose(layer.parts()[0].detach(), weights, atol=0.02)


def test_training_stops_early_and_keeps_the_best_weights(problem):
    layer, x, y, _ = problem
    seen, errors = [], iter([-1, -3, -2, -2.5, -2, -9])

    def error(module):
        seen.append(module.weight.clone())
        return next(errors)

    assert fit(layer, x, y, held_out_error=error, patience=30) == 50
    assert torch.equal(layer.weight, seen[1])
