"""Pictures of survival or cumulative incidence under each arm: the cohort's, or one subject's."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._validation import check_number
from ._analysis import EffectAnalysis
from ._canvas import Display, line_style, percent, time_label
from ._plot_outcomes import EXTRAPOLATED, around_risk
from ._population import WHOM
from ._wrapped import Subjects, unwrap_fitted

_COUNTS = 6  # about so many times get a count of those at risk


def _chosen_cause(cause: int | None, n_causes: int) -> int:
    cause = int(n_causes > 1) if cause is None else cause
    check_number("cause", cause, 0, n_causes, integer=True)
    return cause


def _y_label(cause: int, n_causes: int) -> str:
    if not cause:
        return "Probability of being event-free"
    return "Cumulative incidence" + f" of cause {cause}" * (n_causes > 1)


def _subjects_curve(model: Any, X: Any, times: Any, cause: int, level: float) -> pd.DataFrame:
    """Return one subject's curve, with a band if the model knows its uncertainty."""
    curve = model.predict_cumulative_incidence(X, times=times)[0, cause]
    std = np.full(len(curve), np.nan)
    if cause or model.n_causes_ == 1:
        std = model.predict_uncertainty(X, times=times, cause=cause or 1)[0]
    lower, upper = around_risk(curve.clip(1e-9, 1 - 1e-9), std, (0, 1), level)
    return pd.DataFrame({"time": times, "probability": curve, "lower": lower, "upper": upper})


class SurvivalDisplay(Display):
    """Survival, or one cause's cumulative incidence, under each treatment.

    Make the cohort's with :meth:`from_analysis`, and one subject's with :meth:`from_estimator`.
    Each band holds at one time. Bands can overlap although the effect is clear, since the curves'
    errors are correlated: see :class:`EffectDisplay` for that.

    Parameters
    ----------
    curves : DataFrame
        For each ``arm`` and ``time``: ``probability``, ``lower`` and ``upper``, and optionally
        ``at_risk`` and ``supported``.
    outcome, title : str
        The text of the vertical axis, and that above the picture.
    confidence_level : float
        The level of the bands.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_causal.datasets import make_heart_failure
    >>> from sklearn_causal.inspection import SurvivalDisplay, effect_analysis
    >>> data = make_heart_failure(200, confounding=0, random_state=0)
    >>> study = effect_analysis("auto", data.X, data.y[["event", "duration"]], times=3)
    >>> display = SurvivalDisplay.from_analysis(study, times=[1, 2, 3], time_unit="years")
    """

    def __init__(
        self, *, curves: pd.DataFrame, outcome: str, title: str, confidence_level: float
    ) -> None:
        self.curves = curves
        self.outcome = outcome
        self.title = title
        self.confidence_level = confidence_level

    @classmethod
    def from_analysis(
        cls,
        study: EffectAnalysis,
        *,
        cause: int | None = None,
        times: ArrayLike | None = None,
        time_unit: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw the population's adjusted curves, with the numbers at risk.

        Parameters
        ----------
        study : EffectAnalysis
            The result of :func:`effect_analysis`, for a y with events.
        cause : int, default=None
            Whose cumulative incidence to draw, or 0 for being event-free. By default 0 if there is
            one cause, and otherwise 1.
        times : array-like of shape (n_times,), default=None
            As in :meth:`EffectAnalysis.curves`.
        time_unit, ax
            As in :meth:`plot`.

        Returns
        -------
        display : SurvivalDisplay
            The values and their picture.
        """
        table = study.curves(times)
        n_causes, name = int(table["cause"].max()), study.arms.index.name
        cause = _chosen_cause(cause, n_causes)
        curves = table[table["cause"] == cause]
        start = dict.fromkeys(["probability", "lower", "upper"], float(not cause)) | {"time": 0.0}
        start = curves.drop_duplicates("arm").assign(**start, at_risk=study.arms["n"].to_numpy())
        # Sorted arms get the colours that they have in one subject's picture.
        curves = pd.concat([start, curves]).sort_values(["arm", "time"], ignore_index=True)
        return cls(
            curves=curves.assign(arm=[f"{name} = {arm}" for arm in curves["arm"]]),
            outcome=_y_label(cause, n_causes),
            title=f"Adjusted curves, in {WHOM[table.attrs['population']]}",
            confidence_level=table.attrs["confidence_level"],
        ).plot(ax, time_unit=time_unit)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        subject: Any,
        treatments: list[Any] | None = None,
        cause: int | None = None,
        times: ArrayLike | None = None,
        confidence_level: float = 0.9,
        treatment_column: str | int | None = None,
        time_unit: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Predict one subject's curves, and draw them.

        Parameters
        ----------
        estimator : estimator
            A fitted :class:`~sklearn_causal.survival.CFODESurvival`, or a Pipeline or a search
            that ends in one.
        X, subject, treatments, confidence_level, treatment_column
            As in :meth:`TrajectoryDisplay.from_estimator`. The bands are for the risk among
            subjects with this record.
        cause : int, default=None
            As in :meth:`from_analysis`. Being free of several causes is drawn without bands.
        times : array-like of shape (n_times,), default=None
            Where to predict; by default, up to the model's horizon.
        time_unit, ax
            As in :meth:`plot`.

        Returns
        -------
        display : SurvivalDisplay
            The values and their picture.
        """
        check_number("confidence_level", confidence_level, 0, 1, strict=True)
        model = unwrap_fitted(estimator, "predict_cumulative_incidence")[1]
        one, options, title = Subjects(estimator, X, treatment_column).futures(subject, treatments)
        cause = _chosen_cause(cause, model.n_causes_)
        grid, curves = np.linspace(0, model.horizon_, 61) if times is None else np.unique(times), []
        for name, option in options:
            seen, alone = one.under(option), option is None or len(model.arms_ or []) == 1
            supported = alone or model.predict_propensity(seen, times=grid)[1][0]
            curve = _subjects_curve(model, seen, grid, cause, confidence_level)
            curves.append(curve.assign(arm=name, supported=supported))
        return cls(
            curves=pd.concat(curves, ignore_index=True),
            outcome=_y_label(cause, model.n_causes_),
            title=title,
            confidence_level=confidence_level,
        ).plot(ax, time_unit=time_unit)

    def plot(self, ax: Any = None, *, time_unit: str | None = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        time_unit : str, default=None
            The unit of time, for the axis.

        Returns
        -------
        display : SurvivalDisplay
            This object.
        """
        ax, entries = self._axes(ax, time_label(time_unit), self.outcome, self.title), []
        for k, (name, rows) in enumerate(self.curves.groupby("arm", sort=False)):
            style, (time, lower, upper) = (
                line_style(k),
                rows[["time", "lower", "upper"]].to_numpy().T,
            )
            band = ax.fill_between(time, lower, upper, color=style["color"], alpha=0.2, lw=0)
            (line,) = ax.plot(time, rows["probability"], marker="o" * (len(rows) == 1), **style)
            caveat = "" if np.all(rows.get("supported", True)) else EXTRAPOLATED
            entries.append(((band, line), f"{name}{caveat}"))
            if "at_risk" in rows:
                _write_counts(ax, rows, k)
        ax.margins(x=0.02)
        ax.set_ylim(max(ax.get_ylim()[0], 0), min(ax.get_ylim()[1], 1.005))
        banded = self.curves["lower"].notna().any()
        title = f"Bands: {percent(self.confidence_level)} intervals" if banded else None
        self._legend(entries, "at_risk" not in self.curves, title=title, frameon=False)
        return self


def _write_counts(ax: Any, rows: pd.DataFrame, k: int) -> None:
    """Write the k-th arm's numbers at risk under the time axis, in the colour of its curve."""
    from matplotlib.ticker import MaxNLocator

    below = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "va": "top"}
    if not k:
        ax.annotate("Number at risk", (rows["time"].iloc[0], 0), (-8, -38), size="small", **below)
    ticks = MaxNLocator(_COUNTS, steps=[1, 2, 5, 10]).tick_values(0, rows["time"].max())
    on_tick = np.isclose(rows[["time"]], ticks, atol=0).any(axis=1)
    shown = rows[on_tick] if on_tick.sum() > 2 else rows[:: -(len(rows) // -_COUNTS)]
    text = {"size": "small", "ha": "center", "color": line_style(k)["color"]} | below
    for time, count in zip(shown["time"], shown["at_risk"], strict=True):
        ax.annotate(f"{count:,}", (time, 0), (0, -51 - 12 * k), **text)
    ax.set_xticks(shown["time"])
