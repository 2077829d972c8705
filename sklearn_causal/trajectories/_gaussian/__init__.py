"""Gaussian outcomes: their likelihood, and what corrects and calibrates the networks."""
