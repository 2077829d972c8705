"""Average effects on a time to an event.

``targets.py`` reads what is asked, ``hazards.py`` fits the models of the events and of censoring,
``censoring.py`` has the estimator's maths, and ``scores.py`` turns these into the predictions and
residuals that every table of an analysis is read from.
"""
