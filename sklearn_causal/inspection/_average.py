"""The average effect of a treatment, in one call."""

from typing import Any

import pandas as pd

from ._analysis import effect_analysis


def average_treatment_effect(
    estimator: Any, X: Any, y: Any, *, scale: str = "difference", by: Any = None, **params: Any
) -> pd.DataFrame:
    """Estimate the mean outcome had everyone got one treatment, minus that under another.

    This is short for ``effect_analysis(estimator, X, y, **params).summary(scale=scale, by=by)``.
    The estimate is cross-fitted, doubly robust and weighted for dropout. It is causal only if X
    holds everything that drove both treatment and outcome. See :ref:`decisions`.

    Parameters
    ----------
    estimator, X, y
        As in :func:`effect_analysis`: "auto" or an outcome model, what was known at time zero with
        the treatment given, and the outcomes.
    scale, by
        As in :meth:`EffectAnalysis.summary`.
    **params : dict
        Passed to :func:`effect_analysis`, such as ``treatment``, ``baseline``, ``population``,
        ``windows``, ``groups`` and ``sample_weight``.

    Returns
    -------
    table : DataFrame
        A row for each column of y, or each window and outcome, with ``effect``, ``std_error``,
        ``lower``, ``upper`` and ``p_value``. :meth:`EffectAnalysis.summary` lists the others.

    Raises
    ------
    ValueError
        If over a quarter of the subjects were hardly ever given one of the arms.

    Warns
    -----
    OverlapWarning
        If over one in twenty were hardly ever given an arm, or measured. The interval is
        widened for them.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_causal.inspection import average_treatment_effect
    >>> age, luck, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> X = pd.DataFrame({"age": age, "treatment": age + 2 * luck > 0})
    >>> y = pd.DataFrame({"bp@30": 5 * age - 3 * X["treatment"] + noise})
    >>> average_treatment_effect("auto", X, y)[["effect"]].round()
           effect
    bp@30    -3.0
    """
    return effect_analysis(estimator, X, y, **params).summary(scale=scale, by=by)
