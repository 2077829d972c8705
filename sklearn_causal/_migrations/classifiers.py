"""Older formats of the detector, the lasso and the nets."""

from typing import Any

import numpy as np

from .._parts import saved_part


def _layer_from_rules(rules: list[Any]) -> dict[str, Any]:
    """Write rules, each a tuple of (column, threshold, width), as a layer of hypotheses."""
    conditions = [condition for rule in rules for condition in rule]
    columns = np.unique([column for column, _, _ in conditions]).astype(np.intp)
    W, b = np.zeros((len(columns), len(conditions))), np.zeros(len(conditions))
    for k, (column, threshold, width) in enumerate(conditions):
        W[columns == column, k], b[k] = 1 / width, -threshold / width
    membership = np.eye(len(rules)).repeat([len(rule) for rule in rules], axis=0)
    return {"columns": columns, "W": W, "b": b, "membership": membership}


def _hypotheses_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    model = {name: value for name, value in old.items() if name not in ("units", "n_updates")}
    output = np.append(old["coef"], old["intercept"])  # which all members shared
    members = [(_layer_from_rules(rules), output) for rules in old["members"]]
    none = np.empty(0, dtype=np.intp)
    return model | {
        "layer": _layer_from_rules(old["units"]),
        "lines": {"columns": none, "low": 1.0 * none, "high": 1.0 * none, "two_valued": none > 0},
        "order": np.arange(len(old["coef"])),
        "members": members,
        "errors": np.zeros((len(old["units"]) + 1 + 2 * sum(map(len, old["units"])), 0)),
        "replicas": None,
    }


def to_format_2(attributes: dict[str, Any]) -> None:
    """Add the parts that format 1 lacked, each set so that it changes nothing."""
    if "_names_" in attributes:  # any fitted classifier; only the detector could fill gaps
        fill = attributes.pop("_means_", np.full(len(attributes["_names_"]), np.nan))
        attributes["_verdict_limits_"] = 0.2, 0.7
        none = np.empty(0, dtype=np.intp)
        unlimited = np.tile([[-np.inf], [np.inf]], len(fill))
        attributes["_encoding_"] = saved_part(
            "Encoding",
            levels={},
            limits=saved_part("Limits", near=unlimited, real=unlimited, far=unlimited),
            apart=saved_part(
                "Apart", variable=none, low=1.0 * none, high=1.0 * none, share=1.0 * none
            ),
            fill=fill,
            variance=np.zeros(len(fill)),
            flagged=none,
        )
    if "support_" in attributes or ("n_iter_" in attributes and "coef_" in attributes):
        attributes["_evidence_"] = {}  # the detector and the lasso kept only the scores
    if "support_" in attributes:  # a CausalityDetector, which did not note each score's class
        classes = attributes["classes_"]
        known = classes[1:] if len(classes) == 2 else np.array([None])
        attributes["_score_class_"] = known.repeat(len(attributes["support_"]))
    if "_gates_" in attributes or "_models_" in attributes:  # one of the nets
        attributes["history_"] = []
    if "_gates_" in attributes:  # a NonlinearCausalNet
        attributes["_discarded_"] = {}
        for gate in attributes["_gates_"].values():
            gate |= {"chance": 1.0, "errors": np.zeros((3 * len(gate["columns"]) + 2, 0))}
    if "_models_" in attributes:  # a CausalHypothesisNet
        attributes["_coef_"] = np.zeros(attributes["penalty_weights_"].shape)
        attributes["_models_"] = list(map(_hypotheses_from_format_1, attributes["_models_"]))
