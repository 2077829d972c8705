"""
Which model survives a change in the world?
===========================================

Effects of an illness, such as the tests and drugs that it prompts, predict it well, until practice
changes. Its causes keep predicting it. We train a plain and a causal lasso on simulated health
records, and then change how the illness shows in the record.
"""

# %%
from sklearn_causal.datasets import make_health_records

settings = {"n_samples": 12_000, "n_features": 300, "random_state": 0}
records = make_health_records(**settings)
train, test = slice(8000), slice(8000, None)

# %%
# A search on AUC picks the plain lasso, ``causal_strength=0``: to it, an effect is as good as a
# cause. Set this parameter by what the model is for, not by a search.
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from sklearn_causal import CausalLassoClassifier

pipeline = make_pipeline(MaxAbsScaler(), CausalLassoClassifier())
grid = {"causallassoclassifier__causal_strength": [0, 1]}
search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3).fit(
    records.X[train], records.y[train]
)
print(search.best_params_, search.cv_results_["mean_test_score"].round(3))

# %%
# Two changes, each in steps, with the same causes throughout. In the first, the illness prompts
# the same codes at other rates, as in another hospital. In the second, the codes stop following
# it, as when we predict before it has been noticed.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import roc_auc_score

steps, effects = [0, 0.25, 0.5, 0.75, 1], records.role == "effect"


def other_hospital(shift):
    return make_health_records(**settings, shift=shift).X[test]


def not_yet_noticed(share):
    X = records.X[test].toarray()
    rows = slice(int(share * len(X)))
    X[rows, effects] = np.random.default_rng(0).permutation(X[rows, effects])
    return X


figure, axes = plt.subplots(1, 2, figsize=(8, 3.5), sharey=True, layout="constrained")
for name, strength, style in ("Plain lasso", 0, "s--"), ("Causal lasso", 1, "o-"):
    model = CausalLassoClassifier(causal_strength=strength).fit(records.X[train], records.y[train])
    for ax, world in zip(axes, (other_hospital, not_yet_noticed), strict=True):
        aucs = [roc_auc_score(records.y[test], model.decision_function(world(s))) for s in steps]
        ax.plot(steps, aucs, style, label=name)
        print(name, world.__name__, np.round(aucs, 3))
axes[0].set(title="Another hospital", xlabel="Shift in the effects' rates", ylabel="AUC")
axes[1].set(title="Not yet noticed", xlabel="Share of patients whose effects say nothing")
_ = axes[0].legend()

# %%
# The causal lasso hardly moves, but its steadiness has a price: as long as the effects say
# something, the plain lasso stays ahead. It pays when the model will be used where they do not.
