"""Each shortcut that saves time gives what the long way gives."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from sklearn_causal import inspection
from sklearn_causal._cohort.features import featurise
from sklearn_causal._cohort.schema import gather
from sklearn_causal._cohort.splines import interpolation
from sklearn_causal._propensity import _log_normal_density
from sklearn_causal._tabular.arms import places_among
from sklearn_causal.inspection._effects import _repeated
from sklearn_causal.trajectories import _training
from sklearn_causal.trajectories._gaussian.kernel_inputs import log_evidence
from sklearn_causal.trajectories._gaussian.residuals import ResidualModel, matern
from sklearn_causal.trajectories._latent.encoder import encoder_input
from sklearn_causal.trajectories._latent.module import LatentSDE

ARMS = {"treatment": "drug", "baseline": "placebo"}


def test_the_kernel_and_its_evidence_are_scikit_learns():
    rng = np.random.default_rng(0)
    points, y, logs = rng.normal(size=(40, 3)), rng.normal(size=40), rng.normal(size=5)
    assert_allclose(matern(points, points[:9]), Matern(nu=2.5)(points, points[:9]), atol=1e-13)
    kernel = ConstantKernel() * Matern(np.ones(3), nu=2.5) + WhiteKernel()
    process = GaussianProcessRegressor(kernel, optimizer=None).fit(points, y)
    theirs = process.log_marginal_likelihood(logs, eval_gradient=True)
    assert_allclose(np.hstack(log_evidence(logs, points, y)), np.hstack(theirs), rtol=1e-6)


@pytest.mark.parametrize("knots", [[2.0], [1.0, 2.0, 4.0, 9.0]])
def test_visits_at_the_knots_have_the_weights_that_they_have_among_others(knots):
    times = np.array([knots, np.add(knots, 0.5)])
    alone, together = (interpolation(rows, times[0]) for rows in (times[:1], times))
    for name in "positions", "splines", "lines":
        assert_array_equal(getattr(alone, name), getattr(together, name)[:1], strict=True)


def test_the_density_of_a_dose_is_scipys():
    dose, mean = np.random.default_rng(0).normal(size=(2, 9))
    assert_allclose(_log_normal_density(dose, mean, 0.3), norm.logpdf(dose, mean, 0.3))


def test_one_row_has_the_variance_that_it_has_among_others():
    rng = np.random.default_rng(0)
    centres, root, kernel = (rng.uniform(0, 0.3, size=(6, 6)) for _ in range(3))
    process = ResidualModel(
        length_scale=1, centres=centres, coef=np.zeros((7, 1, 1)), explained=root @ root.T
    )
    expected = 1 - np.sum((kernel @ root) ** 2, axis=1)
    assert_allclose(process.variance(kernel), expected)
    assert_allclose(process.variance(kernel[:1]), expected[:1], strict=True)


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([" A", None, pd.NA, pd.NaT, np.nan, "", True, "1.0", "z"], object),
        (["a", None, "z"], "category"),
        (["a", None, "z"], "string"),
        ([0.1, np.nan, 1, 7], "float32"),
        ([0.1, None, 1], "Float32"),
        ([True, None, False], "boolean"),
    ],
)
def test_one_cell_finds_the_label_that_it_finds_in_a_column(cells, dtype):
    column, labels = pd.Series(cells, dtype=dtype), ["a", 1, 0.1]
    alone = [places_among(column.iloc[[row]], labels)[0] for row in range(len(cells))]
    assert_array_equal(alone, places_among(column, labels))


@pytest.mark.parametrize("treatment", [True, 2, 0.5, 2**70, "drug"])
def test_one_treatment_for_all_fills_the_column_that_one_for_each_does(treatment):
    once, each = (pd.Series(_repeated(given, 2, 3)) for given in (treatment, [treatment] * 2))
    pd.testing.assert_series_equal(once, each)


def test_columns_read_together_are_read_as_they_are_alone():
    table = pd.DataFrame({"a": [1, 2], "b": ["3", " "], "c": np.float32(0.5), "d": [True, False]})
    expected = [[1, np.nan, 0.5, 3, 1], [0, np.nan, 0.5, np.nan, 2]]
    assert_array_equal(gather(table, np.array([3, -1, 2, 1, 0])), expected)
    for value, message in (np.inf, "'e' has an infinite"), (-1e200, "'e' has a value beyond"):
        with pytest.raises(ValueError, match=message):
            gather(table.assign(e=[0, value]), np.arange(5))


@pytest.mark.filterwarnings("ignore:The time")
def test_times_that_all_rows_share_give_what_each_rows_own_do(model, make_trial):
    X, times = make_trial(6, seed=1)[0], np.array([0.5, 1, 1.6, 3, 4])
    own = np.vstack([times + 0.1, np.tile(times, (5, 1))])
    shared, each = (inspection.treatment_effects(model, X, times=t, **ARMS) for t in (times, own))
    pd.testing.assert_frame_equal(shared[5:], each[5:], rtol=1e-9)
    means = model.predict(X, treatment="placebo", times=own)
    assert_allclose(each["mean_baseline"], means.ravel(), rtol=1e-12)
    assert not np.allclose(shared["effect"][:5], each["effect"][:5])


def test_a_table_of_effects_encodes_once_and_follows_each_arm_once(model, make_trial, monkeypatch):
    calls = []
    for name in "encode", "simulate":

        def counted(*args, name=name, method=getattr(LatentSDE, name)):  # noqa: B008
            calls.append(name)
            return method(*args)

        monkeypatch.setattr(LatentSDE, name, counted)
    inspection.treatment_effects(model, make_trial(3)[0], **ARMS)
    assert calls == ["encode", "simulate", "simulate"]


@pytest.mark.filterwarnings("ignore::sklearn_causal.exceptions.OverlapWarning")
def test_single_precision_forecasts_as_double_does(model, make_trial):
    X, other, effects = make_trial(20, seed=1)[0], copy.copy(model), []
    for precision in "float32", "float64":
        latent = replace(model._model_.latent, precision=precision)
        other._model_ = replace(model._model_, latent=latent)
        effects.append(np.array(other.predict_effect(X, return_std=True, **ARMS)))
    assert 0 < np.abs(effects[0] - effects[1]).max() < 1e-4 * effects[1][1].min()


@pytest.mark.parametrize("by", ["count", "place"])
def test_rounding_that_follows_the_batch_leaves_a_model_in_double_precision(
    quick, make_trial, monkeypatch, by
):
    simulate = LatentSDE.simulate

    def unevenly_rounded(module, *args):
        found = simulate(module, *args)
        rows = slice(-1 if by == "place" else 0, None)
        if found.shape[2] > 16:
            found[:, :, rows] *= 1 + torch.finfo(found.dtype).eps
        return found

    monkeypatch.setattr(LatentSDE, "simulate", unevenly_rounded)
    assert quick.fit(*make_trial(32)[:2])._model_.latent.precision == "float64"


def test_a_record_that_is_featurised_once_gives_the_same_batches(quick, make_trial, monkeypatch):
    shortcut, checked = _training._encoder_inputs, []

    def compared(problem, rows, shown, size, like):
        whole = encoder_input(featurise(shown, problem.scaling), problem.sample.score[rows], like)
        batches = list(shortcut(problem, rows, shown, size, like))
        for expected, found in zip(whole, zip(*batches, strict=True), strict=True):
            assert_allclose(torch.cat(found), expected, atol=1e-6)
        checked.append(len(batches))
        return batches

    monkeypatch.setattr(_training, "_encoder_inputs", compared)
    monkeypatch.setattr(_training, "_BLOCK_CELLS", 1_000_000)  # so that a round has several blocks
    quick.fit(*make_trial(80)[:2])
    assert checked == [_training._ROUND]
