"""attrs validators for the parameters of parts."""

import math
from numbers import Integral, Real

import attrs


def positive(_: object, field: attrs.Attribute, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{field.name} must be a positive number, not {value!r}")


def non_negative(_: object, field: attrs.Attribute, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{field.name} must be zero or a positive number, not {value!r}")


def counting(_: object, field: attrs.Attribute, value: object) -> None:
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise ValueError(f"{field.name} must be a whole number of at least 1, not {value!r}")
