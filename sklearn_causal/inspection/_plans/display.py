"""A picture of one subject's futures under several plans, with the doses beneath."""

from typing import Any, Self

import numpy as np
import pandas as pd

from ..._schedule import Drug
from ..._typing import Floats
from ..._validation import check_number
from .._canvas import (
    BESIDE,
    LITERAL,
    PALE,
    Display,
    line_style,
    move_legend_below,
    percent,
    time_label,
)
from .._plot_outcomes import TrajectoryDisplay
from .._wrapped import Subjects
from .futures import Futures


def _dose_rows(drug: Drug, codes: Floats, times: Floats, level: float) -> pd.DataFrame:
    """Summarise a drug's (paths, intervals) codes, between the visits at these times."""
    spans = pd.DataFrame({"drug": drug.name, "start": times[:-1], "end": times[1:]})
    if drug.arms is None:
        lower, upper = np.quantile(codes, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return spans.assign(dose=codes.mean(axis=0), lower=lower, upper=upper)
    shares = drug.indicators(codes).mean(axis=0).T
    pairs = zip(drug.arms, shares, strict=True)
    return pd.concat([spans.assign(arm=str(arm), share=share) for arm, share in pairs])


class PlanDisplay(Display):
    """A subject's history, and their future under each plan, with the treatments beneath.

    Make one with :meth:`from_estimator`. The bands are for the outcome as it will be measured, and
    a hollow point marks a visit that is not supported. A rule's doses depend on how the future
    goes, so their mean and range are drawn; for arms, a line's width is the share of futures.

    Parameters
    ----------
    measured : DataFrame
        The subject's ``time`` and ``value`` of the outcome, so far and any later.
    futures : DataFrame
        For each ``plan`` and ``time``: ``mean``, ``lower``, ``upper`` and ``supported``.
    doses : DataFrame
        For each ``plan``, which is NaN for the past, each ``drug``, and each interval from
        ``start`` to ``end``: the mean ``dose`` with ``lower`` and ``upper``, or the ``share`` of
        each ``arm``.
    outcome, title : str
        The text of the vertical axis, and that above the picture.
    confidence_level : float
        The level of the bands.
    now : float, default=0.0
        The time at which the plans begin.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the outcome.
    dose_axes_ : list of matplotlib Axes
        Those of each drug.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_causal import ScheduleRegressor
    >>> from sklearn_causal.datasets import make_anaemia
    >>> from sklearn_causal.inspection import PlanDisplay
    >>> data = make_anaemia(100, n_visits=2, random_state=0)
    >>> model = ScheduleRegressor(max_iter=30, random_state=0).fit(data.X, data.y)
    >>> plans = {"low": 20, "by need": lambda now: 60 * (now["hb"] < 11)}
    >>> display = PlanDisplay.from_estimator(model, data.X, plans, subject=0, outcome="hb")
    """

    dose_axes_: list[Any]

    def __init__(
        self,
        *,
        measured: pd.DataFrame,
        futures: pd.DataFrame,
        doses: pd.DataFrame,
        outcome: str,
        title: str,
        confidence_level: float,
        now: float = 0.0,
    ) -> None:
        self.measured = measured
        self.futures = futures
        self.doses = doses
        self.outcome = outcome
        self.title = title
        self.confidence_level = confidence_level
        self.now = now

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        plans: Any,
        *,
        subject: Any,
        y: Any = None,
        outcome: str | None = None,
        observed: Any = None,
        confidence_level: float = 0.9,
        time_unit: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Forecast one subject under each plan, and draw the futures.

        Parameters
        ----------
        estimator, X, plans, subject, outcome, observed
            As in :func:`compare_plans`.
        y : DataFrame, default=None
            The outcomes of X's subjects, to show what then happened. The forecast does not use it.
        confidence_level : float, default=0.9
            The level of the bands.
        time_unit, ax
            As in :meth:`plot`.

        Returns
        -------
        display : PlanDisplay
            The values and their picture.
        """
        check_number("confidence_level", confidence_level, 0, 1, strict=True)
        one = Futures(estimator, X, plans, subject, outcome, observed)
        times, now = one.records.times[0], one.origin
        parts = [(np.nan, one.records.given[:, :now], times[: now + 1])]
        for name, plan in one.plans.items():
            codes = one.model._simulated_doses(one.X, plan, one.observed)
            parts.append((name, codes[:, now - one.timetable.zero :], times[now:]))
        doses = [
            _dose_rows(drug, codes[..., d], edges, confidence_level).assign(plan=name)
            for name, codes, edges in parts
            for d, drug in enumerate(one.timetable.drugs)
            if len(edges) > 1
        ]
        values = one.records.values[0, :, one.variable].copy()
        if y is not None:
            cohort = Subjects(estimator, X)
            later = cohort.outcomes(y)[cohort.row_of(subject), one.columns]
            values[one.timetable.y_visit[one.columns]] = later
        futures = [one.forecast(name, confidence_level) for name in one.plans]
        return cls(
            measured=pd.DataFrame({"time": times, "value": values}).dropna(),
            futures=pd.concat(futures, ignore_index=True),
            doses=pd.concat(doses, ignore_index=True),
            outcome=one.outcome,
            title=f"Subject {subject}",
            confidence_level=confidence_level,
            now=times[now],
        ).plot(ax, time_unit=time_unit)

    def plot(self, ax: Any = None, *, time_unit: str | None = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes or list of them, default=None
            Where to draw: one for the outcome and one for each drug, or a single one to divide. By
            default, on a new figure.
        time_unit : str, default=None
            The unit of time, for the axis.

        Returns
        -------
        display : PlanDisplay
            This object.
        """
        drugs = self.doses["drug"].unique()
        top, *self.dose_axes_ = axes = _stacked_axes(ax, len(drugs))
        upper = TrajectoryDisplay(
            measured=self.measured,
            futures=self.futures.rename(columns={"plan": "treatment"}),
            outcome=self.outcome,
            title=self.title,
            confidence_level=self.confidence_level,
            now=self.now,
        ).plot(top)
        names = self.futures["plan"].unique().tolist()
        for k, (_, rows) in enumerate(upper._spread_futures().groupby("treatment", sort=False)):
            colour = line_style(k)["color"]
            faces = np.where(rows["supported"], colour, "white")
            top.scatter(rows["time"], rows["mean"], 25, faces, edgecolors=colour, zorder=4)
        for drug, below in zip(drugs, self.dose_axes_, strict=True):
            x_label = time_label(time_unit) if below is axes[-1] else ""
            self._axes(below, x_label, drug).axvline(self.now, color=PALE, linewidth=1)
            rows = self.doses[self.doses["drug"] == drug]
            has_arms = "arm" in rows and rows["arm"].notna().any()
            note = (_draw_arms if has_arms else _draw_doses)(below, rows, names)
            if note:
                title = note.format(percent(self.confidence_level))
                self._legend([], title=title, **BESIDE)
        for above in axes[:-1]:
            above.tick_params(labelbottom=False)
            above.set_xlabel("")
        move_legend_below(top)
        self.ax_ = top
        return self


def _stacked_axes(ax: Any, n_drugs: int) -> list[Any]:
    """Return the outcome's axes and each drug's, which share their time."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7.8, 4 + 1.4 * n_drugs), layout="constrained")[1]
    axes = np.ravel(ax).tolist()
    if len(axes) == 1:
        (whole,), heights = axes, [3] + [1] * n_drugs
        grid = whole.get_subplotspec().subgridspec(len(heights), 1, height_ratios=heights)
        whole.set_subplotspec(grid[0])
        axes += [whole.figure.add_subplot(grid[k + 1]) for k in range(n_drugs)]
    if len(axes) != 1 + n_drugs:
        raise ValueError(f"ax must be one Axes, or {1 + n_drugs}: the outcome's and each drug's.")
    for below in axes[1:]:
        below.use_sticky_edges = False  # or a bar's end would leave the first visit no margin
        if not below.get_shared_x_axes().joined(below, axes[0]):
            below.sharex(axes[0])
    return axes


def _styled(rows: pd.DataFrame, names: list[Any]) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Return the past's rows and each plan's, with their lines' styles."""
    plans = [(rows[rows["plan"].isin([name])], line_style(k)) for k, name in enumerate(names)]
    return [(rows[rows["plan"].isna()], {"color": "black"}), *plans]


def _draw_doses(ax: Any, rows: pd.DataFrame, names: list[Any]) -> str | None:
    """Draw doses as steps, and return a note if any of them vary."""
    for own, style in _styled(rows, names):
        time = own[["start", "end"]].to_numpy().ravel()
        dose, lower, upper = (np.repeat(own[name], 2) for name in ("dose", "lower", "upper"))
        ax.fill_between(time, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
        ax.plot(time, dose, **style)
    return "Lines: mean dose\nBands: {} of futures" if any(rows["upper"] > rows["lower"]) else None


def _draw_arms(ax: Any, rows: pd.DataFrame, names: list[Any]) -> str | None:
    """Draw a lane for each arm, in which the plans lie side by side."""
    arms = pd.Index(rows["arm"].unique())
    width = 0.8 / len(names)
    offsets = [0, *(width * ((len(names) - 1) / 2 - np.arange(len(names))))]
    for (own, style), offset in zip(_styled(rows, names), offsets, strict=True):
        lane, length = arms.get_indexer(own["arm"]) + offset, own["end"] - own["start"]
        ax.barh(lane, length, 0.9 * width * own["share"], own["start"], color=style["color"], lw=0)
    ax.set_yticks(range(len(arms)), arms, **LITERAL)
    ax.set_ylim(-0.5, len(arms) - 0.5)
    for edge in np.arange(1, len(arms)) - 0.5:
        ax.axhline(edge, color=PALE, linewidth=0.5)
    return "Width: share of futures" if any(rows["share"].between(0, 1, "neither")) else None
