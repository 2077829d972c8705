"""
A cause that matters more to some patients
==========================================

A drug raises the risk of bleeding, but hardly at all while the kidneys clear it well. A linear
model gives every patient the same coefficient for it.
:class:`~sklearn_causal.neural_network.NonlinearCausalNet` gives each their own.
"""

# %%
# Simulated patients
# ------------------
# Kidney function is a filtration rate, and some of its values are missing.
import numpy as np
import pandas as pd
from scipy.special import expit


def harm(kidney):
    """The log odds that the drug adds."""
    return 3 * expit((55 - kidney) / 8)


rng, n = np.random.default_rng(0), 12_000
X = pd.DataFrame(
    {
        "drug": rng.integers(2, size=n),
        "kidney": rng.uniform(15, 110, n),
        "age": rng.normal(68, 10, n),
        "ulcer": rng.binomial(1, 0.15, n),
        "height": rng.normal(170, 9, n),
    }
)
log_odds = X["drug"] * harm(X["kidney"]) + (X["age"] - 68) / 15 + X["ulcer"] - 2.5
y = log_odds + rng.logistic(size=n) > 0
X["transfusions"] = rng.poisson(0.2 + 0.4 * y)
X.loc[rng.random(n) < 0.02, "kidney"] = np.nan

# %%
# The model
# ---------
# Transfusions follow a bleed. With so few columns the detector cannot be sure of that, so we say
# it with ``timing``. Tune only what concerns prediction, as here: a search over ``alpha`` or
# ``causal_strength`` would let effects of the label in, since they do predict.
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from sklearn_causal import CausalLassoClassifier, NonlinearCausalNet

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
timing = {"transfusions": "after"}
net = NonlinearCausalNet(timing=timing, random_state=0)
pipeline = Pipeline([("fill", SimpleImputer()), ("net", net)])
pipeline.set_output(transform="pandas")
search = GridSearchCV(pipeline, {"net__max_updates": [20, 200]}, scoring="neg_log_loss", cv=2)
search.fit(X_train, y_train)
fill, net = search.best_estimator_

patients = fill.transform(X_test)
local = pd.DataFrame(net.local_coefficients(patients), patients.index, patients.columns)
print(local.describe().loc[["min", "50%", "max"]].round(3))

# %%
# The drug, patient by patient
# ----------------------------
# The drug and the kidneys share their joint term, so the drug's coefficient shows the pattern but
# not its whole size. To see that, predict with and without the drug.
import matplotlib.pyplot as plt

lasso = CausalLassoClassifier(timing=timing).fit(fill.transform(X_train), y_train)
treated = patients[patients["drug"] == 1]
change = net.decision_function(treated) - net.decision_function(treated.assign(drug=0))
kidney = np.linspace(15, 110)

figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
axes.scatter(treated["kidney"], change, s=5, label="Network: with the drug, less without")
axes.scatter(treated["kidney"], local["drug"][treated.index], s=5, label="Network: coefficient")
axes.plot(kidney, harm(kidney), color="black", label="Truth")
axes.axhline(lasso.coef_[0, 0], color="0.5", linestyle="--", label="Causal lasso")
axes.set(xlabel="Kidney function (mL/min)", ylabel="Log odds of bleeding from the drug")
axes.legend(markerscale=2)
plt.show()
