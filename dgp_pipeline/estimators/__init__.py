"""The estimator protocol, and one module of reference estimators for each design."""
