"""Predict death in hospital from the codes of 101,766 stays, in five folds split by patient.

python benchmarks/lasso_diabetes.py FOLDER

FOLDER holds diabetic_data.csv.zip (Strack et al. 2014, UCI Machine Learning Repository).
"""

import sys
import time

import numpy as np
from real_data import diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold

from sklearn_causal import CausalityDetector, CausalLassoClassifier


def main(folder):
    data = diabetes(folder)
    X, y, ones = data.X.astype(float), data.y, np.ones(data.X.shape[1])
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # for liblinear
    liblinear = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 10, "random_state": 0}
    models = {
        "liblinear, C=0.1": LogisticRegression(C=0.1, **liblinear),
        "liblinear, C=1": LogisticRegression(C=1, **liblinear),
        "equal weights": CausalLassoClassifier(penalty_weights=ones),
        "equal weights, raw": CausalLassoClassifier(penalty_weights=ones, standardize=False),
        "default": CausalLassoClassifier(),
        "two-step": CausalityDetector(),
    }
    print(f"{'':20}{'AUC':>7}{'log loss':>10}{'columns':>9}{'CPU s':>7}")
    for name, model in models.items():
        figures = []
        for train, test in GroupKFold(5).split(X, y, data.groups):
            start = time.process_time()
            model.fit(X[train], y[train])
            elapsed, risk = time.process_time() - start, model.predict_proba(X[test])[:, 1]
            scores = roc_auc_score(y[test], risk), log_loss(y[test], risk)
            figures.append([*scores, np.count_nonzero(model.coef_), elapsed])
        print("{:20}{:7.3f}{:10.4f}{:9.0f}{:7.2f}".format(name, *np.mean(figures, axis=0)))


if __name__ == "__main__":
    main(sys.argv[1])
