"""Query the model inside a Pipeline or a search with treatments and times as X spells them."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._layout import find_treatment, is_time_column, outcome_cells, visit_times
from .._tabular.arms import choose_contrast, places_among, read_arms, spelled_as
from .._tabular.cells import read_numbers
from .._tabular.frames import (
    as_frame,
    check_one_or_each,
    check_same_length,
    take,
    text_labels,
    to_pandas,
)
from .._tabular.matching import match_columns, match_rows
from .._tabular.yes_no import read_outcome_table
from .._typing import Floats, Indices
from .._unwrap import unwrap
from .._validation import column_names, table_columns
from ._frames import numbers, with_column


def unwrap_fitted(estimator: Any, *needs: str) -> tuple[list[Any], Any]:
    """Unwrap a fitted estimator, whose final model must have one of the attributes needed."""
    steps, final = unwrap(estimator)
    check_is_fitted(estimator)
    if not any(hasattr(final, name) for name in needs):
        raise TypeError(
            f"This needs a model with {' or '.join(needs)}, which {type(final).__name__} lacks."
        )
    return steps, final


def transform(steps: list[Any], X: Any) -> Any:
    """Pass X through the transformers."""
    for step in steps:
        X = step.transform(X)
    return X


def final_names(steps: list[Any], final: Any, X: Any) -> list[Any]:
    """Name the columns that reach the final model."""
    for known in ("feature_names", "feature_names_in_"):
        if (names := getattr(final, known, None)) is not None:
            return list(names)
    if not steps and hasattr(final, "_names_"):
        return list(final._names_)
    labels = table_columns(X)
    names = column_names(np.shape(X)[1], None) if labels is None else labels
    for step in steps:
        if not hasattr(step, "get_feature_names_out"):
            raise ValueError(
                f"The step {type(step).__name__} does not name its output. Give it "
                "feature_names_out='one-to-one', or give the last step feature_names."
            )
        names = step.get_feature_names_out(np.array(list(map(str, names)), dtype=object))
    return list(names)


class Subjects:
    """The rows of a raw X, as the trajectory model at the end of an estimator sees them."""

    def __init__(self, estimator: Any, X: Any, treatment_column: str | int | None = None) -> None:
        self.steps, self.model = unwrap_fitted(estimator, "predict_effect")
        if not self.steps and not hasattr(self.model, "feature_names_in_"):
            X = match_columns(X, getattr(self.model, "_column_labels_", None))
        self.estimator = estimator
        self.X, self.frame, self._named = X, as_frame(X), treatment_column

    @property
    def place(self) -> int:
        """The treatment's column in the raw X."""
        if hasattr(self.model, "decision_visits_"):
            raise TypeError(
                f"This is for a single treatment decision, and {type(self.model).__name__} has one "
                "at each visit. Use compare_plans, PlanDisplay or the model's predict_effect."
            )
        inner, names = self.model.treatment_column_, self.frame.columns.tolist()
        if inner is None:
            raise ValueError(
                "This model was fitted without a treatment. Name the column 'treatment' or set "
                "its treatment_column; in a Pipeline, keep the column names with "
                "set_output(transform='pandas')."
            )
        if self._named is not None and (place := find_treatment(names, self._named)) >= 0:
            return place
        # A ColumnTransformer puts "step__" before the names of its columns.
        for name in (inner, inner.split("__", 1)[-1], inner.split("__")[-1]):
            if name in names:
                return names.index(name)
        raise ValueError(
            f"The model's treatment is {inner!r}, which is not a column of X. For subjects not "
            "yet treated, add it and leave it blank. If a Pipeline renames it, name the column "
            "that it is made from with treatment_column=."
        )

    @property
    def given(self) -> pd.Series:
        """The treatments recorded in X."""
        return self.frame.iloc[:, self.place]

    def arms(self) -> tuple[list[Any], bool]:
        """Return the model's arms in raw units, as far as known, and whether they are ordered.

        An order comes from the fit or from the numbers themselves, never from the dtype of X: the
        same question must not have opposite answers for two ways of storing a table.
        """
        place, arms = self.place, self.model.arms_ or []
        are_numbers = not any(isinstance(arm, str) for arm in arms)
        own = arms, are_numbers or self.model._model_.latent.treatment.ordered
        if not self.steps:
            return own
        in_x, ranked = read_arms(self.frame.iloc[:, place])
        kept = (places_among(pd.Series(in_x), arms) >= 0).all()
        # Ascending numbers may be an encoder's codes, even if the raw arms are the same numbers.
        if kept and (not are_numbers or arms != sorted(arms)):
            return own
        if len(in_x) != len(arms):
            return [], False
        # The Pipeline has recoded the arms, so the model cannot say if their labels had an order.
        if any(isinstance(arm, str) for arm in in_x):
            return in_x, False
        return sorted(in_x), not ranked or in_x == sorted(in_x)

    def contrast(self, treatment: Any, baseline: Any) -> tuple[Any, Any]:
        """Fill in the two treatments to compare."""
        return choose_contrast(*self.arms(), treatment, baseline)

    def under(self, treatment: Any = None) -> Any:
        """Return the final model's input, with everyone given a treatment, or their own."""
        X = self.X if self.steps else to_pandas(self.X)
        if treatment is not None:
            check_one_or_each(self.X, len(self.frame), treatment, "treatment")
            spelled = treatment if np.ndim(treatment) else spelled_as(self.given, treatment)
            X = with_column(X, self.place, spelled)
        X = transform(self.steps, X)
        if self.steps:
            _check_times_kept(self.frame, as_frame(X))
        return X

    def compared(self, treatment: Any, baseline: Any) -> tuple[Any, Any]:
        """Return the final model's inputs under two treatments, which differ in nothing else."""
        one, other = self.under(treatment), self.under(baseline)
        first, second, name = as_frame(one), as_frame(other), self.model.treatment_column_
        if moved := [c for c in first if c != name and not first[c].equals(second[c])]:
            raise ValueError(
                f"The Pipeline derives {moved[0]!r} from the treatment, which the model would "
                "take for history. Let the treatment reach the model as one column."
            )
        if first[name].equals(second[name]) and not (np.ndim(treatment) or np.ndim(baseline)):
            raise ValueError(
                f"The model's column {name!r} is the same under {treatment!r} and {baseline!r} "
                f"in {self.given.name!r}. Check treatment_column, and the steps of the Pipeline."
            )
        return one, other

    def question(self, treatment: Any, baseline: Any) -> tuple[Any, Any, Any]:
        """Return the final model's input, and the two treatments as that model spells them."""
        if not self.steps:
            return self.X, treatment, baseline
        inputs = self.compared(treatment, baseline)
        # A Pipeline may recode the treatments, so read them back from the model's own inputs.
        first, second = (as_frame(seen)[self.model.treatment_column_].tolist() for seen in inputs)
        return inputs[0], first, second

    def row_of(self, subject: Any) -> Indices:
        """Return the position of a label of X's index, as an array of one."""
        row = np.flatnonzero(self.frame.index.isin([subject]))
        if len(row) != 1:
            raise ValueError(f"subject={subject!r} names {len(row)} rows of X, and must name one.")
        return row

    def futures(self, subject: Any, treatments: Any) -> tuple["Subjects", list[Any], str]:
        """Return one subject, each (label, treatment) to draw for them, and a title."""
        one = Subjects(self.estimator, take(self.X, self.row_of(subject)), self._named)
        if treatments is None and self.model.treatment_column_ is None:
            return one, [("Predicted", None)], f"Subject {subject}"
        options, given = self.arms()[0] if treatments is None else treatments, one.given
        if np.ndim(options) != 1 or not len(options):
            raise ValueError("List the arms or doses to draw, as in treatments=[0, 1].")
        had = f", given {given.name} = {given.iloc[0]}" if given.notna().all() else ""
        return one, [(f"{given.name} = {arm}", arm) for arm in options], f"Subject {subject}{had}"

    def cells(self) -> tuple[list[str], Floats]:
        """Return the outcome in each column of y, and each subject's time of it."""
        usual = self.model.outcome_times_
        cells = outcome_cells(self.model.outcome_columns_, len(usual))
        exact = visit_times(self.frame, [visit for _, visit in cells], usual)
        return [name for name, _ in cells], np.where(np.isnan(exact), usual, exact)

    def outcomes(self, y: Any) -> Floats:
        """Return the subjects' y, with its columns in the order seen in fit."""
        check_same_length(self.X, y)
        y = match_rows(X=self.X, y=y)[1]
        if not self.model.outcome_columns_:
            y = match_columns(y, getattr(self.model, "_outcome_labels_", None), "y")
        table, _ = read_outcome_table(y, self.pos_labels)
        expected = self.model.outcome_columns_
        named = expected and text_labels(y)
        if table.shape[1] != len(self.model.outcome_times_) or (
            named and set(table) != set(expected)
        ):
            raise ValueError(f"y has the columns {list(table)}, which are not those seen in fit.")
        return numbers(table[expected] if named else table)

    @property
    def pos_labels(self) -> dict[str, Any]:
        """The label that the model counts, for each outcome that it was given as text."""
        return getattr(self.model, "pos_labels_", {})

    def outcome(self, name: str | None) -> str:
        """Return the outcome that the user named, or the only one."""
        names = self.model.outcome_names_
        if name in names or (name is None and len(names) == 1):
            return names[0] if name is None else name
        raise ValueError(f"outcome must be one of {names}, got {name!r}.")


def _check_times_kept(raw: pd.DataFrame, seen: pd.DataFrame) -> None:
    for name in filter(is_time_column, raw):
        if name not in seen or not np.allclose(
            read_numbers(raw[name]), read_numbers(seen[name]), rtol=1e-6, atol=0, equal_nan=True
        ):
            raise ValueError(
                f"The Pipeline {'alters' if name in seen else 'drops or renames'} the time column "
                f"{name!r}, so the model's times are not yours. Pass time columns through as they "
                "are, with pandas output and verbose_feature_names_out=False."
            )
