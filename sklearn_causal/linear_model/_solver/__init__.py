"""The lasso's solver. It sees only arrays and a `losses.Loss`; start at `prox_newton.py`."""
