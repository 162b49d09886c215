"""From the fields of format 1 to those of format 2."""

from typing import Any

from kernelclust.model.store.compat.features import Projected

Fields = dict[str, Any]


def view_features(fields: Fields) -> Fields:
    if (axes := fields.pop("axes")) is not None:
        fields["preparation"] = Projected(fields["preparation"], axes)
    return fields


def kernel_features(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name != "decided"}


def auto_cluster(fields: Fields) -> Fields:
    """Adds the constants of prediction, which were then in the code."""
    notes = {name: f"Prepared as {options['kind']}." for name, options in fields["preparation_"].items()}
    added = {"_voters": 3 if fields["_on_landmarks"] else 8, "_donors": 5, "_sample": None}
    del fields["_candidates"]
    return fields | added | {"preparation_notes_": notes}
