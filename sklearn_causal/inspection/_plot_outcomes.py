"""Pictures of outcomes over time: one subject's futures, and the effect of a treatment."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .._families import Link
from .._layout import split_name, visit_times
from .._tabular.yes_no import named_outcome, with_history_recoded
from .._typing import Floats
from ._average import average_treatment_effect
from ._canvas import (
    BESIDE,
    BLUE,
    GREY,
    PALE,
    Display,
    line_style,
    one_of,
    percent,
    time_label,
)
from ._frames import numbers
from ._wrapped import Subjects

EXTRAPOLATED = "\n(extrapolated: no overlap)"


class TrajectoryDisplay(Display):
    """A subject's history, and their predicted future under each treatment with its band.

    Make one with :meth:`from_estimator`. The bands are for the outcome as it will be measured.
    For yes or no, which such a band would nearly always span, they are for the probability.
    Their overlap says little about the effect: see :class:`EffectDisplay` for that.

    Parameters
    ----------
    measured : DataFrame
        The subject's ``time`` and ``value`` of the outcome, before time zero and any after.
    futures : DataFrame
        For each ``treatment`` and ``time``: ``mean``, ``lower``, ``upper`` and ``supported``.
    outcome, title : str
        The text of the vertical axis, and that above the picture.
    confidence_level : float
        The level of the bands.
    of_probability : bool, default=False
        Whether the bands are for a probability, and not for measurements.
    now : float, default=0.0
        The time at which the history ends and the futures begin.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_causal import CFODERegressor
    >>> from sklearn_causal.datasets import make_oscillator
    >>> from sklearn_causal.inspection import TrajectoryDisplay
    >>> data = make_oscillator(60, confounding=0, random_state=0)
    >>> model = CFODERegressor(max_iter=10, random_state=0).fit(data.X, data.y)
    >>> display = TrajectoryDisplay.from_estimator(model, data.X, data.y, subject=3)
    """

    def __init__(
        self,
        *,
        measured: pd.DataFrame,
        futures: pd.DataFrame,
        outcome: str,
        title: str,
        confidence_level: float,
        of_probability: bool = False,
        now: float = 0.0,
    ) -> None:
        self.measured = measured
        self.futures = futures
        self.outcome = outcome
        self.title = title
        self.confidence_level = confidence_level
        self.of_probability = of_probability
        self.now = now

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        subject: Any,
        treatments: list[Any] | None = None,
        times: ArrayLike | None = None,
        outcome: str | None = None,
        confidence_level: float = 0.9,
        treatment_column: str | int | None = None,
        time_unit: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Predict one subject's futures, and draw them.

        Parameters
        ----------
        estimator, X
            As in :func:`treatment_effects`.
        y : DataFrame or array-like, default=None
            The outcomes of X's subjects, to show what then happened.
        subject : label
            The subject in X's index; without an index, the row's position.
        treatments : list, default=None
            The treatments to draw; by default every arm. Required for a dose.
        times : array-like of shape (n_times,), default=None
            Where to predict; by default, across the times at which outcomes were seen.
        outcome : str, default=None
            The outcome to draw, if the model has several.
        confidence_level : float, default=0.9
            The level of the bands.
        treatment_column : str or int, default=None
            The treatment's column in X. Needed only if a Pipeline renames it.
        time_unit, ax
            As in :meth:`plot`.

        Returns
        -------
        display : TrajectoryDisplay
            The values and their picture.
        """
        cohort = Subjects(estimator, X, treatment_column)
        model, outcome = cohort.model, cohort.outcome(outcome)
        one, options, title = cohort.futures(subject, treatments)
        first, last = model.time_range_
        grid = np.unique(np.linspace(first, last, 60) if times is None else times)
        k, futures = model.outcome_names_.index(outcome), []
        yes_no = model.family_[outcome] == "bernoulli"
        for name, option in options:
            seen = one.under(option)
            bounds = model.predict_interval(seen, times=grid, confidence_level=confidence_level)
            curves = np.reshape([model.predict(seen, times=grid), *bounds], (3, len(grid), -1))
            if yes_no:
                std = model.predict_uncertainty(seen, times=grid, kind="epistemic")
                mean, std = curves[0, :, k], std.reshape(len(grid), -1)[:, k]
                curves[1:, :, k] = around_risk(mean, std, model.bounds_[outcome], confidence_level)
            alone = option is None or len(model.arms_ or []) == 1
            futures.append(
                pd.DataFrame(curves[..., k].T, columns=["mean", "lower", "upper"]).assign(
                    treatment=name,
                    time=grid,
                    supported=alone or model.predict_propensity(seen)[1][0],
                )
            )
        return cls(
            measured=_measurements(
                one, outcome, None if y is None else cohort.outcomes(y)[cohort.row_of(subject)]
            ),
            futures=pd.concat(futures, ignore_index=True),
            outcome=named_outcome(outcome, cohort.pos_labels),
            title=title,
            confidence_level=confidence_level,
            of_probability=yes_no,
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
        display : TrajectoryDisplay
            This object.
        """
        ax = self._axes(ax, time_label(time_unit), self.outcome, self.title)
        ax.axvline(self.now, color=PALE, linewidth=1)
        entries, before = [], self.measured["time"] <= self.now
        for rows, label, marker, dashes in [
            (self.measured[before], "History", ".", "-"),
            (self.measured[~before], "Measured later", "x", "none"),
        ]:
            if len(rows):
                points = rows["time"], rows["value"]
                (line,) = ax.plot(*points, color="black", marker=marker, ls=dashes, lw=1, zorder=5)
                entries.append((line, label))
        latest = self.measured["value"][self.measured["time"] == self.now].to_numpy()
        for k, (name, rows) in enumerate(self._spread_futures().groupby("treatment", sort=False)):
            style, single = line_style(k), rows["time"].nunique() == 1
            time, lower, upper = rows["time"], rows["lower"], rows["upper"]
            if single:
                band = ax.vlines(time, lower, upper, color=style["color"], linewidth=8, alpha=0.3)
            else:
                band = ax.fill_between(time, lower, upper, color=style["color"], alpha=0.2, lw=0)
            (line,) = ax.plot(time, rows["mean"], marker="o" * single, **style)
            if len(latest) and not self.of_probability:
                # The stretch up to the first visit is no forecast, so it is fainter.
                first = rows.iloc[0]
                span, faint = [self.now, first["time"]], {"color": style["color"], "lw": 0}
                ax.plot(span, [latest[-1], first["mean"]], linewidth=1, alpha=0.6, **style)
                ends = ([latest[-1], first[end]] for end in ("lower", "upper"))
                ax.fill_between(span, *ends, alpha=0.08, **faint)
            caveat = "" if rows["supported"].all() else EXTRAPOLATED
            entries.append(((band, line), f"{name}{caveat}"))
        of = "interval of the probability" if self.of_probability else "of measurements"
        title = f"Bands: {percent(self.confidence_level)} {of}"
        self._legend(entries, title=title, **BESIDE)
        return self

    def _spread_futures(self) -> pd.DataFrame:
        """Return the futures, set side by side if they are all at one time."""
        time, place = self.futures["time"], pd.factorize(self.futures["treatment"])[0]
        if time.nunique() > 1:
            return self.futures
        span = time.iloc[0] - min([self.now, *self.measured["time"]])
        return self.futures.assign(time=time + 0.06 * span * (place - place.mean()))


def around_risk(mean: Floats, std: Floats, bounds: tuple[float, float], level: float) -> Floats:
    """Return the two ends of an interval that is normal on the scale of the log odds."""
    link = Link(lower=bounds[0], upper=bounds[1])
    margin = ndtri((1 + level) / 2) * std / link.slope(mean)
    return np.array([link.inverse(link(mean) + way * margin) for way in (-1, 1)])


def _measurements(one: Subjects, outcome: str, y: Any) -> pd.DataFrame:
    """Return one subject's values of an outcome, in order of time."""
    cells = {name: split_name(name) for name in one.frame}
    past = {
        name: visit for name, (of, visit) in cells.items() if of == outcome and visit is not None
    }
    visits = list(past.values())
    times = visit_times(one.frame, visits, visits)[0]
    values = numbers(with_history_recoded(one.frame[list(past)], one.pos_labels))[0]
    if y is not None:
        outcomes, later = one.cells()
        own = np.array(outcomes) == outcome
        times = np.append(times, later[0, own])
        values = np.append(values, y[0, own])
    return pd.DataFrame({"time": times, "value": values}).dropna().sort_values("time")


class EffectDisplay(Display):
    """The effect of a treatment over time, with its interval: the cohort's, or one subject's.

    Make one with :meth:`from_estimator` or :meth:`from_table`. A table of subgroups, or of an
    outcome without a time, is drawn as a forest plot.

    Parameters
    ----------
    table : DataFrame
        One outcome's rows of :func:`average_treatment_effect`, or one subject's and outcome's
        rows of :func:`treatment_effects`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeCV
    >>> from sklearn_causal.datasets import make_oscillator
    >>> from sklearn_causal.inspection import EffectDisplay
    >>> data = make_oscillator(200, confounding=0, random_state=0)
    >>> display = EffectDisplay.from_estimator(RidgeCV(), data.X, data.y, time_unit="s")
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        outcome: str | None = None,
        time_unit: str | None = None,
        ax: Any = None,
        **params: Any,
    ) -> Self:
        """Estimate the average effect, and draw it.

        Parameters
        ----------
        estimator, X, y
            As in :func:`average_treatment_effect`.
        outcome, time_unit, ax
            As in :meth:`from_table`.
        **params : dict
            Passed to :func:`average_treatment_effect`.

        Returns
        -------
        display : EffectDisplay
            The values and their picture.
        """
        table = average_treatment_effect(estimator, X, y, **params)
        return cls.from_table(table, outcome=outcome, time_unit=time_unit, ax=ax)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        subject: Any = None,
        outcome: str | None = None,
        time_unit: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw effects that are already estimated.

        Parameters
        ----------
        table : DataFrame
            The result of :func:`average_treatment_effect` or :func:`treatment_effects`.
        subject, outcome : label, default=None
            Which to draw, if the table has several.
        time_unit, ax
            As in :meth:`plot`.

        Returns
        -------
        display : EffectDisplay
            The values and their picture.
        """
        for name, wanted in [("outcome", outcome), ("subject", subject)]:
            table = one_of(table, name, table.get(name, pd.Series()), wanted)
        return cls(table).plot(ax, time_unit=time_unit)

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
        display : EffectDisplay
            This object.
        """
        # Beside events, a marker's windows leave a risk's blank, and a risk's time the marker's.
        unused = self.table.columns.intersection(
            ["time", "start", "end"] * ("measure" in self.table)
        )
        table = self.table.drop(columns=[name for name in unused if self.table[name].isna().all()])
        first = table.iloc[0]
        ratio = table.attrs.get("scale") == "ratio"
        contrast = f"{'Ratio of' if ratio else 'Effect on'} {first['outcome']}"
        contrast += str(first.get("measure")).partition("mean")[2]  # what a marker's mean means
        contrast += f"\n({first['treatment']} against {first['baseline']})"
        level = table.attrs.get("confidence_level")
        interval = f", with {percent(level) if level else 'its'} interval"
        if "p_interaction" in table or pd.isna(first.get("time", 0)):
            labels = _draw_forest(self._axes(ax, "", ""), table, ratio)
            self._name_rows(-np.arange(len(table)), labels, contrast + interval)
            return self
        ax = self._axes(ax, time_label(time_unit), contrast)
        ax.axhline(int(ratio), color=GREY, linewidth=1)
        ax.update_datalim([(0, int(ratio))])
        if "start" in table:
            table = table.assign(time=(table["start"] + table["end"]) / 2)
            ax.hlines(table["effect"], table["start"], table["end"], color=BLUE, linewidth=1)
        table = table.sort_values("time")
        time, effect, lower, upper = (table[c] for c in ("time", "effect", "lower", "upper"))
        if "subject" in table and len(table) > 12:
            band = ax.fill_between(time, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
            handle = (band, *ax.plot(time, effect, color=BLUE))
        else:
            spread = [effect - lower, upper - effect]
            handle = ax.errorbar(time, effect, spread, fmt="o", color=BLUE, capsize=4)
        label = f"Effect for subject {first['subject']}" if "subject" in table else "Average effect"
        label += interval
        if not first.get("supported", True):
            label += EXTRAPOLATED
        self._legend([(handle, label)])
        return self


def _draw_forest(ax: Any, table: pd.DataFrame, ratio: bool) -> list[Any]:
    """Draw a line for each row, and return their names. An endless interval runs to the edge."""
    labels, rows = list(table.index), -np.arange(len(table))
    if "p_interaction" in table:
        by, one_time = table.attrs.get("by", table.columns[0]), table.index.nunique() == 1
        labels = [f"{'' if one_time else f'{row}, '}{by} = {v}" for row, v in table[by].items()]
        if one_time and pd.notna(p := table["p_interaction"].iloc[0]):
            ax.set_title(f"Test of interaction: p = {p:.2g}")
    values = table[["lower", "effect", "upper"]].to_numpy()
    drawn = np.isfinite(values) & ((values > 0) | (not ratio))
    ax.axvline(int(ratio), color=GREY, linewidth=1)
    ax.plot([int(ratio), *values[drawn]], np.zeros(drawn.sum() + 1), linestyle="none")
    if ratio:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
    lower, effect, upper = np.clip(values, *ax.get_xlim()).T
    ax.set(xlim=ax.get_xlim(), ylim=(0.3 - len(rows), 0.7))
    ax.hlines(rows, lower, upper, color=BLUE)
    ax.plot(effect, rows, "s", color=BLUE)
    return labels
