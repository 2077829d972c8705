"""The priors, and the pretraining that turns them into the weights that ship.

A prior is a simulator of data whose causal graph is known. `_examples` lists those of the
multivariate detector, and `_tables` is that of the pairwise one. Keep the order of their random
draws, or a seed will no longer give the data that the shipped weights were trained on.

Run ``python -m sklearn_causal.detection.pretraining --help``. Inference imports nothing from here.
"""
