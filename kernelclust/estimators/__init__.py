"""Thin scikit-learn classes: each is its parameters and its method, and assigns its model once."""
