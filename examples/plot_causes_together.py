"""
Codes that cause a disease only together
========================================

Among 100 simulated medical codes, three pairs and a few single codes cause a disease. Others are
its effects, and predict it better.
:class:`~sklearn_causal.neural_network.CausalHypothesisNet` lists readable hypotheses, and its
causal penalty decides which kind comes first.
"""

# %%
# Simulated records
# -----------------
# The names show each code's true role to us. The model does not read them.
from sklearn_causal.datasets import make_health_records

data = make_health_records(10_000, 100, n_causes=10, n_conjunctions=3, random_state=0)
names = [f"{role}_{j}" for j, role in enumerate(data.role)]
print("Planted:", [tuple(names[j] for j in pair) for pair in data.conjunctions])

# %%
# The hypotheses
# --------------
# We read each code as present or absent, and ask whether pairs predict better than single codes.
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Binarizer

from sklearn_causal import CausalHypothesisNet

net = CausalHypothesisNet(feature_names=names, random_state=0)
pipeline = Pipeline([("present", Binarizer()), ("net", net)])
search = GridSearchCV(pipeline, {"net__max_conditions": [1, 2]}, scoring="neg_log_loss", cv=2)
search.fit(data.X, data.y)
print(search.best_params_)

table = search.best_estimator_["net"].summary()
print(table[["weight", "support", "causal_score", "verdict"]].head(8).round(2).to_string())

# %%
# With and without the causal penalty
# -----------------------------------
# Without it, effects of the disease crowd the list.
import matplotlib.pyplot as plt
from matplotlib.patches import Patch

plain = pipeline.set_params(net__causal_strength=0).fit(data.X, data.y)["net"].summary()
figure, panels = plt.subplots(2, sharex=True, figsize=(7.5, 6), layout="constrained")
for axes, title, shown in zip(panels, ("With", "Without"), (table, plain), strict=True):
    shown = shown.head(8)[::-1]
    causal = [all(name.startswith("cause") for name in columns) for columns in shown["columns"]]
    axes.barh(shown.index, shown["importance"], color=["C0" if c else "C1" for c in causal])
    axes.set_title(f"{title} the causal penalty")
panels[1].set_xlabel("Importance: |weight| times the spread of the activation")
legend = Patch(color="C0", label="True causes only"), Patch(color="C1", label="Other codes")
panels[0].legend(handles=legend, loc="lower right")
plt.show()
