"""The priors, and the pretraining that turns them into the weights that ship.

Run ``python -m sklearn_causal.detection.pretraining --help``. Inference imports nothing from here.
"""
