"""Older formats of CFODERegressor."""

from typing import Any

import numpy as np

from .._parts import saved_part

Saved = dict[str, Any]

_RENAMED_LAYERS = {
    "encoder.recall": "encoder.reconstruct",
    "dynamics.clock": "drift.time",
    "dynamics.push": "drift.control_input",
    "dynamics.": "drift.",
    "read_out": "linear_head",
    "scale": "other_head",
}


def _treatment(old: Saved | None) -> Saved:
    if old is None:
        return saved_part("NoTreatment")
    if old["arms"]:
        return saved_part("Arms", name=old["name"], arms=old["arms"], ordered=old["ordered"])
    return saved_part(
        "Dose", name=old["name"], dose_range=old["doses"], degree=old["degree"], warp=old["crowd"]
    )


def _propensity(old: Saved, limits: Any) -> Saved:
    """Write a ridge regression on the summary and its components as a regression with no terms."""
    n_summary, n_components = old["axes"].shape
    return saved_part(
        "Propensity",
        **{name: old[name] for name in ("intercept", "shares", "spread")},
        axes=saved_part("Axes", major=old["axes"], minor=np.empty((n_summary, 0))),
        score=saved_part(
            "Regression",
            columns=np.r_[:n_summary, -n_components:0],
            terms=[],
            coef=old["coef"],
            intercept=-old["centre"] @ old["coef"],
        ),
        one_against_rest=False,
        levels=np.arange(len(old["shares"]), dtype=float),
        limits=limits,
        follow_up=None,
        measured_share=1.0,
    )


def _networks(old: Saved) -> Saved:
    """Return the architecture and the weights. Each outcome's guide becomes a skip connection."""
    sizes, weights = old["architecture"], {}
    for name, weight in old["weights"].items():
        for before, after in _RENAMED_LAYERS.items():
            name = after + name.removeprefix(before) if name.startswith(before) else name
        weights[name] = weight
    weights["skip"] = np.zeros((sizes["n_variables"], sizes["latent"]), np.float32)
    for k, (variable, _) in enumerate(sizes["guides"][: sizes["latent"]]):
        if variable >= 0:
            weights["skip"][variable, k] = 1
    if fixed := sizes["output_scale"] is not None:  # the layer was there, but not used
        weights["other_head.weight"] = weights["other_head.weight"][..., :0]
    kept = "members refinements latent width diffusion n_variables n_history_knots n_outcomes"
    architecture = saved_part(
        "Architecture",
        **{name: sizes[name] for name in kept.split()},
        encoder="curves",
        n_static=sizes["n_inputs"] - 2 * sizes["n_variables"] * sizes["n_history_knots"],
        n_controls=sizes["n_code"],
        n_parameters=1 if fixed else 2,
    )
    return {"architecture": architecture, "weights": weights}


def _latent_model(old: Saved, treatments: Saved | None) -> Saved:
    support, knots = old["support"], old["outcomes"]["knots"]
    (n_arms, _, n_outcomes), limits = support["guessed"].shape, support["limits"]
    none, everywhere = [np.empty(0)], np.array([-np.inf, np.inf])
    no_gaps = saved_part("Gaps", edges=np.empty((0, 4)), extent=everywhere, scale=1.0)
    curves = saved_part("Curves", **old["scaling"]["curves"])
    ends = knots if len(knots) > 1 else np.append(knots / 2, knots)
    return saved_part(
        "LatentModel",
        codes=saved_part(
            "Codes", far=none * len(support["constant"]), sites=none * limits.shape[2]
        ),
        scaling=saved_part("Scaling", **old["scaling"] | {"curves": curves}),
        treatment=_treatment(treatments),
        propensity=old["assignment"] and _propensity(old["assignment"], limits),
        balanced=True,
        own_history=old["own"],
        support=saved_part(
            "Support",
            constant=support["constant"],
            span=old["outcomes"]["span"],
            unobserved=support["guessed"],
            doses=no_gaps,
            times=[no_gaps] * n_outcomes,
            times_by_arm=[[no_gaps] * n_arms] * n_outcomes,
        ),
        grid=saved_part("TimeGrid", knots=knots, ends=ends),
        brownian=old["brownian"],
        **_networks(old),
    )


def _outcome(old: Saved, k: int) -> Saved:
    fitted, (mean, std) = old["calibration"][k], old["usual_gaps"]
    names = "mse", "learned", "members", "course", "gp", "linear"
    multipliers = dict(zip(names, fitted["multipliers"].tolist(), strict=True))
    return saved_part(
        "Outcome",
        inputs=saved_part(
            "LinearInputs",
            terms=[],
            term_means=np.empty(0),
            missing_mean=mean,
            missing_std=std,
            kernel=None,
        ),
        linear=saved_part("LinearModel", **old["linear"][k]),
        calibration=saved_part(
            "Calibration",
            **{name: fitted[name] for name in ("weight", "quantiles", "noise")},
            multipliers=saved_part("Multipliers", **multipliers),
            mse=old["usual_error"][:, k],
            rarity_power=0.9,
            epistemic_paths=False,
            intercept_share=fitted["lasting"],
            ar1_share=fitted["fading"],
            time_scale=fitted["memory"],
            arm_correlation=float(old["likeness"][k]),
            unlikely_arm=0.0,
            disagreement=0.0,
        ),
        dropout=None,
    )


def _gaussian_outcomes(old: Saved) -> Saved:
    scale = {name: old["outcomes"][name] for name in ("mean", "spread", "fill")}
    residuals = [
        saved_part(
            "ResidualModel",
            length_scale=layer["scale"],
            centres=layer["centres"],
            coef=np.concatenate([shift, layer["coef"]]),
            explained=layer["explained"],
        )
        for shift, layer in zip(old["shift"], old["last_layers"], strict=True)
    ]
    return saved_part(
        "GaussianOutcomes",
        scale=saved_part(
            "OutcomeScale",
            **scale,
            fixed_std=old["architecture"]["output_scale"],
            families=[saved_part("Family") for _ in old["calibration"]],
        ),
        residuals=residuals,
        outcomes=[_outcome(old, k) for k in range(len(old["calibration"]))],
        correlation_root=old["outcome_correlation"],
    )


def to_format_2(attributes: Saved) -> None:
    """Split the model into its parts. Those that format 1 lacked are set to change nothing."""
    if "_treatments_" not in attributes:  # which only a fitted CFODERegressor has
        return
    old, schema = attributes["_model_"], attributes["_schema_"]
    layout = saved_part("Layout", **schema["layout"])
    attributes["_schema_"] = saved_part("Schema", **schema | {"layout": layout})
    attributes["_model_"] = saved_part(
        "Model",
        latent=_latent_model(old, attributes.pop("_treatments_")),
        outcomes=_gaussian_outcomes(old),
        seed=old["seed"],
    )
    attributes["family"], attributes["pos_labels_"] = "gaussian", {}
    attributes["family_"] = dict.fromkeys(attributes["outcome_names_"], "gaussian")
    attributes["bounds_"] = dict.fromkeys(attributes["outcome_names_"], (-np.inf, np.inf))
    attributes["_column_labels_"] = attributes.get("feature_names_in_")
    attributes["_outcome_labels_"], attributes["history_"] = None, []
