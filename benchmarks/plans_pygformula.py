"""Plans in a cohort, by this library's two estimators and by pygformula's parametric g-formula.

Usage: OMP_NUM_THREADS=1 python benchmarks/plans_pygformula.py [RUNS]

Needs `pip install pygformula==1.1.8`. Times are CPU seconds for both effects.
"""

import contextlib
import io
import sys
import time
import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from plans import SHOCK, cohort, high_lactate

from sklearn_causal import ScheduleRegressor
from sklearn_causal.inspection import average_treatment_effect

with patch("matplotlib.use"):  # it would select a backend that needs a screen
    from pygformula import ParametricGformula

STEPS, PLANS = 3, {"always": 1, "rule": high_lactate}
OUTCOME = f"injury@{STEPS}"


def targeted(data):
    effect = partial(average_treatment_effect, "auto", data.X, data.y, baseline=0)
    return [effect(treatment=plan).loc[OUTCOME, "effect"] for plan in PLANS.values()]


def filtered(data):
    # The paths of a thousand patients average out in their mean, so each needs few.
    model = ScheduleRegressor(n_paths=3, random_state=0).fit(data.X, data.y)
    effect, j = partial(model.predict_effect, data.X, baseline=0), data.y.columns.get_loc(OUTCOME)
    return [effect(treatment=plan)[:, j].mean() for plan in PLANS.values()]


def as_long(data):
    """Return a row for each decision. pygformula takes no gaps, so values are carried forward."""
    wide = pd.concat([data.X, data.y], axis=1).rename_axis("id").reset_index()
    table = pd.wide_to_long(wide, [*SHOCK.variables, "treatment"], "id", "t", sep="@").sort_index()
    table["Y"] = table["injury"].groupby("id").shift(-1)
    table[SHOCK.variables] = table[SHOCK.variables].groupby("id").ffill()
    table = table.dropna(subset="treatment").reset_index().astype({"treatment": int})
    return table.assign(
        Y=table["Y"].where(table["t"] == STEPS - 1),
        strain=np.log(table["lactate"] / 2),
        salt=(table["sodium"] - 140) / 4,
    )


def add_curves(pool, histvar, time_name, t, id):
    """Add squares and products as columns, since its formulas take only plain names."""
    strain, salt, drug = pool[["strain", "salt", "treatment"]].to_numpy(float).T
    bent = np.array([salt**2, salt**2 * strain, strain**2])
    now = np.vstack([bent, drug * bent, drug * strain]).T
    order = np.lexsort([pool[time_name], pool[id]])
    was = np.empty_like(now)
    was[order] = np.roll(now[order], 1, axis=0)  # visit 0's is never used
    pool[[f"{when}{k}" for when in ("now", "was") for k in range(7)]] = np.hstack([now, was])


def g_formula(data, curves, bootstraps=0):
    """Fit lines in everything; with ``curves``, also squares and products like the true ones."""

    def terms(lag):
        injury, strain, salt, drug = (lag + v for v in ("injury", "strain", "salt", "treatment"))
        bent = "".join(f" + {'was' if lag else 'now'}{k}" for k in range(7 * curves))
        return f"age + {injury} + {strain} + {salt} + {drug}{bent}"

    def setter(choose):
        def intervene(new_df, pool, int_var, time_name, t):
            new_df[int_var] = choose(new_df["strain"]).astype(int)

        return [intervene]

    past = terms("lag1_")
    model = ParametricGformula(
        obs_data=as_long(data),
        id="id",
        time_name="t",
        time_points=STEPS,
        outcome_name="Y",
        outcome_type="continuous_eof",
        ymodel=f"Y ~ {terms('')}",
        covnames=["strain", "salt", "injury", "treatment"],
        covtypes=["normal", "normal", "normal", "binary"],
        covmodels=[
            *(f"{name} ~ {past}" for name in ("strain", "salt", "injury")),
            "treatment ~ strain + salt + lag1_treatment",
        ],
        basecovs=["age"],
        int_descript=["never", "always", "rule"],
        Intervention1_treatment=setter(lambda strain: strain > np.inf),
        Intervention2_treatment=setter(lambda strain: strain < np.inf),
        Intervention3_treatment=setter(lambda strain: strain > 0),
        nsamples=bootstraps,
        seed=0,
        **({"custom_histvars": ["strain"], "custom_histories": [add_curves]} if curves else {}),
    )
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit()
    never, *others = model.g_results[-3:]
    return [mean - never for mean in others]


METHODS = {
    "pygformula, lines": partial(g_formula, curves=False),
    "pygformula, told the curves": partial(g_formula, curves=True),
    "pygformula, the same, 5 bootstraps": partial(g_formula, curves=True, bootstraps=5),
    "effect_analysis": targeted,
    "ScheduleRegressor": filtered,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    pd.options.future.infer_string = False  # which pygformula needs under pandas 3
    rows = []
    for seed in range(2000, 2000 + int(sys.argv[1] if sys.argv[1:] else 3)):
        data = cohort(SHOCK, 1000, n_visits=STEPS, random_state=seed)
        j, true = data.y.columns.get_loc(OUTCOME), partial(data.true_outcomes, n_paths=50)
        truth = [(true(p) - true(0))[:, j].mean() for p in PLANS.values()]
        for name, method in METHODS.items():
            start = time.process_time()
            errors = np.subtract(method(data), truth)
            rows.append([name, *errors, np.abs(errors).mean(), time.process_time() - start, *truth])
    columns = ["method", *(f"bias, {p}" for p in PLANS), "mean error", "seconds", *PLANS]
    print(pd.DataFrame(rows, columns=columns).groupby("method").mean().round(2).to_string())
