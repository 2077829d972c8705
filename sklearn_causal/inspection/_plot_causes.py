"""Pictures of the causes of a label: score against association, and the coefficient path."""

import itertools
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.utils.sparsefuncs import mean_variance_axis

from .._tabular.classes import class_key, read_classes
from .._tabular.frames import check_same_length
from .._tabular.matching import match_subjects
from .._typing import Floats
from .._validation import check_new_variables, check_number, check_training_data, read_measurement
from .._verdicts import score_table
from ._canvas import (
    BESIDE,
    BLUE,
    GREY,
    LITERAL,
    PALE,
    VERMILION,
    Display,
    inches,
    line_style,
    wrapped,
)
from ._wrapped import final_names, transform, unwrap_fitted


def _spreads(X: Any) -> Floats:
    """Return each column's standard deviation."""
    if sparse.issparse(X):
        return np.sqrt(mean_variance_axis(X, axis=0)[1])
    return np.std(X - X[0], axis=0)  # exactly zero for a constant column


def _one_outcome(steps: list[Any], model: Any, X: Any, y: Any, label: Any) -> tuple[Any, Any, Any]:
    """Return the final model's input, y as it reads it, and the class to show, if it has any."""
    check_same_length(X, y)
    # One remote cell, which had no say in the fit, would set its column's spread.
    rows = check_new_variables(model, transform(steps, X))
    seen = model._encoding_.matrix(rows.cautious, rows.complete).astype(np.float64, copy=False)
    if is_regressor(model):
        if label is not None:
            raise ValueError("label names a class to show, but this model is of a measurement.")
        return seen, read_measurement(y), None
    classes = model.classes_.tolist()
    if label is None and len(classes) == 2:
        label = classes[1]
    if not (meant := [one for one in classes if class_key(one) == class_key(label)]):
        raise ValueError(f"Say which class to show: label must be one of {classes}.")
    label, labels = label if label in classes else meant[0], read_classes(y, classes)
    if (positive := labels == label).all() or not positive.any():
        raise ValueError(f"y must have rows both with and without the class {label!r}.")
    return seen, labels, label


def _target(y: Any, label: Any) -> str:
    name = getattr(y, "name", None)
    return str(name or "the outcome") if label is None else f"{name or 'label'} = {label}"


class CausalScoreDisplay(Display):
    """Each column's causal score against its association with the label.

    Make one with :meth:`from_estimator`. Columns far to either side and low down predict the
    label but are unlikely to cause it. A category stands at its most strongly correlated level.

    Parameters
    ----------
    table : DataFrame
        Indexed by column name, with ``causal_score``, ``verdict`` and ``correlation``.
    target : str
        The label's name, for the axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_causal import CausalityDetector
    >>> from sklearn_causal.datasets import make_health_records
    >>> from sklearn_causal.inspection import CausalScoreDisplay
    >>> data = make_health_records(1000, 50, random_state=0)
    >>> detector = CausalityDetector("pairwise").fit(data.X, data.y)
    >>> display = CausalScoreDisplay.from_estimator(detector, data.X, data.y)
    """

    def __init__(self, table: pd.DataFrame, *, target: str = "the label") -> None:
        self.table = table
        self.target = target

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        label: Any = None,
        n_labels: int = 12,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model's causal scores.

        Parameters
        ----------
        estimator : estimator
            A fitted CausalityDetector or causal lasso, or a Pipeline or search that ends
            in one.
        X, y : array-like
            The rows and labels in which to measure association. X may be sparse.
        label : class label, default=None
            The class to correlate with; by default the second of two. Past two classes, a
            CausalityDetector has one score for them all.
        n_labels, ax
            As in :meth:`plot`.

        Returns
        -------
        display : CausalScoreDisplay
            The values and their picture.
        """
        steps, model = unwrap_fitted(estimator, "causal_scores_", "scores_std_")
        X, y = match_subjects(X=X, y=y)
        seen, labels, label = _one_outcome(steps, model, X, y, label)
        outcome = labels if label is None else labels == label
        kind = "causal_scores" if hasattr(model, "causal_scores_") else "scores"
        scores, std = (np.atleast_2d(getattr(model, kind + end)) for end in ("_", "_std_"))
        k = model.classes_.tolist().index(label) if len(scores) > 1 else 0
        if np.isnan(scores).all():
            raise ValueError("This model was given its penalty_weights, so it has no scores.")
        # Centring the outcome is enough, so sparse columns stay sparse.
        covariance = (outcome - outcome.mean()) @ seen / len(outcome)
        spread = _spreads(seen) * outcome.std()
        correlation = covariance / np.where(spread > 0, spread, np.inf)
        # A category is one point, at its most strongly correlated level.
        names = final_names(steps, model, X)
        by_variable = pd.Series(np.abs(correlation)).groupby(model._encoding_.of_column(len(names)))
        strongest = by_variable.idxmax().to_numpy()
        homes = model._encoding_.homes(len(names))
        own = homes[strongest] if kind == "causal_scores" else slice(None)
        evidence = {
            name: np.atleast_2d(each)[k, own]
            for name, each in getattr(model, "_evidence_", {}).items()
        }
        table = pd.DataFrame(
            score_table(scores[k, own], std[k, own], model._verdict_limits_, evidence)
            | {"correlation": correlation[strongest]},
            pd.Index(names, name="feature"),
        )
        return cls(table, target=_target(y, label)).plot(ax, n_labels=n_labels)

    def plot(self, ax: Any = None, *, n_labels: int = 12) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        n_labels : int, default=12
            How many of the most associated columns to name, from above and below 0.5 in turn.

        Returns
        -------
        display : CausalScoreDisplay
            This object.
        """
        check_number("n_labels", n_labels, 0, integer=True)
        ax = self._axes(ax, f"Correlation with {self.target}", "Probability of being a cause")
        ax.axhline(0.5, color=PALE, linewidth=1, zorder=0)
        ax.axvline(0, color=PALE, linewidth=1, zorder=0)
        entries = []
        for verdict, colour, marker in [
            ("likely cause", BLUE, "^"),
            ("undetermined", "#888888", "o"),
            ("likely not a cause", VERMILION, "v"),
        ]:
            if len(rows := self.table[self.table["verdict"] == verdict]):
                points = rows["correlation"], rows["causal_score"]
                dots = ax.scatter(*points, color=colour, marker=marker, alpha=0.8, linewidth=0)
                entries.append((dots, f"{verdict.capitalize()} ({len(rows):,})"))
        ax.margins(x=0.15)
        ax.set(ylim=(-0.1, 1.1), yticks=np.linspace(0, 1, 5))
        self._legend(entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
        ranked = self.table.sort_values("correlation", key=np.abs, ascending=False, kind="stable")
        turn = ranked.groupby((ranked["causal_score"] > 0.5).to_numpy()).cumcount().to_numpy()
        named = ranked.iloc[np.argsort(turn, kind="stable")[:n_labels]]
        _name_points(ax, named, self.table[["correlation", "causal_score"]].to_numpy())
        return self


def _name_points(ax: Any, named: pd.DataFrame, points: Floats) -> None:
    """Put each name at the nearest spot that is inside the axes and clear of names and points.

    A name that would cover another wherever it went is left out.
    """
    ax.figure.canvas.draw()  # settles the layout
    dots, frame = ax.transData.transform(points), ax.get_window_extent()
    taken: list[Any] = []
    spots = list(itertools.product([0, 11, -11, 22, -22, 33, -33, 44, -44], [7, -7, 25, -25]))
    spots.sort(key=lambda spot: np.hypot(*spot))
    leader = {"arrowstyle": "-", "color": PALE, "linewidth": 0.7, "shrinkA": 0, "shrinkB": 3}
    for name, row in named.iterrows():
        at = row["correlation"], row["causal_score"]
        options = {"textcoords": "offset points", "fontsize": "small", "va": "center"}
        short = wrapped(name, 0.3 * inches(ax)[0], max_lines=1, size=8)
        text = ax.annotate(short, at, (0, 0), **options, **LITERAL)
        text.set_in_layout(False)
        tried = []
        for up, right in spots:
            text.set(position=(right, up), ha="left" if right > 0 else "right")
            box = text.get_window_extent().padded(2)
            outside = not (frame.contains(*box.min) and frame.contains(*box.max))
            clash = (outside + box.count_overlaps(taken), box.padded(2).count_contains(dots))
            tried.append((clash, up, right, box))
            if clash == (0, 0):
                break
        _, up, right, box = min(tried, key=lambda spot: spot[0])
        if box.padded(-2).count_overlaps(taken):
            text.remove()
            continue
        text.set(position=(right, up), ha="left" if right > 0 else "right")
        ax.annotate("", at, (right, up), textcoords="offset points", arrowprops=leader)
        taken.append(box)


class CoefficientPathDisplay(Display):
    """The causal lasso's coefficients as its penalty decreases.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    path : DataFrame
        A row for each alpha, largest first, and a column for each feature: its coefficient for one
        standard deviation.
    alpha : float, default=None
        The value to mark as the model's.
    target : str
        The class or the measurement, for the axis.
    odds : bool, default=True
        Whether the coefficients are log odds, or else changes in a measurement.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn_causal import CausalLassoClassifier
    >>> from sklearn_causal.inspection import CoefficientPathDisplay
    >>> X, y = make_classification(n_features=4, random_state=0)
    >>> lasso = CausalLassoClassifier(penalty_weights=[1, 1, 2, 2]).fit(X, y)
    >>> CoefficientPathDisplay.from_estimator(lasso, X, y).path.shape
    (50, 4)
    """

    def __init__(
        self,
        path: pd.DataFrame,
        *,
        alpha: float | None = None,
        target: str = "the label",
        odds: bool = True,
    ) -> None:
        self.path = path
        self.alpha = alpha
        self.target = target
        self.odds = odds

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        alphas: ArrayLike | int = 50,
        sample_weight: ArrayLike | None = None,
        label: Any = None,
        n_labels: int = 7,
        ax: Any = None,
    ) -> Self:
        """Follow a fitted lasso along alpha with its own penalty weights, and draw that.

        Parameters
        ----------
        estimator : estimator
            A fitted causal lasso of either kind, or a Pipeline or search that ends in one.
        X, y : array-like
            The rows and labels that it was fitted on. X may be sparse.
        alphas, sample_weight
            As in :func:`~sklearn_causal.linear_model.causal_lasso_path`.
        label : class label, default=None
            The class whose log odds to show; by default the second of two.
        n_labels, ax
            As in :meth:`plot`.

        Returns
        -------
        display : CoefficientPathDisplay
            The values and their picture.
        """
        from ..linear_model._lasso import CausalLasso
        from ..linear_model._path import lasso_path

        check_number("n_labels", n_labels, 0, integer=True)
        steps, model = unwrap_fitted(estimator, "alpha_")
        if not isinstance(model, CausalLasso):
            raise TypeError(f"This needs a causal lasso, and got a {type(model).__name__}.")
        X, y, sample_weight = match_subjects(X=X, y=y, sample_weight=sample_weight)
        seen, labels, label = _one_outcome(steps, model, X, y, label)
        classes = [None] if label is None else model.classes_.tolist()
        if label is not None:
            if set(labels) != set(classes):
                raise ValueError(f"y must have the classes seen in fit, {classes}.")
            labels = pd.Categorical(labels)
        class_weight = getattr(model, "class_weight", None)
        data = check_training_data(
            clone(model), seen, labels, sample_weight, class_weight=class_weight, flag_gaps=False
        )
        options = model.standardize, model.tol, model.max_iter, model.n_jobs
        weights = np.atleast_2d(model._whole("penalty_weights_"))[:, data.variables.of_column]
        grid, coefs, _ = lasso_path(data, weights, alphas, *options)
        coefs = coefs[..., : data.n_own, :]
        k = classes.index(label)
        own = coefs[k] if coefs.ndim == 3 else coefs if k == len(classes) - 1 else -coefs
        names = model._encoding_.names(np.array(final_names(steps, model, X), dtype=object))
        path = pd.DataFrame(own.T * _spreads(seen), pd.Index(grid, name="alpha"), list(names))
        alpha = np.broadcast_to(model.alpha_, len(classes))[k]
        display = cls(path, alpha=float(alpha), target=_target(y, label), odds=label is not None)
        return display.plot(ax, n_labels=n_labels)

    def plot(self, ax: Any = None, *, n_labels: int = 7) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, on a new figure.
        n_labels : int, default=7
            How many columns to name: the largest at the model's alpha, then the next to enter.

        Returns
        -------
        display : CoefficientPathDisplay
            This object.
        """
        check_number("n_labels", n_labels, 0, integer=True)
        what = f"{'Log odds of' if self.odds else 'Change in'} {self.target}"
        ax = self._axes(ax, "Penalty (alpha)", f"{what}\nfor one standard deviation")
        alphas, coefs = self.path.index.to_numpy(), self.path.to_numpy()
        size = np.abs(coefs[np.argmin(np.abs(alphas - (self.alpha or 0)))])
        active = np.count_nonzero(coefs, axis=0)
        order = np.lexsort([-np.abs(coefs[-1]), -active, -size])[: np.count_nonzero(active)]
        entries = []
        for k, j in enumerate(order[:n_labels]):
            (line,) = ax.plot(alphas, coefs[:, j], zorder=3, **line_style(k))
            entries.append((line, str(self.path.columns[j])))
        if len(rest := order[n_labels:]):
            # One line with breaks, since thousands of separate ones are slow to draw.
            broken = np.vstack([coefs[:, rest], np.full(len(rest), np.nan)]).T.ravel()
            steps = np.tile(np.append(alphas, np.nan), len(rest))
            (line,) = ax.plot(steps, broken, color=PALE, linewidth=0.7)
            entries.append((line, f"{len(rest):,} more"))
        ax.axhline(0, color=GREY, linewidth=0.7)
        if self.alpha:
            entries.append((ax.axvline(self.alpha, color=GREY, linewidth=1), "The model's alpha"))
        ax.set_xscale("log")
        ax.xaxis.set_inverted(True)
        self._legend(entries, **BESIDE)
        return self
