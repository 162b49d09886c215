"""Batch correction, and the reference set against which new samples are checked and aligned."""
