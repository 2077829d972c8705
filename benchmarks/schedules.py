"""ScheduleRegressor on three simulated clinics, beside the usual ways to answer the same questions.

Usage: python benchmarks/schedules.py [accuracy] [null] [scale] [memory]
"""

import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
from schedules_truth import TASKS, errors, test_set
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_causal import ScheduleRegressor
from sklearn_causal._schedule import carried, fit_timetable, read_plan, read_records

SEEDS = (10,)  # the settings were chosen on other seeds


def timed(function, *args, **options):
    start = time.process_time()
    return function(*args, **options), time.process_time() - start


def rolled_ridge(data, X):
    """G-computation by ridge regression of each variable's change, from the last two visits."""
    timetable = fit_timetable(data.X, data.y, data.y)
    train, new = read_records(timetable, data.X, data.y), read_records(timetable, X)
    (drug,), decisions = timetable.drugs, timetable.decisions

    def features(records, last, given, j):
        doses = [drug.indicators(given[:, k, 0]) for k in (j, j - 1)]
        gap = np.diff(records.times)[:, [j]]
        return np.hstack(
            [records.static, last[:, j], last[:, j - 1], *doses, gap, gap * last[:, j]]
        )

    last, models = carried(train.values), []
    inputs = np.vstack([features(train, last, train.given, j) for j in decisions])
    for change in np.vstack([train.values[:, j + 1] - last[:, j] for j in decisions]).T:
        seen = ~np.isnan(change)
        model = make_pipeline(StandardScaler(), RidgeCV()).fit(inputs[seen], change[seen])
        models.append((model, change[seen] - model.predict(inputs[seen])))

    def predict(treatment, n_paths=20):
        rows, plan = np.repeat(np.arange(len(X)), n_paths), read_plan(treatment, timetable, new)
        paths = new.take(rows)
        last, given, means = carried(paths.values), paths.given, np.empty(paths.values.shape)
        for j in decisions:
            given[:, j] = plan.choose(j, rows, last[:, j], given[:, j - 1])
            now = features(paths, last, given, j)
            for k, (model, residuals) in enumerate(models):
                means[:, j + 1, k] = last[:, j, k] + model.predict(now)
                noise = np.random.default_rng([j, k]).choice(residuals, len(rows))
                last[:, j + 1, k] = means[:, j + 1, k] + noise
        means = means[:, timetable.y_visit, timetable.y_variable]
        return means.reshape(len(X), n_paths, -1).mean(1)

    return predict


def covered(model, data, **asked):
    lower, upper = model.predict_interval(data.X, **asked)
    return ((lower <= data.y) & (data.y <= upper)).sum().sum() / data.y.count().sum()


def accuracy():
    rows = []
    for name, task in TASKS.items():
        (X, columns, truth), plans = test_set(task), task.schedules | task.rules
        base, main, *_ = plans
        effect = truth[main] - truth[base]
        print(f"{name}: the main contrast is {effect[:, -1].mean():+.2f}")
        for seed in SEEDS:
            data = task.cohort(1000, seed)
            model, seconds = timed(ScheduleRegressor(random_state=0).fit, data.X, data.y)
            found = {
                key: model.predict(X, treatment=plan)[:, columns] for key, plan in plans.items()
            }
            new, trial = task.cohort(500, 100 + seed), task.cohort(100, 100 + seed, confounding=0)
            ours = errors(task, truth, found) | {
                "one ahead 90%": covered(model, new, observed=new.y),
                "planned 90%": covered(model, trial),
                "seconds": seconds,
            }
            rows.append({"clinic": name, "method": "ours"} | ours)
            predict = rolled_ridge(data, X)
            found = {key: predict(plan)[:, columns] for key, plan in plans.items()}
            rows.append({"clinic": name, "method": "rolled ridge"} | errors(task, truth, found))
    print(pd.DataFrame(rows).groupby(["clinic", "method"]).mean().round(2).to_string())


def null():
    """A drug that does nothing for the outcome, and is given to the sickest."""
    for name, task in TASKS.items():
        X, (base, main, *_) = task.cohort(150, 99, effect=0).X, task.schedules.values()
        found = []
        for seed in SEEDS:
            data = task.cohort(1000, seed, effect=0)
            model = ScheduleRegressor(random_state=0).fit(data.X, data.y)
            last = data.y.columns.get_loc(f"{task.outcome}@6")
            ridge = rolled_ridge(data, X)
            effects = (
                model.predict_effect(X, treatment=main, baseline=base),
                ridge(main) - ridge(base),
            )
            found.append([effect[:, last].mean() for effect in effects])
        print(f"{name}: ours and rolled ridge find {np.mean(found, axis=0).round(2)}")


def scale():
    for n, n_visits in [(1000, 6), (10_000, 60)]:
        data = TASKS["anaemia"].cohort(n, 0, n_visits=n_visits)
        model, fit = timed(ScheduleRegressor(random_state=0).fit, data.X, data.y)
        forecast = timed(model.predict, data.X[:200], treatment=40)[1] * 5
        print(f"{n} x {n_visits}: fit {fit:.1f} s; 1,000 forecasts {forecast:.1f} s", flush=True)


def memory():
    """With a quarter of the default paths, to save time; the size of a batch is capped."""
    data, new = (TASKS["diabetes"].cohort(n, 0) for n in (300, 100_000))
    model = ScheduleRegressor(max_iter=20, n_paths=12, random_state=0).fit(data.X, data.y)
    seconds = timed(model.predict, new.X, treatment=20)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"100,000 forecasts: {seconds:.0f} s, and {peak:.2f} GB for the whole process")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["accuracy", "null", "scale"]:
        globals()[part]()
