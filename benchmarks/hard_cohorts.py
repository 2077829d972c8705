"""Cohorts in which a careless adjustment finds an effect of a drug that does nothing.

Each function takes a generator, and returns X, y and the keywords for the analysis.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def table(rng, n, width):
    return pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x")


def study(rng, X, log_odds, mean):
    X = X.assign(treatment=rng.random(len(X)) < expit(log_odds))
    return X, pd.Series(mean + rng.normal(size=len(X)), X.index, name="score"), {}


def skewed_lab(rng):
    X = table(rng, 1000, 4)
    return study(rng, X.assign(x0=10 ** X["x0"]), 0.8 * X["x0"], 1.5 * X["x0"])


def two_thresholds(rng):
    X = table(rng, 1500, 10)
    both = (X["x0"] > 0.4) & (X["x1"] < 0.7)
    return study(rng, X, 2 * both - 1, 2 * both + X["x2"])


def product_among_40(rng):
    X = table(rng, 1000, 40)
    return study(rng, X, 0.7 * X["x3"] * X["x9"], X["x3"] * X["x9"])


def wave(rng):
    X = table(rng, 1500, 5)
    return study(rng, X, np.sin(3 * X["x0"]), 1.5 * np.sin(3 * X["x0"]))


def weak_confounder_among_300(rng):
    X = table(rng, 250, 300)
    return study(rng, X, 0.4 * X["x0"], 2 * X["x0"])


def sixty_weak_confounders(rng):
    X = table(rng, 600, 60)
    total = X.sum(axis=1) / np.sqrt(60)
    return study(rng, X, 0.8 * total, 1.5 * total)


def small_sites(rng):
    site = rng.integers(180, size=1200)
    habit = rng.normal(size=180)[site]
    return study(rng, table(rng, 1200, 2).assign(site=pd.Categorical(site)), habit, 1.5 * habit)


def codes_for_missing(rng):
    X = table(rng, 1000, 3)
    coded = X["x0"].mask(rng.random(1000) < 0.08, 9999).mask(rng.random(1000) < 0.03, -99)
    seen = X["x0"].where(coded == X["x0"], 0)
    return study(rng, X.assign(x0=coded), seen, 2 * seen)


def last_reading_decides(rng):
    walk = rng.normal(size=(1000, 6)).cumsum(axis=1) / 2 + rng.normal(size=(1000, 6))
    X = pd.DataFrame(walk, columns=[f"bp@{visit}" for visit in range(-5, 1)])
    return study(rng, X, 2.0 * (X["bp@0"] > 1) - 1, X["bp@0"] + (X["bp@0"] > 1))


def five_stays_a_patient(rng):
    X = table(rng, 120, 8)
    X, y, _ = study(rng, X, X["x0"], X["x0"])
    rows = np.repeat(np.arange(120), 5)
    return X.iloc[rows], y.iloc[rows] + rng.normal(0, 0.5, 600), {"groups": rows}


def twelve_sites_randomised(rng):
    site = rng.integers(12, size=600)
    X = table(rng, 600, 3).assign(treatment=site % 2)
    return X, X["x0"] + rng.normal(size=12)[site] + rng.normal(size=600), {"groups": site}


def rare_events(rng):
    X = table(rng, 300, 3)
    X = X.assign(treatment=rng.random(300) < expit(0.7 * X["x0"] - 1))
    return X, 1.0 * (rng.random(300) < expit(0.5 * X["x0"] - 4.2)), {}


def rescue_after_a_bad_visit(rng):
    X = table(rng, 1000, 3).assign(treatment=rng.random(1000) < 0.5)
    level = X["x0"].to_numpy() + rng.normal(size=1000)
    y = level[:, None] + 0.6 * rng.normal(size=(1000, 3))
    for visit in (1, 2):
        leaves = rng.random(1000) < np.where(X["treatment"], 0.05, expit(2 * y[:, visit - 1] - 2))
        y[leaves, visit:] = np.nan
    return X, y, {}


COHORTS = [
    skewed_lab,
    two_thresholds,
    product_among_40,
    wave,
    weak_confounder_among_300,
    sixty_weak_confounders,
    small_sites,
    codes_for_missing,
    last_reading_decides,
    five_stays_a_patient,
    twelve_sites_randomised,
    rare_events,
    rescue_after_a_bad_visit,
]
