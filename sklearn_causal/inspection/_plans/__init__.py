"""Treatment plans: a cohort's means under two of them, and one patient's futures under several.

For the cohort, read ``targeting.py`` for the estimator, ``weights.py`` and ``regressions.py`` for
its two kinds of model, and ``history.py`` for what they are given.
"""
