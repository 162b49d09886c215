"""Whether columns share a unit, and the factors that scale them."""

import numpy as np

# Columns are taken to share a unit when the widest range is within this factor of most ranges.
_SAME_UNIT = 4.0
_SAME_UNIT_QUANTILE = 0.25


def automatic_scaling(ranges: np.ndarray) -> str:
    """ "common" or "standard", from the ranges of the columns that vary."""
    one_unit = ranges.size and ranges.max() <= _SAME_UNIT * np.quantile(ranges, _SAME_UNIT_QUANTILE)
    return "common" if one_unit else "standard"


def scale_factors(variances: np.ndarray, method: str) -> np.ndarray:
    """`standard` gives each column unit variance; `common` gives them that on average, by one factor."""
    shared = method == "common" and variances.size
    return (np.full(len(variances), variances.mean()) if shared else variances) ** -0.5
