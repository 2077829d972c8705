"""CausalHypothesisNet: a lasso on a layer of readable hypotheses."""
