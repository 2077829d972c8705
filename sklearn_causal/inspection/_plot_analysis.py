"""Pictures of an analysis: the balance of covariates, and sensitivity to hidden confounding."""

from typing import Any, Self

import numpy as np
import pandas as pd

from .._validation import check_number
from ._analysis import EffectAnalysis
from ._canvas import BESIDE, BLUE, GREY, PALE, VERMILION, Display, line_style, one_of

_BALANCED = 0.1  # the customary limit of a standardised mean difference
_MARKERS = "os^Dv"


class BalanceDisplay(Display):
    """A Love plot: how far the arms differ in each covariate, before and after weighting.

    Make one with :meth:`from_analysis`. The dashed line is the customary limit of 0.1.

    Parameters
    ----------
    table : DataFrame
        The result of :meth:`EffectAnalysis.balance`, or some of its rows.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_causal.inspection import BalanceDisplay
    >>> table = pd.DataFrame({"smd_before": [0.4], "smd_after": [0.02]}, ["age"])
    >>> display = BalanceDisplay(table).plot()
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_analysis(cls, study: EffectAnalysis, *, top: int = 25, ax: Any = None) -> Self:
        """Draw the balance of an analysis.

        Parameters
        ----------
        study : EffectAnalysis
            The result of :func:`effect_analysis`.
        top : int, default=25
            How many rows to draw. Those out of balance after weighting come first.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : BalanceDisplay
            The values and their picture.
        """
        check_number("top", top, 1, integer=True)
        table = study.balance()
        before, after = table["smd_before"].abs(), table["smd_after"].abs()
        order = np.lexsort([-before, -after.where(after > _BALANCED, 0)])
        display = cls(table.iloc[order[:top]]).plot(ax)
        if len(table) > top:
            display.ax_.set_title(f"The {top} least balanced of {len(table):,}")
        return display

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : BalanceDisplay
            This object.
        """
        sizes = self.table[["smd_before", "smd_after"]].abs().sort_values("smd_before")
        ax = self._axes(ax, "", "")
        rows, (before, after) = np.arange(len(sizes)), sizes.to_numpy().T
        ax.hlines(rows, before, after, color=PALE, linewidth=1)
        ax.axvline(_BALANCED, color=GREY, linestyle="--", linewidth=1)
        (raw,) = ax.plot(before, rows, "o", color=VERMILION, markerfacecolor="white", clip_on=False)
        (weighted,) = ax.plot(after, rows, "o", color=BLUE, clip_on=False)
        self._name_rows(rows, sizes.index, "Absolute standardised mean difference")
        ax.set_xlim(left=0)
        self._legend([(raw, "Before weighting"), (weighted, "After weighting")], loc="lower right")
        return self


class SensitivityDisplay(Display):
    """The effect that would be left, at worst, by a hidden confounder of each strength.

    Make one with :meth:`from_analysis`. Beyond the bold contour, the effect could be zero. Each
    marker is a hidden confounder as strong as a measured covariate.

    Parameters
    ----------
    table : DataFrame
        One outcome's rows of :meth:`EffectAnalysis.sensitivity`. The first five are marked.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal.inspection import SensitivityDisplay, effect_analysis
    >>> age, luck, noise = np.random.default_rng(0).normal(size=(3, 150))
    >>> X = pd.DataFrame({"age": age, "treatment": age + 4 * luck > 0})
    >>> study = effect_analysis("auto", X, age + X["treatment"] + noise)
    >>> display = SensitivityDisplay.from_analysis(study)
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_analysis(
        cls, study: EffectAnalysis, *, outcome: str | None = None, ax: Any = None, **params: Any
    ) -> Self:
        """Draw the sensitivity of an analysis.

        Parameters
        ----------
        study : EffectAnalysis
            The result of :func:`effect_analysis`.
        outcome : str, default=None
            Which row of the summary to draw, such as "bp@90", if it has several.
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        **params : dict
            Passed to :meth:`EffectAnalysis.sensitivity`. By default all covariates are benchmarks.

        Returns
        -------
        display : SensitivityDisplay
            The values and their picture.
        """
        default: dict[str, Any] = {} if "confounding" in params else {"benchmarks": "all"}
        table = study.sensitivity(**default | params)
        return cls(one_of(table, "outcome", table.index.to_series(), outcome)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.

        Returns
        -------
        display : SensitivityDisplay
            This object.
        """
        from matplotlib.lines import Line2D

        first, marked = self.table.iloc[0], self.table[: len(_MARKERS)]
        effect, value = first["effect"], first["robustness_value"]
        ax = self._axes(
            ax,
            "Hidden confounder's share of the weights' mean square (%)",
            "Its share of the residual variance (%)",
            f"Effect on {first.name}: {effect:.4g}\n"
            f"({first['treatment']} against {first['baseline']})",
        )
        shares = marked[["treatment_share", "outcome_share"]].to_numpy()
        ends = np.clip(1.15 * np.maximum(shares.max(axis=0), 1.4 * value), 0.01, 1)
        cd, cy = np.meshgrid(*(end * np.linspace(0, 0.999, 200) ** 2 for end in ends))
        sign = -1 if effect < 0 else 1
        left = effect - sign * first["bias_scale"] * np.sqrt(cy * cd / (1 - cd))
        grid, entries = (100 * cd, 100 * cy, left), []
        steps = np.array([0.75, 0.5, 0.25, -0.5, -1, -2, -4])
        if levels := sorted({float(f"{level:.2g}") for level in effect * steps} - {0}):
            lines = ax.contour(*grid, levels, colors=GREY, linewidths=0.6, linestyles="-")
            # Each contour is labelled where it crosses the diagonal, as they crowd at the edges.
            along = np.diagonal(left)
            crossings = [np.abs(along - one).argmin() for one in levels]
            spots = [
                (100 * cd[k, k], 100 * cy[k, k]) for k in crossings if cd[k, k] < 0.9 * ends[0]
            ]
            ax.clabel(lines, fmt="%g", fontsize="small", manual=spots or False)
            entries.append((Line2D([], [], color=GREY, linewidth=0.6), "Effect left, at worst"))
        ax.contour(*grid, [0], colors="black", linewidths=2)
        entries.append((Line2D([], [], color="black", linewidth=2), "No effect left"))
        (star,) = ax.plot(100 * value, 100 * value, "k*", markersize=13)
        entries.append((star, f"Robustness value ({value:.1%})"))
        for k, (name, point) in enumerate(zip(marked["benchmark"], 100 * shares, strict=True)):
            style = {"color": line_style(k)["color"], "clip_on": False, "zorder": 3}
            (marker,) = ax.plot(*point, _MARKERS[k], **style)
            entries.append((marker, "As supposed" if pd.isna(name) else f"Like {name}"))
        self._legend(entries, **BESIDE)
        return self
