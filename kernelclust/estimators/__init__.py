"""Thin scikit-learn classes: they resolve names, call the engine and keep the result."""
