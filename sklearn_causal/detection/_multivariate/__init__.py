"""The multivariate detector. `pipeline.py` takes each column through these modules in turn.

1. `screen`: the probability that the column depends on the label at all.
2. `binning`: the most dependent columns become small integers, in a canonical order.
3. `windows`: a window is the label and up to 31 columns; each column is put in several.
4. `features`: statistics of a window's columns and pairs, from `contingency` and `graph_search`.
5. `network`: from those, the log odds that each column is an ancestor of each other one.
6. `aggregation`: the windows' log odds and the screen's probability become the column's score.

A column's position is its index in the binned table. There, and in each window, the label is at 0.
"""
