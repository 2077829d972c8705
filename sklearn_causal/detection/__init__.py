"""The probability that each column is a cause of a label, from pretrained networks."""

from ._scores import causal_scores, score_columns

__all__ = ["causal_scores", "score_columns"]
