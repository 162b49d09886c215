"""Weighted kernel PCA: its eigenproblem, prototypes and model selection."""
