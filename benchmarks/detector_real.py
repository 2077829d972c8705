"""The detectors on real records, beside two scores of one line each.

    python benchmarks/detector_real.py [development] [set-aside] [realism] [--sachs FOLDER]

FOLDER holds sachs.csv and sachs_graph.txt (Sachs et al. 2005, with their consensus graph).
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd
from real_tasks_development import development
from real_tasks_set_aside import set_aside
from scipy.sparse.csgraph import shortest_path
from scipy.stats import spearmanr
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from sklearn_causal import CausalityDetector, causal_scores
from sklearn_causal.detection._multivariate.binning import bin_table
from sklearn_causal.detection._multivariate.features import stack, window_features
from sklearn_causal.detection._multivariate.screen import screen
from sklearn_causal.detection._table import Table
from sklearn_causal.detection.pretraining._examples import STEP, simulate_examples

METHODS = {
    "multivariate": causal_scores,
    "pairwise": lambda X, y: causal_scores(X, y, method="pairwise"),
    "minus mutual information": lambda X, y: -mutual_info_classif(X, y, random_state=0),
    "minus largest correlation": lambda X, y: -(X.corr().abs() - np.eye(X.shape[1])).max(),
}


def labelled_columns(tasks):
    """A row for each column of known role that depends on the label (Spearman, p < 0.01)."""
    parts = []
    for task in tasks:
        scores = {name: np.asarray(method(task.X, task.y)) for name, method in METHODS.items()}
        part = pd.DataFrame(scores, task.X.columns).assign(task=task.name)
        part["verdict"] = CausalityDetector().fit(task.X, task.y).summary()["verdict"]
        part["cause"] = part.index.isin(task.causes)
        known = task.causes + task.later
        parts.append(part.loc[[c for c in known if spearmanr(task.X[c], task.y).pvalue < 0.01]])
    return pd.concat(parts)


def report(tasks):
    table = labelled_columns(tasks)
    print(f"{table.task.nunique()} tasks, {table.cause.sum()} causes among {len(table)} columns")
    groups = [part for _, part in table.groupby("task")]
    draws = np.random.default_rng(0).integers(len(groups), size=(200, len(groups)))
    resampled = [pd.concat(groups[k] for k in draw) for draw in draws]
    for name in METHODS:
        spread = np.std([roc_auc_score(part.cause, part[name]) for part in resampled])
        line = f"{name:28} AUC {roc_auc_score(table.cause, table[name]):.3f} (SE {spread:.2f})"
        if not name.startswith("minus"):
            error = (table[name] - table.cause).abs()
            line += f"  Brier {(error**2).mean():.3f}  confidently wrong {(error > 0.8).mean():.1%}"
        print(line)
    print(pd.crosstab(table.verdict, table.cause))
    worst = table[(table.multivariate - table.cause).abs() > 0.8]
    print(worst[["task", "cause", "multivariate"]].round(2).to_string(), end="\n\n")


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
    reaches = np.isfinite(shortest_path(np.ascontiguousarray(graph)))
    truth = reaches.T[~np.eye(len(names), dtype=bool)]
    levels = pd.read_csv(folder / "sachs.csv")[names]
    for name, method in METHODS.items():
        scores = [method(levels.drop(columns=c), levels[c] > levels[c].median()) for c in names]
        scores = np.concatenate(scores)
        wrong = (
            ""
            if scores.min() < 0
            else f"  confidently wrong {np.mean(abs(scores - truth) > 0.8):.1%}"
        )
        print(f"Sachs, {name:28} AUC {roc_auc_score(truth, scores):.3f}{wrong}")


if __name__ == "__main__":
    parts = {
        "development": lambda: report(development()),
        "set-aside": lambda: report(set_aside()),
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
            sachs(options.sachs)
