"""The lasso's solver. It sees only arrays; start at `prox_newton.py`, then `least_squares.py`."""
