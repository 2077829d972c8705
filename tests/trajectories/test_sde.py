import numpy as np
import pytest
import torch
import torchsde
from numpy.testing import assert_allclose

from sklearn_causal.trajectories._encoder import VisitGRU
from sklearn_causal.trajectories._sde import _DrawnBrownian, kl_divergence, solve


def normal(*shape):
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape))


def test_kl_of_a_constant_drift_is_the_closed_form():
    drift, noise = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64), normal(7, 2, 4, 3)
    path = solve(lambda step, state: drift.expand_as(state), normal(2, 4, 3), noise, 0.3)
    assert_allclose(kl_divergence(path, noise, 0.3), 5.25 / (2 * 0.3**2))


def test_ornstein_uhlenbeck_moments_and_kl_match_theory():
    rate, sigma, n = 1.5, 0.8, 20_000
    noise = normal(100, 1, n, 1)
    path = solve(lambda step, state: -rate * state, torch.ones(1, n, 1).double(), noise, sigma)
    stationary, faded = sigma**2 / (2 * rate), np.exp(-2 * rate)
    assert path[-1].mean() == pytest.approx(np.exp(-rate), abs=0.01)
    assert path[-1].var() == pytest.approx(stationary * (1 - faded), rel=0.03)
    mean_square = stationary + (1 - stationary) * (1 - faded) / (2 * rate)
    expected = rate**2 * mean_square / (2 * sigma**2)
    assert kl_divergence(path, noise, sigma).mean() == pytest.approx(expected, rel=0.02)


def test_kl_matches_torchsde_on_the_same_path():
    class Equation:
        noise_type, sde_type = "diagonal", "ito"

        def f(self, t, state):
            return state.sin() / 4

        def g(self, t, state):
            return torch.full_like(state, 0.5 / 2)

        def h(self, t, state):
            return 0 * state

    start, noise = normal(1, 5, 2), normal(4, 1, 5, 3)
    _, theirs = torchsde.sdeint(
        Equation(),
        start[0],
        [0, 4],
        bm=_DrawnBrownian(noise[:, 0]),
        method="euler",
        dt=1,
        logqp=True,
    )
    path = solve(lambda step, state: state.sin(), start, noise[..., :2], 0.5)
    assert_allclose(kl_divergence(path, noise[..., :2], 0.5), theirs)


def test_gru_equals_its_recurrence_and_skips_padding():
    gru = VisitGRU(2, 1, np.random.default_rng(0)).double().requires_grad_(False)
    visits, present = normal(3, 5, 6), (torch.arange(5) < torch.tensor([[5], [2], [0]])).double()
    state = torch.zeros(2, 3, 12)
    for step in reversed(range(5)):  # the latest visit stands first
        gate, candidate = gru.layer(visits[:, step]).chunk(2, dim=2)
        gate = gate.sigmoid() * present[:, step, None]
        state = (1 - gate) * state + gate * torch.nn.functional.silu(candidate)
    assert_allclose(gru(visits, present), state, atol=1e-9)
