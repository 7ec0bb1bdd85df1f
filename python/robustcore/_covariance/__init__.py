"""The robust covariance. `fit` is the entry, and the other modules load SciPy on first use."""
