"""Read a user's subgroups and treatment rules, for the subjects in canonical order."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from .._cohort.order import sum_by_group
from .._tabular.arms import places_among
from .._tabular.cells import distinct_text, read_labels
from .._tabular.frames import to_series
from .._tabular.matching import match_rows
from .._typing import Indices, Mask
from ._encoding import encode
from ._scores import Design
from ._study import Study

_MAX_VALUES = 10  # a number with more distinct values is cut at its quartiles
_MAX_SUBGROUPS = 200
_MAX_ROWS, _LEAVES = 20_000, 4  # of a tree that is to give the labels; its leaves for each
_MAX_Z = 5  # of the difference between the arms in a subgroup's weighted share


def _for_each_subject(values: Any, study: Study, name: str) -> pd.Series:
    if np.shape(values) != (len(study.index),):
        raise ValueError(
            f"{name} must have one value for each of the {len(study.index):,} rows of X; got the "
            f"shape {np.shape(values)}."
        )
    values = match_rows(**{"X": pd.Series(index=study.index), name: values})[1]
    return to_series(values, name).iloc[study.rows].reset_index(drop=True)


def _check_known_before(members: Mask, design: Design, name: str) -> None:
    """Refuse a subgroup that the weights leave far from balanced, as no function of X would be."""
    weights, clusters = design.weights().arms, design.study.baseline.clusters
    shares = np.mean(weights * members, axis=1)
    phi = sum_by_group((weights[0] - weights[1]) * (members - shares.mean()), clusters)
    gap = abs(shares[0] - shares[1])
    if gap > 0.1 and gap > _MAX_Z * np.linalg.norm(phi) / len(members):
        raise ValueError(
            f"{name} picks {shares[0]:.0%} of one arm and {shares[1]:.0%} of the other, even after "
            "weighting. If it was known before treatment, add it to X. If not, no effect can be "
            "estimated from it."
        )


def _check_made_from_x(codes: Indices, study: Study) -> None:
    """Refuse labels that X does not decide, as nothing shows that they came before treatment."""
    table, codes = encode(study.covariates[:_MAX_ROWS]).to_numpy(), codes[:_MAX_ROWS]
    tree = DecisionTreeClassifier(max_leaf_nodes=_LEAVES * (codes.max() + 1), random_state=0)
    if codes.any() and not (table.size and tree.fit(table, codes).score(table, codes) == 1):
        raise ValueError(
            "A few thresholds on the columns of X do not give the labels of by=. If they were "
            "known before treatment, add them to X and pass their name. Subgroups that formed "
            "later, such as by adherence or by the outcome, show effects that are not there."
        )


def read_subgroups(by: Any, design: Design) -> tuple[str, list[tuple[Any, Mask]]]:
    """Return the name of ``by``, and each subgroup's label and members. Blanks form one too."""
    study, in_x = design.study, isinstance(by, str)
    if in_x and by not in study.covariates:
        raise ValueError(f"by={by!r} is not a covariate. They begin {list(study.covariates)[:5]}.")
    name = by if in_x else getattr(by, "name", None) or "subgroup"
    column = study.covariates[by] if in_x else _for_each_subject(by, study, "by")
    column = column.reset_index(drop=True)
    if column.dtype.kind in "iuf" and column.nunique() > _MAX_VALUES:
        cuts = np.unique(column.quantile([0.25, 0.5, 0.75], interpolation="lower"))
        column = pd.cut(column, [-np.inf, *cuts, np.inf])
    elif column.dtype.kind not in "biuf":
        column = read_labels(column, None, [])
    codes, labels = pd.factorize(column, sort=True, use_na_sentinel=False)
    if len(labels) > _MAX_SUBGROUPS:
        raise ValueError(f"by has {len(labels):,} labels, and the limit is {_MAX_SUBGROUPS}.")
    subgroups = [(label, codes == k) for k, label in enumerate(labels)]
    if not in_x:
        for _, members in subgroups:
            _check_known_before(members, design, "by")
        _check_made_from_x(codes, study)
    return name, subgroups


def read_rule(rule: Any, design: Design) -> Mask:
    """Return whom a rule treats. It is a function of the covariates, or its decisions."""
    study = design.study
    if callable(rule):
        rule = rule(study.in_users_order(study.covariates))
    column = _for_each_subject(rule, study, "rule")
    # True always means the treatment, even if the baseline arm happens to be spelled True or 1.
    is_bool = pd.api.types.infer_dtype(column) == "boolean"
    places = places_among(column, [True, False] if is_bool else list(study.arms))
    numbered = (places_among(pd.Series(list(study.arms)), [1, 0]) >= 0).any()
    if (places < 0).any() and not numbered:
        places = places_among(column, [1, 0])
    if (places < 0).any():
        wrong = column[places < 0]
        found = "a blank" if distinct_text(wrong)[0][0] < 0 else repr(wrong.tolist()[0])
        raise ValueError(
            f"A rule gives every subject True (treat) or False, or one of {list(study.arms)}, but "
            f"this one has {found}."
        )
    _check_known_before(places == 0, design, "The rule")
    return places == 0
