"""Scores of a clustering against what the fit never saw: true labels, and survival."""

from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from kernelclust.metrics.classes import accuracy, purity
from kernelclust.metrics.hazards import hazard_ratios
from kernelclust.metrics.survival import logrank

__all__ = [
    "accuracy",
    "adjusted_rand_score",
    "hazard_ratios",
    "logrank",
    "normalized_mutual_info_score",
    "purity",
]
