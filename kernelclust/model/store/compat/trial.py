"""Tries a loaded model on a made-up sample, so that one which cannot predict is refused at once."""

import threading
import warnings
from typing import Any

import numpy as np

from kernelclust.estimators._base import inspection

_METHODS = ("predict", "decision_function", "confidence", "membership", "is_novel")
_filters = threading.Lock()  # overlapping uses of catch_warnings would leave its filter in place


def _predict(model: Any, value: float) -> None:
    layouts = inspection.layouts(model)
    sample = {layout.name: np.full((1, layout.width or 0), value) for layout in layouts}
    diagonals = {layout.name: [value] for layout in layouts if layout.form == "kernel"}
    for name in (name for name in _METHODS if hasattr(model, name)):
        getattr(model, name)(sample, **{"diagonals": diagonals} if diagonals and name == "predict" else {})
        if diagonals:  # not every other method takes them
            break


def check_predicts(model: Any) -> None:
    """A sound model may refuse ones, which can lie far outside its data, or zeros, but not both."""
    refusals = []
    with _filters, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for value in 1.0, 0.0:
            try:
                return _predict(model, value)
            except MemoryError:
                raise
            except Exception as error:
                refusals.append(error)
                if not isinstance(error, ValueError):
                    break
    raise ValueError(f"the model cannot predict ({refusals[0]})") from refusals[0]
