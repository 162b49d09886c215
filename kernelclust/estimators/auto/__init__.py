"""AutoCluster: the estimator, and those of its steps that need the registry or the views."""

from kernelclust.estimators.auto.estimator import AutoCluster

__all__ = ["AutoCluster"]
