"""Pictures of when to trust a model: overlap, and error against the share of subjects kept."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._tabular.arms import is_arm
from .._typing import Floats
from ..metrics import retention_curve
from ._analysis import EffectAnalysis
from ._canvas import BLUE, GREY, Display, line_style
from ._effects import overlap_report, predict_uncertainty
from ._wrapped import Subjects

_DWARFS = 10  # the ratio of the two sides' tallest bars


class RetentionDisplay(Display):
    """The error among the subjects whom a model is surest about, as more and more are kept.

    Make one with :meth:`from_estimator` or :meth:`from_predictions`. A curve that rises to the
    right means that deferring the least sure subjects removes the worst errors. It ranks
    predictions, by their standard deviation. To defer decisions, use :func:`recommend_treatment`.

    Parameters
    ----------
    share_kept, rmse : ndarray of shape (n_thresholds,)
        The result of :func:`~sklearn_causal.metrics.retention_curve`.
    name : str, default=None
        What was predicted, for the axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_causal.inspection import RetentionDisplay
    >>> display = RetentionDisplay.from_predictions([0.0, 0.0], [7.0, 1.0], [2.0, 0.5])
    >>> display.rmse
    array([1., 5.])
    """

    def __init__(self, *, share_kept: Floats, rmse: Floats, name: str | None = None) -> None:
        self.share_kept = share_kept
        self.rmse = rmse
        self.name = name

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, outcome: str | None = None, ax: Any = None
    ) -> Self:
        """Draw the error of the outcomes predicted under each subject's own treatment.

        Parameters
        ----------
        estimator : estimator
            As in :func:`treatment_effects`.
        X, y : DataFrame or array-like
            Subjects that the model has not seen, and their outcomes.
        outcome : str, default=None
            The outcome to judge, if the model has several.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : RetentionDisplay
            The values and their picture.
        """
        subjects = Subjects(estimator, X)
        outcome = subjects.outcome(outcome)
        measured = subjects.outcomes(y)
        own = np.array(subjects.cells()[0]) == outcome
        predicted = estimator.predict(X), predict_uncertainty(estimator, X)
        parts = (part.reshape(len(part), -1)[:, own] for part in (measured, *predicted))
        return cls.from_predictions(*parts, name=outcome, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        uncertainty: ArrayLike,
        *,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw the error of any predictions, such as effects where the truth is known.

        Parameters
        ----------
        y_true, y_pred, uncertainty : array-like
            As in :func:`~sklearn_causal.metrics.retention_curve`.
        name : str, default=None
            What was predicted, for the axis.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : RetentionDisplay
            The values and their picture.
        """
        share_kept, rmse, _ = retention_curve(y_true, y_pred, uncertainty)
        return cls(share_kept=share_kept, rmse=rmse, name=name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : RetentionDisplay
            This object.
        """
        of = f" of {self.name}" if self.name else ""
        ax = self._axes(ax, "Subjects kept (%)", f"Root mean squared error{of}")
        (curve,) = ax.plot(100 * self.share_kept, self.rmse, color=BLUE)
        level = ax.axhline(self.rmse[-1], color=GREY, linestyle="--", linewidth=1)
        ax.set(xlim=(0, 100), ylim=(0, 1.1 * self.rmse.max() or 1))
        self._legend([(curve, "Keeping the surest"), (level, "Keeping at random")])
        return self


class OverlapDisplay(Display):
    """How likely each subject was to get the treatment, mirrored by what they did get.

    Make one with :meth:`from_estimator` or :meth:`from_analysis`. Where bars stand on one side
    only, nobody comparable got the other treatment. Hatching marks the subjects whose comparison
    is not supported. If one arm would dwarf the other, counts are on a logarithmic scale.

    Parameters
    ----------
    report : Bunch
        The result of :func:`overlap_report`.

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
    >>> from sklearn_causal.inspection import OverlapDisplay
    >>> data = make_oscillator(60, random_state=0)
    >>> model = CFODERegressor(max_iter=10, random_state=0).fit(data.X, data.y)
    >>> display = OverlapDisplay.from_estimator(model, data.X)
    """

    def __init__(self, report: Bunch) -> None:
        self.report = report

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Any = None, **params: Any) -> Self:
        """Make the overlap report, and draw it.

        Parameters
        ----------
        estimator, X
            As in :func:`overlap_report`.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        **params : dict
            Passed to :func:`overlap_report`, such as ``treatment`` and ``baseline``.

        Returns
        -------
        display : OverlapDisplay
            The values and their picture.
        """
        return cls(overlap_report(estimator, X, **params)).plot(ax)

    @classmethod
    def from_analysis(cls, study: EffectAnalysis, *, ax: Any = None) -> Self:
        """Draw the overlap of an analysis, which needs no trajectory model.

        Parameters
        ----------
        study : EffectAnalysis
            The result of :func:`effect_analysis`.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : OverlapDisplay
            The values and their picture.
        """
        rows = study.subjects.dropna().rename(columns={"propensity": "propensity_treatment"})
        rows["propensity_baseline"] = 1 - rows["propensity_treatment"]
        return cls(Bunch(summary=study.arms, subjects=rows)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : OverlapDisplay
            This object.
        """
        from matplotlib.patches import Patch
        from matplotlib.ticker import MaxNLocator

        rows, arms = self.report.subjects, self.report.summary.index
        one, other = (rows[f"propensity_{role}"] + 1e-300 for role in ("treatment", "baseline"))
        propensity, supported = (one / (one + other)).to_numpy(), rows["supported"].to_numpy()
        label = f"Probability of {arms.name} = {arms[0]} rather than {arms[1]}"
        title = f"Supported for {supported.sum():,} of {len(rows):,} subjects"
        ax = self._axes(ax, label, "Subjects", title)
        # Sorted arms get the colours that they have in the pictures of outcomes.
        colours = [line_style(k)["color"] for k in arms.argsort().argsort()]
        given = [is_arm(rows["given"], arm) for arm in arms]
        groups = [
            (given[0], 1, colours[0], f"Given {arms[0]}"),
            (given[1], -1, colours[1], f"Given {arms[1]}"),
            (~given[0] & ~given[1], 1, "#DDDDDD", "Given neither"),
        ]
        # With a rare arm, all propensities may lie near one end, and would share a single bar.
        start = 0 if propensity.min() < 0.75 else 1 - 1.1 * (1 - propensity.min()) - 1e-9
        end = 1 if propensity.max() > 0.25 else 1.1 * propensity.max() + 1e-9
        edges, entries = np.linspace(start, end, 26), []
        heights = {1: np.zeros(25), -1: np.zeros(25)}
        bars = {"width": edges[1] - edges[0], "align": "edge", "linewidth": 0.5}
        for members, side, colour, name in groups:
            for part, hatch, edge in [(supported, "", "white"), (~supported, "////", "black")]:
                counts = side * np.histogram(propensity[members & part], edges)[0]
                style = {"color": colour, "hatch": hatch, "edgecolor": edge}
                drawn = np.flatnonzero(counts)
                ax.bar(edges[drawn], counts[drawn], bottom=heights[side][drawn], **bars, **style)
                heights[side] = heights[side] + counts
            if members.any():
                entries.append((Patch(color=colour), f"{name} ({members.sum():,})"))
        if not supported.all():
            hatched = Patch(facecolor="white", edgecolor="black", hatch="////")
            entries.append((hatched, f"Not supported ({(~supported).sum():,})"))
        ax.axhline(0, color=GREY, linewidth=1)
        tallest, room = np.array([heights[-1].min(), heights[1].max()]), 1.1
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        if np.abs(tallest).max() > _DWARFS * np.abs(tallest).min():
            ax.set_yscale("symlog", linthresh=1, linscale=0.4)
            ax.set_ylabel("Subjects (logarithmic scale)")
            room = 2
        ax.set(xlim=(start, end), ylim=room * tallest + [-1, 1])
        ax.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
        self._legend(entries)
        return self
