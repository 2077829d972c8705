"""ScheduleRegressor on three simulated clinics, beside the usual ways to answer the same questions.

Usage: python benchmarks/schedules.py [accuracy] [large] [null] [scale] [memory]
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

SEEDS = 40, 41  # the settings were chosen on other seeds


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


def within(error, std, z):
    """Return the share of errors within z standard deviations, once two plans have parted."""
    error, std = np.array(error), np.array(std)
    return np.mean((np.abs(error) < z * std)[std > 1e-7])


def doubts(model, X, columns, task, truth):
    """Return how often 90% intervals for a mean, and for an effect, cover the truth."""
    every, n = task.schedules | task.rules, 50
    base, *others = [*list(task.schedules)[:3], next(iter(task.rules))]
    means, effects = [], []
    for key in others:
        asked = {"X": X[:n], "treatment": every[key]}
        mean, std = model.predict(**asked), model.predict_uncertainty(**asked, kind="epistemic")
        means.append([mean[:, columns] - truth[key][:n], std[:, columns]])
        mean, std = model.predict_effect(**asked, baseline=every[base], return_std=True)
        effects.append([mean[:, columns] - (truth[key] - truth[base])[:n], std[:, columns]])
    found = {"mean 90%": means, "effect 90%": effects}
    return {name: within(*zip(*pairs, strict=True), 1.645) for name, pairs in found.items()}


def accuracy(n=1000, seeds=SEEDS):
    rows = []
    for name, task in TASKS.items():
        (X, columns, truth), plans = test_set(task), task.schedules | task.rules
        base, main, *_ = plans
        effect = truth[main] - truth[base]
        print(f"{name}: the main contrast is {effect[:, -1].mean():+.2f}")
        for seed in seeds:
            data = task.cohort(n, seed)
            model, seconds = timed(ScheduleRegressor(random_state=0).fit, data.X, data.y)
            found = {
                key: model.predict(X, treatment=plan)[:, columns] for key, plan in plans.items()
            }
            new, trial = task.cohort(500, 100 + seed), task.cohort(100, 100 + seed, confounding=0)
            ours = errors(task, truth, found) | doubts(model, X, columns, task, truth)
            ours |= {
                "one ahead 90%": covered(model, new, observed=new.y),
                "planned 90%": covered(model, trial),
                "seconds": seconds,
            }
            rows.append({"clinic": name, "method": "ours"} | ours)
            predict = rolled_ridge(data, X)
            found = {key: predict(plan)[:, columns] for key, plan in plans.items()}
            rows.append({"clinic": name, "method": "rolled ridge"} | errors(task, truth, found))
    print(pd.DataFrame(rows).groupby(["clinic", "method"]).mean().round(2).to_string())


def large():
    """Sampling error is small here, so this shows the networks' own."""
    accuracy(8000, SEEDS[:1])


def null():
    """A drug that does nothing for the outcome, and is given to the sickest."""
    for name, task in TASKS.items():
        X, (base, main, *_) = task.cohort(50, 99, effect=0).X, task.schedules.values()
        found = []
        for seed in SEEDS:
            data = task.cohort(400, seed, effect=0)
            model = ScheduleRegressor(random_state=0).fit(data.X, data.y)
            columns, ridge = data.y.columns.str.startswith(task.outcome), rolled_ridge(data, X)
            ours = model.predict_effect(X, treatment=main, baseline=base, return_std=True)
            found.append([part[:, columns] for part in (*ours, ridge(main) - ridge(base))])
        effect, std, theirs = np.stack(found, axis=1)
        print(
            f"{name}: ours finds {effect[..., -1].mean():+.2f} and rolled ridge "
            f"{theirs[..., -1].mean():+.2f}; {1 - within(effect, std, 1.96):.1%} exclude zero"
        )


def scale():
    for n, n_visits in [(1000, 6), (10_000, 60)]:
        data = TASKS["anaemia"].cohort(n, 0, n_visits=n_visits)
        model, fit = timed(ScheduleRegressor(random_state=0).fit, data.X, data.y)
        forecasts = [timed(model.predict, data.X[:k], treatment=40)[1] for k in (100, 400)]
        print(f"{n} x {n_visits}: fit {fit:.1f} s; 100, 400 forecasts {np.round(forecasts, 2)} s")


def memory():
    data, new = (TASKS["diabetes"].cohort(n, 0, n_visits=3) for n in (300, 100_000))
    model = ScheduleRegressor(max_iter=20, random_state=0).fit(data.X, data.y)
    seconds = timed(model.predict, new.X, treatment=20)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"100,000 forecasts: {seconds:.0f} s, and {peak:.2f} GB for the whole process")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["accuracy", "null", "scale"]:
        globals()[part]()
