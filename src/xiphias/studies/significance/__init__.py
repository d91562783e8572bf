"""The significance test: a score test on data whitened by the target's fitted covariance. Start at `api`."""
