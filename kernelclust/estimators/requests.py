"""What `set_fit_request` and its like were told, as plain data: scikit-learn keeps it in private classes."""

import re
from collections.abc import Mapping
from typing import Any

import sklearn

_ATTRIBUTE = "_metadata_request"


def of(model: Any) -> dict[str, dict[str, Any]]:
    """Return the requests by method and argument."""
    if _ATTRIBUTE not in vars(model):
        return {}
    routing = model.get_metadata_routing()
    setters = (re.fullmatch(r"set_(\w+)_request", name) for name in dir(type(model)))
    return {match[1]: dict(getattr(routing, match[1]).requests) for match in setters if match}


def restore(model: Any, requests: Mapping[str, Mapping[str, Any]]) -> None:
    with sklearn.config_context(enable_metadata_routing=True):
        for method, arguments in requests.items():
            getattr(model, f"set_{method}_request")(**arguments)
