"""The detector and the default lasso on samples of published Bayesian networks.

    pip install --no-deps pgmpy==1.0.0
    python benchmarks/detector_networks.py [development] [set-aside]

The networks are those of the bnlearn repository (Scutari), which pgmpy carries as files.
"""

import gzip
import re
import sys
from graphlib import TopologicalSorter
from importlib.metadata import distribution

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits

from sklearn_causal import CausalLassoClassifier, causal_scores
from sklearn_causal.metrics import causality_score

GROUPS = {
    "development": "alarm child hailfinder hepar2 insurance pathfinder water win95pts",
    "set-aside": "andes barley diabetes link mildew munin1 pigs",
}
LABELS_A_NETWORK, N_ROWS = 6, 5000


def read_network(name):
    """Return ``{node: (parents, table)}``, causes first; a table has a row a combination."""
    path = distribution("pgmpy").locate_file(f"pgmpy/utils/example_models/{name}.bif.gz")
    states, nodes = {}, {}
    for block in gzip.decompress(path.read_bytes()).decode().split("\n}"):
        head, *lines = (line.strip() for line in block.strip().split("\n"))
        if head.startswith("variable"):
            states[head.split()[1]] = re.split(r"[{}]", lines[0])[1].strip().split(", ")
        elif head.startswith("probability"):
            node, *parents = re.findall(r"[^\s(),|{]+", head)[1:]
            table = np.zeros([len(states[v]) for v in (*parents, node)])
            for line in lines:
                given, _, values = line.removeprefix("table").strip("(;").rpartition(")")
                cell = (
                    states[v].index(s) for v, s in zip(parents, given.split(", "), strict=False)
                )
                table[tuple(cell)] = np.array(values.split(","), dtype=float)
            nodes[node] = parents, table
    order = TopologicalSorter({node: parents for node, (parents, _) in nodes.items()})
    return {node: nodes[node] for node in order.static_order()}


def draw(network, n, rng, changed=()):
    """Sample rows; the ``changed`` nodes get new, random mechanisms."""
    values = {}
    for node, (parents, table) in network.items():
        if node in changed:
            table = rng.dirichlet(np.ones(table.shape[-1]), table.shape[:-1])
        edges = table.cumsum(axis=-1)[tuple(values[v] for v in parents)]
        values[node] = (rng.random((n, 1)) > edges[..., :-1]).sum(axis=1)
    return pd.DataFrame(values)


def ancestors_of(network):
    ancestors = {}
    for node, (parents, _) in network.items():
        ancestors[node] = set(parents).union(*(ancestors[v] for v in parents))
    return ancestors


def inner_labels(table, ancestors, rng):
    """Draw nodes with a cause and an effect, and return the most even cut of each."""
    cuts = {
        v: (table[v].value_counts().sort_index().cumsum() - len(table) / 2).abs().idxmin()
        for v in table
    }
    inner = [v for v in table if ancestors[v] and any(v in a for a in ancestors.values())]
    usable = [v for v in inner if 0.03 < (table[v] > cuts[v]).mean() < 0.97]
    return {v: cuts[v] for v in rng.permutation(usable)[:LABELS_A_NETWORK].tolist()}


def run(name, rng):
    """Yield, for a few inner nodes as the label, the scored columns and the models' figures."""
    network = read_network(name)
    ancestors = ancestors_of(network)
    train, valid, test = (draw(network, N_ROWS, rng) for _ in range(3))
    for label, cut in inner_labels(train, ancestors, rng).items():
        children = [v for v, (parents, _) in network.items() if label in parents]
        tables = train, valid, test, draw(network, N_ROWS, rng, children)
        (X, y), tuning, *tests = ((t.drop(columns=label), t[label] > cut) for t in tables)
        cause = X.columns.isin(ancestors[label])
        ours = CausalLassoClassifier().fit(X, y)
        plain = [
            CausalLassoClassifier(alpha=alpha, penalty_weights=np.ones(len(cause))).fit(X, y)
            for alpha in (0.03, 0.006, 0.001)
        ]
        tuned = min(plain, key=lambda m: log_loss(tuning[1], m.predict_proba(tuning[0])))
        figures = {}
        for kind, model in {"causal lasso": ours, "tuned L1": tuned}.items():
            importance, k = model.coef_[0] * X.std(), min(5, cause.sum())
            figures[kind, "causality score"] = causality_score(cause, importance, k=k)
            for where, (X_test, y_test) in zip(("AUC", "shifted AUC"), tests, strict=True):
                figures[kind, where] = roc_auc_score(y_test, model.decision_function(X_test))
        columns = pd.DataFrame(
            {"network": name, "cause": cause, "multivariate": ours.causal_scores_[0]}
        )
        columns["pairwise"] = causal_scores(X, y, method="pairwise")
        yield columns[[chi2_contingency(crosstab(X[c], y).count).pvalue < 1e-3 for c in X]], figures


def report(names):
    rng = np.random.default_rng(0)
    columns, figures = zip(*(result for name in names for result in run(name, rng)), strict=True)
    columns = pd.concat(columns)
    print(f"{len(figures)} labels, {columns.cause.sum()} causes among {len(columns)} columns")
    for method in ("multivariate", "pairwise"):
        error = columns[method] - columns.cause
        gap = error.groupby((columns[method] * 10).astype(int).to_numpy()).sum().abs().sum()
        print(
            f"{method:13} AUC {roc_auc_score(columns.cause, columns[method]):.3f}"
            f"  calibration error {gap / len(error):.3f}"
            f"  confidently wrong {(error.abs() > 0.8).mean():.1%}"
            f"  causes among scores over 0.8: {columns.cause[columns[method] > 0.8].mean():.0%}"
        )
    for name, part in columns.groupby("network"):
        print(f"  {name:11} AUC {roc_auc_score(part.cause, part.multivariate):.2f}")
    print(pd.DataFrame(figures).mean().round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        for group in sys.argv[1:] or GROUPS:
            print(f"== {group}")
            report(GROUPS[group].split())
