"""The estimators that a file may hold, and what each saves beside its parameters.

These names are the format: to rename, drop or require one, convert the older files in `compat`.
"""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from kernelclust._messages import examples

_EVERY = (
    "_layouts kernel_names_ kernel_weights_ landmarks_ n_features_in_ sample_ids_ view_names_ view_weights_ "
    "objective_ feature_names_in_? _sklearn_output_config? "
    "_examples? batch_effects_?"  # from format 3
)
_PREPARED = "_categories? _donors? _features? _joined? _reference?"  # all or none
_KERNELS = f"{_EVERY} {_PREPARED} _basis _combiner scalings_ preparation_? preparation_notes_?"
_MARGIN = f"{_KERNELS} _biases _coefficients _n_groups n_iter_ objective_history_"
_CLUSTERS = "labels_ levels_? n_clusters_?"
_MARGIN_CLUSTERS = f"{_MARGIN} {_CLUSTERS} C_ initial_labels_"
_KMEANS = f"{_KERNELS} {_CLUSTERS} _centers _center_norms n_iter_"
_RELAXED = f"{_KMEANS} _projection embedding_ objective_history_"

# A name that ends in ? is optional.
STATE = {
    "AutoCluster": f"{_EVERY} _axes _categories _districts _donors _embedding _features _memberships "
    "_node_labels _nodes _on_landmarks _reference _reference_mass _sample _seed _smooth _voters candidates_ "
    "confidence_ labels_ markers_ n_clusters_ preparation_ preparation_notes_ recipe_ selection_ "
    # Format 1 had no levels.
    "_excerpt? _excerpt_nodes? _homes? _known? _level_labels? _node_known? "
    "_resampled? _shares? levels_? structure_?",
    "IterSVR": _MARGIN_CLUSTERS,
    "KernelKMeans": _KMEANS,
    "MKLClassifier": f"{_MARGIN} classes_",
    "MMC": _MARGIN_CLUSTERS,
    "MVKKM": f"{_KMEANS} objective_history_",
    "MVSpec": _RELAXED,
    "RMKC": _MARGIN_CLUSTERS,
    "SimpleMKKM": f"{_RELAXED} _means _squared_lengths",
    "WeightedKernelPCA": f"{_KERNELS} _familiarity _n_features_out _partition _seed _spectrum _weighting "
    "eigenvalues_ embedding_ kernel_selection_ labels_ levels_? membership_ n_clusters_ selection_",
}


def check_state(model: Any) -> None:
    """Refuse a model that would fail only when used. Attributes that a user added are let through."""
    estimator = type(model).__name__
    if estimator not in STATE:
        raise ValueError(f"only kernelclust's own estimators can be saved, not a {estimator}")
    check_is_fitted(model, "view_weights_")
    required = [name for name in STATE[estimator].split() if name[-1] != "?"]
    together = _PREPARED.replace("?", "").split()
    if _PREPARED in STATE[estimator] and vars(model).keys() & together:
        required += together
    if lacking := [name for name in required if name not in vars(model)]:
        raise ValueError(f"the {estimator} lacks part of its fitted state: {examples(lacking)}")
