"""CFODERegressor with default settings, where both potential outcomes are known.

Run ``python benchmarks/trajectories_simulated.py PART [--seeds 0 1]``, with PART one of:

systems    the paper's three systems, clean and as in a clinic; its Table 1, Figures 5, 6, 8 and 9
studies    a dose, three arms, two outcomes and irregular times (simulators.py)
mean       why the mean effect is off on the noisy cardiovascular system
gaps       effects at visits that were skipped
published  as_published() beside the default
ablations  the effect error without each part of the model; the paper's Table 2
"""

import argparse
import functools
import time
import warnings

import numpy as np
import pandas as pd
from outcome_peers import Peer
from scipy.special import expit, logit, ndtr
from simulators import COURSES, SIMULATORS, skipped_visits, weak_effect
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import average_precision_score

from sklearn_causal import CFODERegressor, datasets, inspection
from sklearn_causal.exceptions import OverlapWarning
from sklearn_causal.metrics import false_discovery_curve

TRAIN, TEST = slice(750), slice(750, 1750)
CLINIC = {"noise": 0.05, "missing": 0.5}
SYSTEMS = {
    f"{name}{suffix}": (getattr(datasets, f"make_{name}"), options)
    for suffix, options in [("", {}), (", clinic", CLINIC)]
    for name in ("oscillator", "cardiovascular", "dexamethasone")
}


def system(name, seed):
    make, options = SYSTEMS[name]
    return make(TEST.stop, random_state=seed, **options)


def fitted(data, seed, **settings):
    return CFODERegressor(random_state=seed, **settings).fit(data.X[TRAIN], data.y[TRAIN])


def errors(model, data):
    """Mean absolute errors against the noise-free truth, as in the paper's Table 1."""
    X, rows = data.X[TEST], np.arange(1000)
    arm = X["treatment"].to_numpy(int)
    miss = (
        np.stack([model.predict(X, treatment=a) for a in (0, 1)]) - data.potential_outcomes[:, TEST]
    )
    parts = {
        "factual": miss[arm, rows],
        "other arm": miss[1 - arm, rows],
        "effect": miss[1] - miss[0],
    }
    return {name: np.abs(part).mean() for name, part in parts.items()}


def uncertainty(model, data, noise, seed):
    X, truth, rows = data.X[TEST], data.potential_outcomes[:, TEST], np.arange(1000)
    arm, true_effect = X["treatment"].to_numpy(int), truth[1] - truth[0]
    measured = truth + noise * np.random.default_rng(seed).standard_normal(truth.shape)
    lower, upper = np.stack([model.predict_interval(X, treatment=a) for a in (0, 1)], axis=1)
    inside = (lower <= measured) & (measured <= upper)
    effect, std = model.predict_effect(X, return_std=True)
    miss = np.abs(effect - true_effect)

    def kept(doubt):
        return miss[np.argsort(doubt)[:500]].mean() / miss.mean()

    # A benefit is an effect above the median one, so that half of the subjects have it.
    bar = np.median(true_effect[:, -1])
    gain, true_gain, last_std = effect[:, -1] - bar, true_effect[:, -1] - bar, std[:, -1]
    curve = functools.partial(
        false_discovery_curve, true_gain, gain, last_std, greater_is_better=True
    )
    by_decision, (share, false, _) = curve(), curve(rank_by="uncertainty")
    # What the half with the least deviation should show, were the model's probabilities exact.
    narrow = (last_std <= np.median(last_std)) & (gain > 0)
    history = [name for name in X if "@" in name]
    strange = X.assign(**{name: X[name] + 3 * X[name].std() for name in history})
    usual, far = (model.predict_uncertainty(table, kind="epistemic") for table in (X, strange))
    return {
        "cover given": inside[arm, rows].mean(),
        "cover other": inside[1 - arm, rows].mean(),
        "cover effect": np.mean(miss < 1.645 * std),
        "surest half": kept(std.mean(1)),
        "propensity half": kept(np.abs(data.propensity[TEST] - 0.5)),
        "AP probability": average_precision_score(true_gain > 0, gain / last_std),
        "AP point": average_precision_score(true_gain > 0, gain),
        "FDR all": false[-1],
        "FDR surest half": by_decision[1][np.searchsorted(by_decision[0], 0.5)],
        "FDR narrow half": false[np.searchsorted(share, 0.5)],
        "as foreseen": ndtr(-gain / last_std)[narrow].mean(),
        "strange / usual": np.median(far / usual),
    }


def on_systems(seed):
    for name, (_, options) in SYSTEMS.items():
        data, start = system(name, seed), time.process_time()
        model = fitted(data, seed)
        row = {"fit seconds": time.process_time() - start, **errors(model, data)}
        for kind in ["ridge", "extra trees"] + ["Gaussian process"] * (name == "oscillator"):
            peer = Peer(kind, per_arm=True).fit(data.X[TRAIN], data.y[TRAIN])
            row[kind] = errors(peer, data)["effect"]
        yield name, row | uncertainty(model, data, options.get("noise", 0), seed)


def study_errors(model, data):
    """Errors of the effects, (contrasts, n, columns), in each outcome's standard deviations."""
    X, outcome = data.X[TEST], np.array([name.partition("@")[0] for name in data.y])
    scale = np.array([np.nanstd(data.y.to_numpy()[:, outcome == name]) for name in outcome])
    miss = [
        model.predict(X, treatment=a)
        - model.predict(X, treatment=b)
        - (data.truth(a) - data.truth(b))[TEST]
        for a, b in data.contrasts
    ]
    return np.array(miss) / scale, scale


def on_studies(seed):
    for name, make in SIMULATORS.items():
        data = make(TEST.stop, seed)
        model, X, y = fitted(data, seed), data.X[TEST], data.y[TEST]
        miss, scale = study_errors(model, data)
        row = {"effect": np.abs(miss).mean(), "PEHE": np.sqrt(np.mean(miss**2))}
        for kind in ("boosted trees", "extra trees"):  # the better of pooled and per arm
            peers = [Peer(kind, per_arm) for per_arm in {False, model.arms_ is not None}]
            theirs = [study_errors(p.fit(data.X[TRAIN], data.y[TRAIN]), data)[0] for p in peers]
            row[kind] = min(np.abs(part).mean() for part in theirs)
            row[f"{kind} PEHE"] = min(np.sqrt(np.mean(part**2)) for part in theirs)
        std = [
            model.predict_effect(X, treatment=a, baseline=b, return_std=True)[1] / scale
            for a, b in data.contrasts
        ]
        lower, upper = model.predict_interval(X)
        a, b = data.contrasts[0]
        yield (
            name,
            row
            | {
                "mean effect": np.mean((data.truth(a) - data.truth(b))[TEST] / scale),
                "its bias": miss[0].mean(),
                "cover given": ((lower <= y) & (y <= upper)).sum().sum() / y.count().sum(),
                "cover effect": np.mean(np.abs(miss) < 1.645 * np.array(std)),
            },
        )


def treated_by_history(data, seed):
    """Assign the treatment anew, by the part of its log odds that the noisy history shows."""
    others = datasets.make_cardiovascular(10_000, random_state=0, **CLINIC)
    history = others.X.columns.drop("treatment")
    doctor = HistGradientBoostingRegressor(random_state=0)
    doctor.fit(others.X[history], logit(others.propensity))
    data.propensity, rows = expit(doctor.predict(data.X[history])), np.arange(len(data.X))
    arm = 1 * (np.random.default_rng([5, seed]).random(len(rows)) < data.propensity)
    data.y += (
        data.potential_outcomes[arm, rows] - data.potential_outcomes[data.X["treatment"], rows]
    )
    data.X["treatment"] = arm
    return data


def on_mean(seed):
    for name in ("true state", "history"):
        data = system("cardiovascular, clinic", seed)
        data = treated_by_history(data, seed) if name == "history" else data
        truth, model = np.diff(data.potential_outcomes, axis=0)[0], fitted(data, seed)
        effect, std = model.predict_effect(data.X[TEST], return_std=True)
        miss, quarter = effect - truth[TEST], 4 * std.argsort(0).argsort(0) // len(std)
        robust = inspection.average_treatment_effect("auto", data.X[TRAIN], data.y[TRAIN])
        # The oracle knows the propensities, and the true effect of every treated subject.
        weights = (data.X["treatment"] / data.propensity)[TRAIN]
        errors = {
            "model": miss.mean(),
            "robust": robust["effect"].mean() - truth[TRAIN].mean(),
            "oracle": np.average(truth[TRAIN].mean(1), weights=weights) - truth[TRAIN].mean(),
        }
        row = errors | {f"|{kind}|": abs(error) for kind, error in errors.items()}
        row |= {"robust se": robust["std_error"].mean(), "effect": np.abs(miss).mean()}
        row |= {
            f"cover {k + 1}": np.mean((abs(miss) < 1.645 * std)[quarter == k]) for k in range(4)
        }
        sure = uncertainty(model, data, CLINIC["noise"], seed)
        yield name, row | {column: sure[column] for column in sure if "FDR" in column}


# The visits of six that are skipped, whether both arms skip them, and the jitter in their times.
GAPS = {
    "none": ([], False, 0),
    "one arm skips 3": ([3], False, 0),
    "one arm skips 2 to 5": ([2, 3, 4, 5], False, 0),
    "the same, exact times": ([2, 3, 4, 5], False, 0.3),
    "both skip 3 and 4": ([3, 4], True, 0),
    "both skip 2 to 5": ([2, 3, 4, 5], True, 0),
}


def on_gaps(seed):
    for name, design in GAPS.items():
        tables = []
        for course in COURSES.values():
            X, y = skipped_visits(300, seed, course, *design)
            model = CFODERegressor(random_state=seed).fit(X, y)
            table = inspection.treatment_effects(model, X[:50], times=np.arange(2, 13) / 2)
            tables.append(
                table.assign(z=abs(table["effect"] - course(table["time"])) / table["std"])
            )
        table = pd.concat(tables)
        kept, seen = table[table["supported"]], table["time"].isin([1, 6])
        row = {
            "supported": table["supported"].mean(),
            "cover": np.mean(kept["z"] < 1.96),
            "worst z": kept["z"].max(),
            "cover all": np.mean(table["z"] < 1.96),
            "std at visits": table.loc[seen, "std"].median(),
        }
        yield name, row


def on_published(seed):
    for name in ("oscillator", "cardiovascular"):
        data = system(name, seed)
        for label, make in [
            ("published", CFODERegressor.as_published),
            ("default", CFODERegressor),
        ]:
            model = make(random_state=seed).fit(data.X[TRAIN], data.y[TRAIN])
            row, sure = errors(model, data), uncertainty(model, data, 0, seed)
            shown = ("cover given", "cover effect", "surest half")
            yield f"{name}: {label}", row | {column: sure[column] for column in shown}


def without(correction):
    return {"corrections": [name for name in CFODERegressor().corrections if name != correction]}


STUDIES = SIMULATORS | {
    "weak, randomised": functools.partial(weak_effect, confounding=0),
    "weak, confounded": functools.partial(weak_effect, confounding=1.5),
}
# For each part: the parameters that remove it, and where it might matter.
MAIN = ["oscillator", "cardiovascular", "cardiovascular, clinic", "glucose", "weak, confounded"]
ABLATIONS = {
    "Gaussian process": (without("gaussian_process"), MAIN),
    "linear model": (without("linear"), MAIN),
    "balancing score": (without("balancing_score"), MAIN),
    "last value": (without("last_value"), ["cardiovascular", "dexamethasone", "weak, confounded"]),
    "augmentation": (without("augmentation"), ["oscillator, clinic"]),
    "curves": ({"encoder": "gru"}, ["cardiovascular"]),
    "diffusion": ({"diffusion": 0}, ["oscillator"]),
    "learned scale": ({"output_scale": 0.1}, ["oscillator"]),
}


def effect_errors(name, seed, **settings):
    """Return the mean absolute error of individual effects, and the error of their mean."""
    if name in STUDIES:
        data = STUDIES[name](TEST.stop, seed)
        miss = study_errors(fitted(data, seed, **settings), data)[0][0]
    else:
        data = system(name, seed)
        truth = np.diff(data.potential_outcomes[:, TEST], axis=0)[0]
        miss = fitted(data, seed, **settings).predict_effect(data.X[TEST]) - truth
    return np.abs(miss).mean(), np.abs(miss.mean(0)).mean()


def on_ablations(seed):
    whole = functools.cache(lambda name: effect_errors(name, seed))
    for part, (settings, names) in ABLATIONS.items():
        for name in names:
            (error, bias), ablated = whole(name), effect_errors(name, seed, **settings)
            row = {"error": error, "its rise": ablated[0] - error}
            yield f"no {part}: {name}", row | {"bias": bias, "its rise ": ablated[1] - bias}


if __name__ == "__main__":
    parts = {
        "systems": on_systems,
        "studies": on_studies,
        "mean": on_mean,
        "gaps": on_gaps,
        "published": on_published,
        "ablations": on_ablations,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", OverlapWarning)
    runs = [pd.DataFrame(dict(parts[arguments.part](seed))).T for seed in arguments.seeds]
    print((sum(runs) / len(runs)).round(4).to_string())
    if len(runs) > 1:
        by_row = pd.concat(runs).groupby(level=0, sort=False)
        print("Standard errors", by_row.sem().round(4).to_string(), sep="\n")
