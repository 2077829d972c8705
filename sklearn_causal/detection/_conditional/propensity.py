"""Terms for how a column follows the others that matter, in whatever shape.

If the outcome needs two causes at once, or has a floor, an additive regression fits it badly. A
by-stander of those causes then makes up the difference, and seems to matter. As with a propensity
score, adjusting for what the others predict of the column removes that, whatever the shape.
"""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from ..._typing import Floats, Indices
from .curves import Design
from .joint import Joint

_LEAST_EXPLAINED = 0.1  # of a column's variance; one that follows the others less is left alone
_KNOTS = np.array([-1.5, -0.75, 0, 0.75, 1.5])  # in standard deviations
_LEAVES, _LEAST_LEAF = 8, 0.01
_RULE = 0.8  # a tree is a rule if it leaves under this share of what an additive fit leaves
_BANDS = 0.1  # the same for a rule over one column, such as bands of age
_PART = 0.05  # the least share of a rule that one of its members accounts for
_NEEDED = 2.5  # a z-score


def propensity_terms(
    design: Design, leading: Indices, displaced: Indices, residual: Floats
) -> tuple[list[Joint], list[Floats]]:
    """Return the rules that ``leading`` columns follow, and blocks that go with the residual.

    The ``displaced`` columns go with the outcome, but not given the leading ones. They may be
    causes that act only together, and whose by-stander has taken all their credit.
    """
    root = np.sqrt(design.weight / design.weight.sum())[:, None]
    kept = np.isin(design.block, np.append(leading, displaced))
    terms, owner, is_trend = design.terms[:, kept], design.block[kept], design.trend_terms[kept]

    def fitted(target: Floats, given: Floats) -> Floats:
        given = np.column_stack([given, np.ones(len(given))])
        rooted = given * root
        gram = rooted.T @ rooted + 1e-9 * np.eye(given.shape[1])
        return given @ np.linalg.solve(gram, rooted.T @ (target * root))

    def principal(values: Floats) -> Floats:
        """Return uncorrelated terms of variance 1 that span the same space."""
        variances, axes = np.linalg.eigh((values * root).T @ (values * root))
        return values @ (axes / np.sqrt(variances.clip(1e-5)))[:, variances > 1e-5]

    rules, candidates = [], []
    for j in leading[~design.unordered[leading]]:
        own, others = terms[:, owner == j][:, :1], terms[:, (owner != j) & is_trend]
        index = fitted(own, others)
        spread = np.linalg.norm(index * root)
        if spread**2 <= _LEAST_EXPLAINED * np.sum((own * root) ** 2):
            continue
        tree = DecisionTreeRegressor(
            max_leaf_nodes=_LEAVES, min_weight_fraction_leaf=_LEAST_LEAF, random_state=0
        )
        leaf, steps = tree.fit(others, own, design.weight).apply(others), tree.predict(others)
        shapes = [abs(index / spread - _KNOTS), 1.0 * (leaf[:, None] == np.unique(leaf))]
        members = np.unique(owner[(owner != j) & is_trend][tree.feature_importances_ > _PART])
        left, additive_left = (
            np.sum(((own - each) * root) ** 2)
            for each in (steps[:, None], fitted(own, terms[:, owner != j]))
        )
        # A column that is nearly a rule over others leaves no residual to show that it stands in
        # for the rule. So the two compete, and the rule's members take any credit that it wins.
        if left < (_RULE if len(members) > 1 else _BANDS) * additive_left:
            rules.append((principal(steps[:, None])[:, 0], members.tolist()))
            shapes.pop()
        for shape in shapes:
            # What is additive in the others stays to their credit.
            candidates.append(principal(shape - fitted(shape, terms[:, owner != j])))

    # A cause follows its by-stander too, and would lose credit to a block that is not needed.
    found = []
    while candidates:
        new = [principal(shape - fitted(shape, terms)) for shape in candidates]
        z = np.array([_z_score(shape, residual, design.weight) for shape in new])
        if z.max() < _NEEDED:
            break
        found.append(candidates[z.argmax()])
        terms = np.hstack([terms, found[-1]])
        residual = residual - fitted(residual[:, None], new[z.argmax()])[:, 0]
        candidates = [candidates[k] for k in np.flatnonzero((z >= _NEEDED) & (z < z.max()))]
    return rules, found


def _z_score(terms: Floats, residual: Floats, weight: Floats) -> float:
    """Return the score test of the terms, which holds for unequal noise, as a normal deviate."""
    variance = weight * (residual**2 + np.average(residual**2, weights=weight)) / 2
    score = (weight * residual) @ terms
    chi2 = score @ np.linalg.solve((terms.T * variance) @ terms, score)
    return np.sqrt(2 * chi2) - np.sqrt(abs(2 * len(score) - 1))  # Fisher's approximation
