"""Fit estimators to simulated data, and score their results against the true effects."""
