import numpy as np
import pytest
import torch
import torchsde
from numpy.testing import assert_allclose

from sklearn_causal.trajectories._latent.encoder import GRUEncoder, MinimalGRU
from sklearn_causal.trajectories._latent.sde import Drift, _DrawnBrownian, kl_divergence, solve


def normal(*shape):
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape))


def test_kl_of_a_constant_drift_is_the_closed_form():
    drift, noise = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64), normal(7, 2, 4, 3)
    sizes = np.arange(1, 8) / 28
    path = solve(lambda step, state: drift.expand_as(state), normal(2, 4, 3), sizes, noise, 0.3)
    assert_allclose(kl_divergence(path, sizes, noise, 0.3), 5.25 / (2 * 0.3**2))


def test_ornstein_uhlenbeck_moments_and_kl_match_theory():
    rate, sigma, n = 1.5, 0.8, 20_000
    noise, sizes = normal(100, 1, n, 1), np.tile([0.005, 0.015], 50)
    path = solve(
        lambda step, state: -rate * state, torch.ones(1, n, 1).double(), sizes, noise, sigma
    )
    stationary, faded = sigma**2 / (2 * rate), np.exp(-2 * rate)
    assert path[-1].mean() == pytest.approx(np.exp(-rate), abs=0.01)
    assert path[-1].var() == pytest.approx(stationary * (1 - faded), rel=0.03)
    mean_square = stationary + (1 - stationary) * (1 - faded) / (2 * rate)
    expected = rate**2 * mean_square / (2 * sigma**2)
    assert kl_divergence(path, sizes, noise, sigma).mean() == pytest.approx(expected, rel=0.02)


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
    sizes = np.full(4, 0.25)
    path = solve(lambda step, state: state.sin(), start, sizes, noise[..., :2], 0.5)
    assert_allclose(kl_divergence(path, sizes, noise[..., :2], 0.5), theirs)


def test_the_path_without_noise_is_torchsdes():
    start, sizes = normal(2, 4, 3), np.arange(1, 8) / 28
    ours, theirs = (
        solve(lambda step, state: (state + step).sin(), start, sizes, noise, 0.3)
        for noise in (None, 0 * normal(7, 2, 4, 3))
    )
    assert_allclose(ours, theirs, atol=1e-14)


def test_the_minimal_gru_equals_its_recurrence_and_skips_padding():
    gru = MinimalGRU(2, 1, np.random.default_rng(0)).double().requires_grad_(False)
    visits, present = normal(3, 5, 6), (torch.arange(5) < torch.tensor([[5], [2], [0]])).double()
    state = torch.zeros(2, 3, 12)
    for step in reversed(range(5)):  # the latest visit stands first
        gate, candidate = gru.layer(visits[:, step]).chunk(2, dim=2)
        gate = gate.sigmoid() * present[:, step, None]
        state = (1 - gate) * state + gate * torch.nn.functional.silu(candidate)
    assert_allclose(gru(visits, present), state, atol=1e-9)


def test_the_gru_equals_torchs_and_skips_padding():
    ours = GRUEncoder(1, 0, 1, 5, 2, np.random.default_rng(0)).double().requires_grad_(False)
    theirs = torch.nn.GRU(6, 5, device="meta")
    (visit, visit_bias), (state, state_bias) = ours.from_visit.parts(), ours.from_state.parts()
    weights = visit[0].T, state[0].T, visit_bias[0, 0], state_bias[0, 0]
    theirs.load_state_dict(dict(zip(theirs.state_dict(), weights, strict=True)), assign=True)
    visits, present = normal(2, 4, 6), torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0]]).double()
    for row, found in enumerate(ours.recur(visits, present)[0]):
        in_order = visits[row, present[row] > 0].flip(0)  # the latest visit stands first
        assert_allclose(found, theirs(in_order)[1][0].detach(), atol=1e-9)


def test_a_control_acts_from_its_own_step_on():
    drift = Drift(2, 1, 8, 3, np.random.default_rng(0)).double().requires_grad_(False)
    controls, sizes = torch.tensor([[0, 0, 0], [0, 0, 1]]).double()[..., None], np.full(3, 1 / 3)
    start = normal(2, 1, 3).repeat(1, 2, 1)
    path = solve(drift(controls, sizes), start, sizes, normal(3, 2, 2, 3), 0)
    apart = (path[:, :, 0] - path[:, :, 1]).abs().amax((1, 2))
    assert apart[:3].max() < 1e-12 and apart[3] > 1e-3
