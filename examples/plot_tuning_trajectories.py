"""
Does a grid search pick the model with the best effects?
========================================================

A search can only score outcomes that were observed. Here the truth under both arms is known, so we
can see what the search sees beside what we care about.
"""

# %%
# Noisy pendulums with a third of all measurements missing. Wider swings are rarely treated.
from sklearn_causal.datasets import make_oscillator

data = make_oscillator(900, confounding=4, noise=0.05, missing=0.3, random_state=0)
X, y, X_new = data.X[:400], data.y[:400], data.X[400:]
true_effect = data.potential_outcomes[1, 400:] - data.potential_outcomes[0, 400:]

# %%
# The treatment is a column of X, so it travels through a Pipeline and a search unaided. Steps
# before the model must keep the column names, and leave times and the treatment as they are. The
# default score skips missing outcomes; a scoring string such as "r2" cannot.
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_causal import CFODERegressor


def blank_impossible_angles(table):
    return table.mask(table.filter(like="angle").abs().gt(3).reindex_like(table).eq(True))


pipeline = make_pipeline(
    FunctionTransformer(blank_impossible_angles), CFODERegressor(random_state=0)
)
updates = [10, 40, 160]
search = GridSearchCV(pipeline, {"cfoderegressor__max_iter": updates}, cv=2).fit(X, y)
print(search.best_params_)

# %%
# Here the two agree, because the history reveals what drove the treatment. With a hidden
# confounder the score could be just as high, and every effect biased.
import matplotlib.pyplot as plt

from sklearn_causal.metrics import pehe

errors = []
for max_iter in updates:
    pipeline.set_params(cfoderegressor__max_iter=max_iter).fit(X, y)
    treated, untreated = (pipeline.predict(X_new.assign(treatment=arm)) for arm in (1, 0))
    errors.append(pehe(true_effect, treated - untreated))

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), sharex=True, layout="constrained")
left.plot(list(map(str, updates)), search.cv_results_["mean_test_score"], "o-")
left.set(xlabel="Most updates", ylabel="Cross-validated R²", title="What the search sees")
right.plot(list(map(str, updates)), errors, "o-")
_ = right.set(xlabel="Most updates", ylabel="Error of the effects (PEHE)", title="What it cannot")
