"""NonlinearCausalNet: a lasso whose coefficients a gating network adjusts for each row."""
