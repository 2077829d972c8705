"""The detector's scores and verdicts on real records, beside simpler rules.

    python benchmarks/detector_real.py [held-out] [calibration] [planted] [realism] [--sachs FOLDER]

FOLDER holds sachs.csv and sachs_graph.txt (Sachs et al. 2005, with their consensus graph).
"""

import argparse
import re
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from planted_causes import planted
from real_tasks import Task
from real_tasks_development import development
from real_tasks_earlier import earlier_only
from real_tasks_hard_health import hard_health
from real_tasks_hard_other import hard_other
from real_tasks_held_out_health import held_out_health
from real_tasks_held_out_other import held_out_other
from scipy.sparse.csgraph import shortest_path
from scipy.stats import spearmanr, zscore
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from sklearn_causal import CausalityDetector, CausalLassoRegressor, causal_scores
from sklearn_causal.detection._multivariate.binning import bin_table
from sklearn_causal.detection._multivariate.features import stack, window_features
from sklearn_causal.detection._screen import screen
from sklearn_causal.detection._table import Table
from sklearn_causal.detection.pretraining._examples import STEP, simulate_examples


def wald_z(X, y):
    """The z-score of each column in a logistic regression on them all."""
    X = np.nan_to_num(zscore(X.to_numpy()))
    model = LogisticRegression(C=100, max_iter=1000).fit(X, y)
    design, variance = np.c_[X, np.ones(len(X))], model.predict_proba(X).prod(axis=1)
    hessian = (design.T * variance) @ design + np.eye(design.shape[1]) / 100
    return abs(model.coef_[0]) / np.sqrt(np.diag(np.linalg.inv(hessian))[:-1])


def judged(task, timed, amount=False):
    """A row for each column of known role, and whether it depends on the label (p < 0.01).

    With timing, the table holds only the columns that are known to precede the label.
    """
    X = task.X[task.causes + task.bystanders + task.earlier] if timed else task.X
    y, estimator = (task.amount, CausalLassoRegressor) if amount else (task.y, CausalityDetector)
    known = X.columns.intersection(task.causes + task.bystanders + task.later)
    if known.empty:
        return None
    table = estimator(timing="before" if timed else None).fit(X, y).summary().reindex(X.columns)
    if not timed:
        table["pairwise"] = causal_scores(X, y, method="pairwise")
        table["minus mutual information"] = -mutual_info_classif(X, y, random_state=0)
    elif not amount:
        table["logistic z"] = wald_z(X, y)
    table["associated"] = [spearmanr(X[c], y).pvalue < 0.01 for c in X]
    return table.assign(task=task.name, cause=X.columns.isin(task.causes)).loc[known]


def report(tasks, timed, amount=False):
    table = pd.concat(judged(task, timed, amount) for task in tasks).reset_index(drop=True)
    idle, table = table[~table.associated], table[table.associated].copy()
    table["network_score"] = table.network_score.fillna(0.5)
    print(f"-- {'with' if timed else 'without'} timing{', amounts' * amount}: ", end="")
    print(f"{table.task.nunique()} tasks, {table.cause.sum()} causes among {len(table)} columns")
    groups = [part for _, part in table.groupby("task")]
    draws = np.random.default_rng(0).integers(len(groups), size=(200, len(groups)))
    resampled = [pd.concat(groups[k] for k in draw) for draw in draws]
    probabilities = ["causal_score", "network_score", "pairwise"]
    for name in table.columns.intersection(
        [*probabilities, "minus mutual information", "logistic z"]
    ):
        spread = np.std([roc_auc_score(part.cause, part[name]) for part in resampled])
        line = f"{name:28} AUC {roc_auc_score(table.cause, table[name]):.3f} (SE {spread:.2f})"
        if name in probabilities:
            error = (table[name] - table.cause).abs()
            line += f"  Brier {(error**2).mean():.3f}  confidently wrong {(error > 0.8).mean():.1%}"
        print(line)
    print(pd.crosstab(table.verdict, table.cause))
    if "logistic z" in table:
        print(pd.crosstab([table.verdict, table["logistic z"] > 2.58], table.cause))
    print("Columns with no association", pd.crosstab(idle.verdict, idle.cause), sep="\n")


def both_ways(*sources):
    for timed in False, True:
        report(chain(*(source() for source in sources)), timed)


def realism():
    """Train a classifier to tell real columns from the cohort prior's: 0.5 would be perfect."""

    def rows(pairs, columns):
        return np.hstack([columns, pairs[:, 0], pairs[0]])[1:]

    rng, real = np.random.default_rng(0), []
    for task in development():
        table = Table(task.X.to_numpy(), task.y ^ (task.y.mean() > 0.5), np.ones(len(task.y)))
        timing = np.zeros(table.n_columns, dtype=np.int8)
        binned, _ = bin_table(table, screen(table).log_bayes_factor, timing)
        features = window_features(binned._replace(weight=binned.weight.astype(int)), rng)
        real.append(np.rint(rows(*(stack(named, named) for named in features)) / STEP))
    examples = simulate_examples("cohorts", rng, 400)
    tables = real + [rows(e.pairs, e.columns) for e in examples if 7 <= len(e.columns) <= 13]
    source = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    forest = ExtraTreesClassifier(min_samples_leaf=5, class_weight="balanced", random_state=0)
    X, is_real = np.vstack(tables), source < len(real)
    guess = cross_val_predict(
        forest, X, is_real, groups=source, cv=GroupKFold(), method="predict_proba"
    )
    print(f"real against simulated columns: AUC {roc_auc_score(is_real, guess[:, 1]):.2f}")


def sachs(folder):
    """Take each protein in turn as the label, cut at its median."""
    edges = re.findall(r"(\w+) --> (\w+)", (folder / "sachs_graph.txt").read_text())
    names = sorted(set(np.ravel(edges)))
    graph = pd.crosstab(*np.transpose(edges)).reindex(index=names, columns=names, fill_value=0)
    reaches = pd.DataFrame(np.isfinite(shortest_path(np.ascontiguousarray(graph))), names, names)
    levels = np.log(pd.read_csv(folder / "sachs.csv")[names])
    for label in names:
        X, y = levels.drop(columns=label), (levels[label] > levels[label].median()).to_numpy()
        cause = reaches.loc[X.columns, label]
        yield Task(label, X, y, list(X.columns[cause]), list(X.columns[~cause]), [], [], None)


if __name__ == "__main__":
    parts = {
        "held-out": lambda: both_ways(held_out_health, held_out_other),
        "calibration": lambda: both_ways(hard_health, hard_other, earlier_only),
        "planted": lambda: [report(planted(seed=10), True, amount) for amount in (False, True)],
        "realism": realism,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sachs", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    with threadpool_limits(1):
        for part in options.parts:
            print(f"== {part}")
            parts[part]()
        if options.sachs:
            print("== Sachs")
            report(sachs(options.sachs), timed=False)
