"""Older formats of CFODERegressor."""

from typing import Any

import numpy as np

Attributes = dict[str, Any]


def _propensity_from_format_1(old: Attributes, limits: Any) -> Attributes:
    """Write a ridge regression on the summary and its components as a regression with no terms."""
    n_summary, n_components = old["axes"].shape
    return {
        "axes": {"major": old["axes"], "minor": np.empty((n_summary, 0))},
        "score": {
            "columns": np.r_[:n_summary, -n_components:0],
            "terms": [],
            "coef": old["coef"],
            "intercept": -old["centre"] @ old["coef"],
        },
        "intercept": old["intercept"],
        "one_against_rest": False,
        "levels": np.arange(len(old["shares"]), dtype=float),
        "shares": old["shares"],
        "spread": old["spread"],
        "limits": limits,
        "follow_up": None,
        "measured_share": 1.0,
    }


def to_format_2(attributes: Attributes) -> None:
    """Add the parts that format 1 lacked, each set so that it changes nothing."""
    if "_model_" not in attributes:  # which only a CFODERegressor has
        return
    attributes["_column_labels_"] = attributes.get("feature_names_in_")
    attributes["_outcome_labels_"] = None
    model = attributes["_model_"] = dict(attributes["_model_"])
    support, assignment = dict(model["support"]), model.pop("assignment")
    limits, (n_arms, _, n_outcomes) = support.pop("limits"), support["guessed"].shape
    n_columns = len(support["constant"])
    no_gaps = {"edges": np.empty((0, 4)), "reach": np.array([-np.inf, np.inf]), "scale": 1.0}
    model |= {
        "codes": {"far": [np.empty(0)] * n_columns, "sites": [np.empty(0)] * limits.shape[2]},
        "chosen": [{"terms": [], "centre": np.empty(0)}] * n_outcomes,
        "calibration": [
            c | {"unlikely_arm": 0.0, "disagreement": 0.0} for c in model["calibration"]
        ],
        "dropout": [None] * n_outcomes,
        "propensity": assignment and _propensity_from_format_1(assignment, limits),
        "support": support
        | {
            "doses": no_gaps,
            "times": [no_gaps] * n_outcomes,
            "times_by_arm": [[no_gaps] * n_arms] * n_outcomes,
        },
    }
