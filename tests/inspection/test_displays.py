import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from sklearn_causal import (
    CausalityDetector,
    CausalLassoClassifier,
    CFODERegressor,
    NonlinearCausalNet,
    inspection,
)
from sklearn_causal.metrics import masked_rmse

# As a formula this cannot be parsed, and as a label matplotlib would hide it.
AWKWARD = r"_cost $\oops{ $"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn_text(display):
    display.figure_.canvas.draw()
    return "\n".join(text.get_text() for text in display.figure_.findobj(Text))


@pytest.fixture
def records():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.poisson(1, (500, 4)) * [1, 50, 1, 0], columns=[AWKWARD, "b", "c", "none"])
    return X, pd.Series(X[AWKWARD] - X["b"] / 50 + rng.logistic(size=500) > 0, name=AWKWARD)


def detector(X, y):
    return np.array([0.9, 0.8, 0.1, 0.5])


def test_importing_loads_neither_matplotlib_nor_torch():
    heavy = "{'matplotlib', 'torch', 'numba'} & set(sys.modules)"
    code = f"import sys, sklearn_causal.inspection; assert not {heavy}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_trajectory_shows_the_subject_in_raw_units(trial, pipeline):
    X, y = trial
    subject, ax = X.index[7], plt.subplots()[1]
    display = inspection.TrajectoryDisplay.from_estimator(
        pipeline, X, y.iloc[:, ::-1], subject=subject, outcome="bp", times=[10, 10.5], ax=ax
    )
    assert display.ax_ is ax
    assert_allclose(display.measured["time"], [0, *X.loc[subject, ["time@1", "time@2"]]])
    assert_allclose(display.measured["value"], [X.loc[subject, "bp@0"], *y.loc[subject].iloc[1:]])
    on_drug = X.loc[[subject]].assign(**{"treatment": "drug", "time@1": 10})
    curve = display.futures.query("treatment == 'treatment = drug'")
    assert curve["mean"].iloc[0] == pytest.approx(pipeline.predict(on_drug)[0, 1])
    assert any(np.array_equal(line.get_ydata(), curve["mean"]) for line in ax.lines)
    with pytest.raises(ValueError, match="names 0 rows"):
        inspection.TrajectoryDisplay.from_estimator(pipeline, X, subject=1, outcome="bp")


def test_effect_draws_the_table_of_one_subject(trial, model):
    X = trial[0][:2]
    table = inspection.treatment_effects(model, X, baseline="placebo", confidence_level=0.8)
    with pytest.raises(ValueError, match="Choose one subject"):
        inspection.EffectDisplay.from_table(table, outcome="bp")
    display = inspection.EffectDisplay.from_table(table, outcome="bp", subject=X.index[1])
    bars = np.array(display.ax_.collections[0].get_segments())
    assert_allclose(bars[..., 1], table[["lower", "upper"]][-2:])
    assert "80% interval" in drawn_text(display) and "drug against placebo" in drawn_text(display)


def test_retention_ends_at_the_error_of_one_outcome(trial, pipeline):
    X, y = trial
    display = inspection.RetentionDisplay.from_estimator(pipeline, X, y, outcome="bp")
    expected = masked_rmse(y.iloc[:, 1:], pipeline.predict(X)[:, 1:])
    assert_allclose(display.ax_.lines[0].get_xydata()[-1], [100, expected])


def test_names_are_drawn_as_typed_and_poor_overlap_is_marked(clinic):
    X, y = clinic(0, 200, confounding=8)
    X = X.assign(treatment=np.where(X["treatment"], AWKWARD, "none"))
    X, y = (t.rename(columns=lambda name: name.replace("bp", AWKWARD)) for t in (X, y))
    model = CFODERegressor(max_iter=5, n_estimators=2, random_state=0).fit(X, y)
    overlap = inspection.OverlapDisplay.from_estimator(model, X, baseline="none")
    heights = np.array([bar.get_height() for bar in overlap.ax_.patches])
    hatched = [bool(bar.get_hatch()) for bar in overlap.ax_.patches]
    assert heights[heights > 0].sum() == (X["treatment"] == AWKWARD).sum()
    assert np.abs(heights[hatched]).sum() == (~overlap.report.subjects["supported"]).sum() > 0
    sickest = inspection.TrajectoryDisplay.from_estimator(model, X, subject=X.iloc[:, 1].idxmax())
    assert "treatment = none\n(extrapolated" in drawn_text(sickest)
    shuffled = X.assign(treatment=X["treatment"].to_numpy()[::-1])
    for display in [
        overlap,
        sickest,
        inspection.RetentionDisplay.from_estimator(model, X, y),
        inspection.EffectDisplay.from_estimator(
            Ridge(), shuffled, y, baseline="none", windows=[(0, 2)], time_unit=AWKWARD
        ),
    ]:
        assert AWKWARD in drawn_text(display)


def two_futures(times, name="bp"):
    futures = pd.DataFrame({"treatment": [f"{name} A", f"{name} B"], "mean": [120, 130]})
    return inspection.TrajectoryDisplay(
        measured=pd.DataFrame({"time": [-1, 0], "value": [150, 140]}),
        futures=futures.merge(pd.Series(times, name="time"), "cross").assign(
            lower=110, upper=145, supported=True
        ),
        outcome=name,
        title=name,
        confidence_level=0.9,
    )


def test_futures_fork_from_the_history_and_one_visit_is_set_side_by_side():
    lines = [line.get_xydata() for line in two_futures([3]).plot().ax_.lines]
    forks = np.array([line for line in lines if line[0].tolist() == [0, 140]])
    assert_allclose(forks[:, 1, 1], [120, 130])
    assert 2.8 < forks[0, 1, 0] < 3 < forks[1, 1, 0] < 3.2


@pytest.mark.parametrize("width", [3.5, 7.2])
def test_long_names_fit_the_figure_and_leave_room_for_the_data(width):
    name = "Cost of care in $ for an LDL <70 mg/dl, less the $ refunded by the end of the year"
    balance = pd.DataFrame({"smd_before": [0.4], "smd_after": [0.02]}, [name])
    for display in two_futures([1, 2], name), inspection.BalanceDisplay(balance):
        figure, ax = plt.subplots(figsize=(width, 4.6), layout="constrained")
        display.plot(ax).figure_.draw_without_rendering()
        texts = [text for text in (ax.title, ax.xaxis.label, ax.yaxis.label) if text.get_text()]
        for part in *texts, ax.get_legend():
            assert figure.bbox.padded(2).count_contains(part.get_window_extent().corners()) == 4
        assert ax.get_position().width > 0.5


def test_causal_scores_stand_against_correlation(records):
    X, y = records
    gappy = X.mask(np.arange(2000).reshape(500, 4) == 2)
    for model, table in [
        (CausalityDetector(detector), gappy),
        (make_pipeline(MaxAbsScaler(), CausalLassoClassifier(detector=detector)), X),
        (CausalLassoClassifier(detector=detector, feature_names=list(X)), sparse.csc_array(X)),
    ]:
        display = inspection.CausalScoreDisplay.from_estimator(model.fit(table, y), table, y)
        assert_allclose(display.table["correlation"], [*X.iloc[:, :3].corrwith(y), 0], atol=0.01)
        assert_allclose(display.table["causal_score"], [0.9, 0.8, 0.1, 0.5])
        assert AWKWARD in drawn_text(display).splitlines()
    with pytest.raises(ValueError, match="same order"):
        inspection.CausalScoreDisplay.from_estimator(model.fit(X, y), X.iloc[:, ::-1], y)
    with pytest.raises(ValueError, match="no scores"):
        model = CausalLassoClassifier(penalty_weights=np.ones(4)).fit(X, y)
        inspection.CausalScoreDisplay.from_estimator(model, X, y)


def test_names_of_crowded_points_do_not_collide():
    table = pd.DataFrame(
        {"causal_score": 0.8, "verdict": "likely cause", "correlation": [0.3] * 7 + [-0.3, 0.9]},
        [f"diagnosis {k}" for k in range(9)],
    )
    display = inspection.CausalScoreDisplay(table).plot()
    display.figure_.canvas.draw()
    boxes = [text.get_window_extent() for text in display.ax_.texts if text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 9


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_path_passes_through_the_fitted_model(records, n_classes):
    X, y = records
    y = y + (n_classes - 2) * (X["c"] > 1)
    model = CausalLassoClassifier(0.02, detector=detector).fit(X, y)
    display = inspection.CoefficientPathDisplay.from_estimator(
        model, X, y, alphas=[1, 0.02, 0.01], label=n_classes - 1, n_labels=1
    )
    assert_allclose(display.path.loc[0.02], model.coef_[-1] * X.std(ddof=0), atol=5e-3)
    assert "more" in drawn_text(display)
    assert AWKWARD in drawn_text(display.plot()).splitlines()


def test_a_net_has_no_coefficient_path():
    X, y = np.eye(8), np.arange(8) % 2
    net = NonlinearCausalNet(penalty_weights=[1] * 8).fit(X, y)
    with pytest.raises(TypeError, match="needs a causal lasso"):
        inspection.CoefficientPathDisplay.from_estimator(net, X, y)
