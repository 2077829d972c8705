"""Tables of effects: in the population, and in its subgroups."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._typing import Indices, Mask
from ..exceptions import OverlapWarning
from ._aipw import Estimate
from ._population import POPULATIONS
from ._scores import REFUSE_SHARE, WARN_SHARE, Design, Scores
from ._study import MIN_GROUPS, MIN_MEASURED, Study, count_measured
from ._warn import warn

ESTIMATES = ["effect", "std_error", "lower", "upper", "p_value"]


def overlap_problem(design: Design) -> str | None:
    """Say who lacks overlap, if enough do to matter."""
    weights, (treatment, baseline) = design.weights(), design.study.arms
    if (share := design.share_lacking(weights)) <= WARN_SHARE:
        return None
    members = weights.population > 0
    weighted = f" ({share:.0%} by weight)" * bool(np.ptp(weights.population[members]))
    consequence = "their part of the average is an extrapolation, which widens the interval"
    if share > REFUSE_SHARE:
        consequence = "the data cannot tell the average effect"
    narrower = {"all": "'treated' or 'overlap'", "treated": "'overlap'"}.get(design.population)
    return (
        f"The arms do not overlap: for {np.sum(design.lacking.any(axis=0) & members)} of "
        f"{members.sum()} {POPULATIONS[design.population]}{weighted}, similar ones were hardly "
        f"ever given one of {treatment!r} and {baseline!r} and then measured, so {consequence}. "
        "Restrict the cohort to subjects who could have had either"
        + (f", or ask for population={narrower}." if narrower else ".")
    )


def labelled(study: Study, rows: list[tuple[int, dict[str, Any]]], level: float) -> pd.DataFrame:
    """Make a table of (target's number, columns), with the names of the targets and the arms."""
    labels = study.targets.rows.iloc[[j for j, _ in rows]]
    labels = labels.assign(treatment=study.arms[0], baseline=study.arms[1])
    table = pd.concat([pd.DataFrame([row for _, row in rows], labels.index), labels], axis=1)
    table.attrs["confidence_level"] = level
    return table


def target_estimates(
    scores: Scores, members: Any = True, name: str | None = None
) -> list[Estimate | None]:
    """Estimate each target among the members; None, with a warning, where they cannot tell."""
    design, study = scores.design, scores.design.study
    weights, index = design.weights(members), study.targets.rows.index
    usable = (study.usable & count_measured(study, members)[1])[: len(index)]
    among = f" among {name}" if name else ""
    if name and (usable != study.usable[: len(index)]).any():
        grouped = "" if study.baseline.clusters is None else f", from {MIN_GROUPS} groups"
        warn(
            f"No effect can be given{among}: each arm needs {MIN_MEASURED} subjects with a "
            f"measurement{grouped}{', followed for that long' * (study.events is not None)}."
        )
    if name and usable.any() and (share := design.share_lacking(weights)) > WARN_SHARE:
        usable &= share <= REFUSE_SHARE
        result = "the interval is widened" if usable.any() else "no effect can be given"
        warn(f"The arms do not overlap for {share:.0%}{among}, so {result}.", OverlapWarning)
    unmeasured = [scores.share_unmeasured(j, weights).max() * ok for j, ok in enumerate(usable)]
    if max(unmeasured) > WARN_SHARE:
        warn(
            f"For {max(unmeasured):.0%} of one arm{among}, similar subjects were hardly ever "
            f"measured at {index[int(np.argmax(unmeasured))]!r}, so their part of the average is "
            "an extrapolation, which widens the interval.",
            OverlapWarning,
        )
    found = [scores.estimate(j, weights) if ok else None for j, ok in enumerate(usable)]
    if constant := [j for j, one in enumerate(found) if one and np.isnan(one.events.jump)]:
        warn(
            f"Every subject{among} has the same value of {index[constant[0]]!r}, so nothing shows "
            "how far it can vary, and its effect has no interval. Code a yes/no outcome as 0 and 1."
        )
    return found


def estimate_columns(
    estimate: Estimate | None, level: float, ratio: bool = False
) -> dict[str, Any]:
    if estimate is None:
        return dict.fromkeys(ESTIMATES, np.nan)
    if ratio:
        return dict(zip(ESTIMATES, [*estimate.ratio(level), estimate.p_value()], strict=True))
    values = [estimate.effect, estimate.std_error(), *estimate.interval(level), estimate.p_value()]
    return dict(zip(ESTIMATES, values, strict=True))


def is_ratio(scale: str) -> bool:
    """Read the ``scale`` of a summary."""
    if scale not in ("difference", "ratio"):
        raise ValueError(f"scale must be 'difference' or 'ratio', got {scale!r}.")
    return scale == "ratio"


def check_ratio(study: Study) -> None:
    for j in np.flatnonzero(study.targets.outcome[: len(study.targets.rows)] >= 0):
        name, values = study.targets.rows.index[j], study.targets.values[:, j]
        if (values < 0).any():
            raise ValueError(f"{name!r} has negative values, so a ratio of means has no meaning.")
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) == 2 and distinct[0]:
            raise ValueError(
                f"{name!r} is coded {distinct[0]:g} and {distinct[1]:g}, so the ratio of its means "
                "is no risk ratio. Say which is the event, with pos_label=."
            )


def _p_interaction(estimates: list[Estimate | None], ratio: bool) -> float:
    """Return the p-value of Wald's test that the differences, or log ratios, are all equal."""
    effects, influences, variances, dfs = [], [], [], []
    for one in estimates:
        if one is None or np.isnan(one.events.jump) or (ratio and one.means.min() <= 0):
            continue
        k, unit = (one.means[0] / one.means[1], one.means[0]) if ratio else (1.0, 1.0)
        effects.append(np.log(k) if ratio else one.effect)
        influences.append((one.influence[0] - k * one.influence[1]) / unit)
        variances.append((one.std_error(k) / unit) ** 2)
        dfs.append(one.df)
    if (q := len(effects) - 1) < 1:
        return np.nan
    covariance = np.array(influences) @ np.transpose(influences)
    shared = np.count_nonzero(covariance) > q + 1  # some clusters lie in several subgroups
    np.fill_diagonal(covariance, variances)
    contrasts = np.diff(np.eye(q + 1), axis=0)
    gaps = contrasts @ effects
    wald = gaps @ np.linalg.pinv(contrasts @ covariance @ contrasts.T) @ gaps
    if shared:  # Hotelling's test, since the same few clusters give the whole covariance
        df = float(np.mean(dfs))
        return float(stats.f.sf(wald * (df - q + 1) / (df * q), q, df - q + 1))
    precision = 1 / (np.array(variances) + 1e-300)  # Welch's analysis of variance
    spread = np.sum((1 - precision / precision.sum()) ** 2 / dfs) / (q * (q + 2))
    return float(stats.f.sf(wald / q / (1 + 2 * (q - 1) * spread), q, 1 / (3 * spread)))


def effect_table(
    scores: Scores, level: float, ratio: bool, by: tuple[str, list[tuple[Any, Mask]]] | None
) -> pd.DataFrame:
    """Return a row for each target, or for each target and subgroup."""
    study = scores.design.study
    if ratio:
        check_ratio(study)
    name, subgroups = by or (None, [(None, np.ones(len(study.rows), bool))])
    found = [
        target_estimates(scores, rows, name and f"{name} = {label}") for label, rows in subgroups
    ]
    counts = [count_measured(study, members)[0] for _, members in subgroups]
    return tabulate(scores.design, found, counts, level, ratio, by)


def tabulate(
    design: Design,
    found: list[list[Estimate | None]],
    counts: list[Indices],
    level: float,
    ratio: bool,
    by: tuple[str, list[tuple[Any, Mask]]] | None,
) -> pd.DataFrame:
    """Lay out each subgroup's estimates, and its (2, n_targets) numbers of measured subjects."""
    study, rows = design.study, []
    for j, estimates in enumerate(zip(*found, strict=True)):
        test = {"p_interaction": _p_interaction(list(estimates), ratio)} if by else {}
        for one, count in zip(estimates, counts, strict=True):
            means = one.means if one else [np.nan] * 2
            names = ["mean_treatment", "mean_baseline", "n_treatment", "n_baseline"]
            arms = dict(zip(names, [*means, *count[:, j]], strict=True))
            rows.append((j, estimate_columns(one, level, ratio) | test | arms))
    table = labelled(study, rows, level)
    if by:
        name, subgroups = by
        labels = [label for label, _ in subgroups] * len(found[0])
        table.attrs["by"] = f"{name}_subgroup" if name in table else name
        table.insert(0, table.attrs["by"], labels)
    table.attrs |= {"scale": "ratio" if ratio else "difference"}
    table.attrs |= {"population": design.population}
    return table
