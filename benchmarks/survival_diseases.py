"""Invented diseases for the survival benchmarks, and the best prediction that X allows.

==============  ==================================================================================
heart failure   The library's own. The drug acts through two markers, for better and for worse.
tumour          The drug shrinks fast-growing tumours, which regrow; it is risky at first.
frailty         The drug leaves the marker alone, and protects those in whom it is low.
fibrosis        The drug slows the loss of lung function in the inflamed; it harms smokers.
remission       A fall in the middle of the history shows whose marker will respond.
false marker    The drug lowers a marker of risk, more in some than in others, and saves nobody.
dropout         The tumour trial, which many patients leave at a visit that shows a large tumour.
flares          No later markers. A rise in the middle of the history shows who responds.
plain trial     No history: fifteen weak risk factors, and one hazard ratio for all.
rugged          No history: thresholds and a product, and a benefit in one subgroup.
==============  ==================================================================================
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from sklearn_causal._events import incidence
from sklearn_causal.datasets._event_study import CUTS, Disease, run_event_study, true_hazards
from sklearn_causal.datasets._heart_failure import HEART_FAILURE

HORIZON = 3.0
TIMES = CUTS[CUTS <= HORIZON + 1e-9]


def factors(count):
    """Correlated risk factors, of which every third is a yes or no."""

    def draw(rng, n):
        values = 0.4 * rng.normal(size=(n, 1)) + 0.9 * rng.normal(size=(count, n, 1))
        return {f"x{j}": 1.0 * (x > 0.3) if j % 3 == 2 else x for j, x in enumerate(values)}

    return draw


def tumour_markers(latent, static, given, t):
    size, growth, albumin, other, wobble = latent
    later, response = np.maximum(t, 0), expit(2.5 * growth + static["x2"] - 0.5)
    shrinkage = 2.2 * response * -np.expm1(-2 * later) * np.exp(-0.15 * later)
    return {
        "size": 0.8 * size + (0.25 + 0.3 * growth) * t - given * shrinkage,
        "albumin": albumin - 0.3 * size - 0.1 * t,
        "platelets": other + 0.4 * wobble * np.sin(2 * t),
    }


def unforeseen_markers(latent, static, given, t):
    markers = tumour_markers(latent[:5], static, given, t)
    return markers | {"size": markers["size"] + latent[5] * np.tanh(1.5 * np.maximum(t, 0))}


def tumour_hazards(latent, state, given, t):
    risk = 0.8 * state["size"] - 0.3 * state["albumin"] + 0.2 * state["x0"]
    return [0.14 * np.exp(risk + given * (0.8 + 0.4 * state["x1"]) * np.exp(-1.5 * t))]


def frailty_markers(latent, static, given, t):
    level, slope, bend, other = latent
    gait = level - 0.3 * static["x0"] + (0.25 * slope - 0.2) * t + 0.2 * bend * np.maximum(t, 0)
    return {"gait": gait, "grip": 0.5 * level + 0.8 * other - 0.1 * t}


def frailty_hazards(latent, state, given, t):
    weakness = np.logaddexp(0, -1.5 * state["gait"])
    return [0.06 * np.exp(0.3 * state["x0"] + weakness * (0.85 - 0.5 * given) + 0.15 * given)]


def fibrosis_markers(latent, static, given, t):
    volume, pace, inflammation, other = latent
    loss = 0.4 + 0.25 * pace + 0.1 * inflammation
    kept = given * np.maximum(loss, 0) * expit(2 * inflammation - static["x2"]) * np.maximum(t, 0)
    return {"fvc": volume - loss * t + kept, "esr": inflammation + 0.15 * other * t - 0.4 * given}


def fibrosis_hazards(latent, state, given, t):
    risk = 1.6 * np.log1p(np.logaddexp(0, -2 * state["fvc"] - 1)) + 0.3 * state["x0"]
    return [0.05 * np.exp(risk + 0.15 * state["esr"] + 0.5 * given * state["x2"])]


def remission_markers(latent, static, given, t):
    level, pace, fall, other = latent
    course = 0.8 * level + 0.2 * pace * t - 0.8 * fall * np.exp(-6 * (t + 1.2) ** 2)
    response = 1.8 * expit(2 * fall + 0.5) * np.tanh(2 * np.maximum(t, 0))
    return {"activity": course - given * response, "weight": other}


def remission_hazards(latent, state, given, t):
    death = 0.5 * state["x0"] - 0.4 * state["weight"] + 0.4 * given
    return [0.25 * np.exp(0.8 * np.minimum(state["activity"], 1.5)), 0.05 * np.exp(death)]


def false_hazards(latent, state, given, t):
    untreated = tumour_markers(latent, state, 0, t)
    return [0.12 * np.exp(0.7 * untreated["size"] + 0.2 * state["x0"])]


def flare_markers(latent, static, given, t):
    level, flare, other, drift = latent
    return {"crp": 0.7 * level + flare * np.exp(-4 * (t + 1) ** 2), "hb": other + 0.2 * drift * t}


def flare_hazards(latent, state, given, t):
    relapse = 0.5 * latent[0] + 0.3 * latent[1] - 0.2 * t - 1.6 * given * expit(2 * latent[1])
    death = 0.5 * state["x0"] - 0.3 * state["hb"] + 0.5 * given
    return [0.25 * np.exp(relapse), 0.06 * np.exp(death)]


def plain_hazards(latent, state, given, t):
    risk = sum(0.4 * (-0.8) ** j * state[f"x{j}"] for j in range(15))
    return [0.15 * np.sqrt(t) * np.exp(risk - 0.4 * given)]


def rugged_hazards(latent, state, given, t):
    x = [state[f"x{j}"] for j in range(6)]
    risk = 0.9 * (x[0] > 0.5) + 0.5 * np.abs(x[1]) + 0.5 * np.tanh(x[3] * x[4])
    return [0.1 * np.exp(risk - given * (0.1 + 0.9 * x[2]))]


def no_markers(latent, static, given, t):
    return {}


TUMOUR = Disease(
    5, factors(5), tumour_markers, {"size": 0.25, "albumin": 0.5, "platelets": 0.4},
    ["size"], tumour_hazards, lambda seen: 0.8 * seen["size"] - 0.4 * seen["x0"],
)  # fmt: skip
DISEASES = {
    "heart failure": HEART_FAILURE,
    "tumour": TUMOUR,
    "frailty": Disease(
        4, factors(4), frailty_markers, {"gait": 0.4, "grip": 0.5},
        ["gait"], frailty_hazards, lambda seen: -0.7 * seen["gait"] + 0.3 * seen["x1"],
    ),
    "fibrosis": Disease(
        4, factors(5), fibrosis_markers, {"fvc": 0.3, "esr": 0.6},
        ["fvc", "esr"], fibrosis_hazards, lambda seen: 0.5 * seen["esr"] - 0.5 * seen["fvc"],
    ),
    "remission": Disease(
        4, factors(4), remission_markers, {"activity": 0.35, "weight": 0.4},
        ["activity"], remission_hazards, lambda seen: 0.7 * seen["activity"] - 0.3 * seen["x0"],
    ),
    "false marker": replace(TUMOUR, hazards=false_hazards),
    "dropout": replace(TUMOUR, markers=unforeseen_markers, n_traits=6),
    "flares": Disease(
        4, factors(4), flare_markers, {"crp": 0.3, "hb": 0.4},
        [], flare_hazards, lambda seen: 0.8 * seen["crp"] - 0.3 * seen["x0"],
    ),
    "plain trial": Disease(
        1, factors(15), no_markers, {}, [], plain_hazards, lambda seen: 0 * seen["x0"]
    ),
    "rugged": Disease(
        1, factors(8), no_markers, {}, [], rugged_hazards, lambda seen: 0.7 * abs(seen["x1"]) - 0.5
    ),
}  # fmt: skip


def simulate(name, n, seed):
    data = run_event_study(DISEASES[name], n, 1.0, 0.2, seed)
    X, y, rng = data.X, data.y, np.random.default_rng([seed, 1])
    for visit in range(1, 7) if name == "dropout" else ():
        leaves = rng.random(n) < 0.6 * expit(3 * (y[f"size@{visit}"] - 0.7))
        y.loc[leaves, "event"], y.loc[leaves, "duration"] = 0, X[f"time@{visit}"]
        y.loc[leaves, [f"size@{later}" for later in range(visit + 1, 7)]] = np.nan
    return data


def knowable(name, X, n_draws=100):
    """Return the true incidence given X alone, (arms, n, 1 + causes, TIMES).

    An untreated course is linear in the latent traits, so their posterior is normal.
    """
    disease, n, rng = DISEASES[name], len(X), np.random.default_rng(0)
    static = {column: X[[column]].to_numpy() for column in X if "@" not in column}
    precision = np.tile(np.eye(disease.n_traits), (n, 1, 1))
    moment = np.zeros((n, disease.n_traits, 1))
    for marker, noise in disease.noise.items():
        values, t = (X.filter(regex=f"^{v}@(-|0)").to_numpy() for v in (marker, "time"))
        units = np.eye(disease.n_traits + 1, disease.n_traits, -1)[..., None, None]
        base, *others = (disease.markers(unit, static, 0, t)[marker] for unit in units)
        loadings = np.stack([(other - base) * ~np.isnan(values) for other in others], 1) / noise
        precision += loadings @ loadings.mT
        moment += loadings @ np.nan_to_num(values - base)[..., None] / noise
    covariance, total = np.linalg.inv(precision), 0
    for noise in rng.standard_normal((n_draws // 2, *moment.shape)):
        for sign in (1, -1):
            latent = covariance @ moment + sign * np.linalg.cholesky(covariance) @ noise
            arms = [
                true_hazards(disease, latent.swapaxes(0, 1), static, np.full((n, 1), arm))
                for arm in (0, 1)
            ]
            total = total + incidence(np.stack(arms), CUTS, TIMES)
    return total / n_draws


def effects(curves):
    """Return the differences in the first cause's risk and in event-free time, (2, n)."""
    change = curves[1] - curves[0]
    return np.stack([change[:, 1, -1], np.trapezoid(change[:, 0], TIMES)])
