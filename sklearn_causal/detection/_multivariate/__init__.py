"""The pretrained network. `pipeline.py` takes a table through these modules in turn.

1. `categories`: a category, or a set of one-hot columns, becomes one ordered column.
2. `binning`: the most dependent columns become small integers, in a canonical order.
3. `windows`: a window is the label and up to 31 columns; each column is put in several.
4. `features`: statistics of a window's columns and pairs, from `contingency` and `graph_search`.
5. `network`: from those, the log odds that each column is an ancestor of each other one.
6. `aggregation`: the windows' mean, and the marks of a table on which it can be trusted.

A column's position is its index in the binned table. There, and in each window, the label is at 0.
"""
