"""Conformance checks for parts. Hypothesis strategies are in `kernelclust.testing.strategies`."""

from kernelclust.testing._run import Outcome, assert_conforms, run_checks

__all__ = ["Outcome", "assert_conforms", "run_checks"]
