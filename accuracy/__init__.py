"""Seeded cases for the default estimator: to check its accuracy, and to fit its rule."""
