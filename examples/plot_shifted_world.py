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
# The same graph and the same causes, with the effects' mechanisms shifted further and further.
import matplotlib.pyplot as plt
from sklearn.metrics import roc_auc_score

shifts = [0, 0.25, 0.5, 0.75, 1]
worlds = [make_health_records(**settings, shift=shift) for shift in shifts]
figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for name, strength, style in ("Plain lasso", 0, "s--"), ("Causal lasso", 1, "o-"):
    model = CausalLassoClassifier(causal_strength=strength).fit(records.X[train], records.y[train])
    aucs = [roc_auc_score(w.y[test], model.decision_function(w.X[test])) for w in worlds]
    ax.plot(shifts, aucs, style, label=name)
ax.set(xlabel="Shift in the effects' mechanisms", ylabel="AUC on new patients")
_ = ax.legend()
