"""Keeps the samples' identifiers under `set_output`: scikit-learn finds them only in a single frame."""

from typing import Any

import numpy as np
import pandas as pd
import sklearn


def with_identifiers(estimator: Any, values: np.ndarray, ids: np.ndarray | None) -> Any:
    """A frame if pandas output is asked for, whose index scikit-learn keeps as it names the columns."""
    own = getattr(estimator, "_sklearn_output_config", {})
    if ids is None or own.get("transform", sklearn.get_config()["transform_output"]) != "pandas":
        return values
    return pd.DataFrame(values, pd.Index(ids), copy=False)
