"""The built-in members of the ensemble."""

from typing import Any, ClassVar

import attrs
import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from kernelclust import registry
from kernelclust.data.checks import check_choice
from kernelclust.graphs.communities import joined
from kernelclust.graphs.kmeans import KMeans, KMeansRun, lowest_variance
from kernelclust.methods.ensemble.ensemble import Ensemble, spectral_embedding
from kernelclust.methods.ensemble.geometries import GEOMETRIES
from kernelclust.methods.ensemble.mixtures import SHAPED, mixture_labels, student_labels, ward_labels
from kernelclust.methods.spectral.spectrum import Spectrum
from kernelclust.protocols import EnsembleMember, EnsembleNodes, Matrix, describe

_SKETCH = 64  # random directions, which keep distances well enough to place first centres


def _from_seed(problem: KMeans, seed: int) -> KMeansRun:
    """Run k-means at random. Wide rows start on a sketch, or seeding would be quadratic in the clusters."""
    if (width := problem.matrix.shape[1]) <= 2 * _SKETCH:
        return problem.from_seed(seed)
    sketch = problem.matrix @ np.random.default_rng(seed).standard_normal((width, _SKETCH))
    rough = KMeans(sketch, problem.n_clusters, problem.weights, factored=True).from_seed(seed)
    return problem.refine(rough.labels)


def spectral_labels(spectrum: Spectrum, n_clusters: int, mass: np.ndarray, seed: int) -> np.ndarray:
    """Return k-means' clusters of the embedding, started by pivoted QR (Damle et al., 2019) or at random."""
    vectors = spectrum.vectors[:, :n_clusters]
    pivots = linalg.qr(vectors.T, pivoting=True, mode="r")[1][:n_clusters]
    left, _, right = linalg.svd(vectors[pivots].T)
    problem = KMeans(spectral_embedding(spectrum), n_clusters, mass, factored=True)
    start = np.abs(vectors @ (left @ right)).argmax(axis=1)
    return lowest_variance([problem.refine(start), _from_seed(problem, seed)]).labels


@attrs.frozen
class _InGeometry:
    """A member that compares nodes in one of the `GEOMETRIES`."""

    kind: ClassVar[str] = "member"
    geometry: str = attrs.field(
        default="distance",
        validator=lambda _, __, value: check_choice("geometry", value, GEOMETRIES),
    )


@attrs.frozen
class Communities(_InGeometry):
    """Louvain communities in resampled neighbour graphs, joined down to the number of clusters."""

    name = "communities"

    def partition(self, nodes: Ensemble, n_clusters: int) -> np.ndarray:
        return nodes.communities(self.geometry, n_clusters)


@attrs.frozen
class Ward(_InGeometry):
    """Ward's method on the leading principal components."""

    name = "ward"

    def partition(self, nodes: Ensemble, n_clusters: int) -> np.ndarray:
        rows = nodes.leading(self.geometry, n_clusters)
        return nodes.once(
            ("ward", self.geometry, n_clusters), lambda: ward_labels(rows, n_clusters, nodes.mass)
        )


@attrs.frozen
class Mixture(_InGeometry):
    """A mixture of Gaussians with one covariance, on the leading principal components."""

    name = "mixture"

    def partition(self, nodes: Ensemble, n_clusters: int) -> np.ndarray:
        rows, start = (
            nodes.leading(self.geometry, n_clusters),
            Ward(self.geometry).partition(nodes, n_clusters),
        )
        return mixture_labels(rows, start, n_clusters, nodes.mass, nodes.seed)


@attrs.frozen
class Shapes(_InGeometry):
    """The communities, refined by a mixture in which each cluster has its own covariance."""

    name = "shapes"

    def partition(self, nodes: Ensemble, n_clusters: int) -> np.ndarray:
        start = nodes.communities(self.geometry, n_clusters)
        if n_clusters > 2 * SHAPED:  # so few components cannot hold them apart
            return start
        return student_labels(
            nodes.leading(self.geometry, n_clusters)[:, :SHAPED], start, n_clusters, nodes.mass
        )


@attrs.frozen
class SmallGroups:
    """The small groups that stand apart from all others, and communities of the rest."""

    kind: ClassVar[str] = "member"
    name = "small_groups"

    def partition(self, nodes: Ensemble, n_clusters: int) -> np.ndarray:
        return nodes.with_small_groups(n_clusters)


@attrs.frozen
class Spectral:
    """Spectral clustering, with a `kernel` and a `weighting`, on the weighted views side by side."""

    kind: ClassVar[str] = "member"
    name = "spectral"
    kernel: Any = "adaptive_neighbors"
    weighting: Any = "njw"

    def __attrs_post_init__(self) -> None:
        if (kernel := self.parts[0]).takes not in ("scaled", "raw"):
            raise ValueError(
                f"{describe(kernel)} does not take numbers, so it cannot be a candidate; "
                "give it to its view in kernels="
            )

    @property
    def parts(self) -> tuple[Any, Any]:
        return registry.resolve("kernel", self.kernel), registry.resolve("weighting", self.weighting)

    def spectrum(self, nodes: Ensemble, n_clusters: int) -> tuple[Matrix, Spectrum]:
        """Return its graph and its eigenvectors, which also make up the ensemble's embedding."""
        return nodes.spectrum(*self.parts, 2 * n_clusters + 2)

    def partition(self, nodes: Ensemble, n_clusters: int) -> np.ndarray:
        graph, spectrum = self.spectrum(nodes, n_clusters)
        if spectrum.n_pieces > n_clusters:  # eigenvectors cannot say which pieces belong together
            return joined(graph, connected_components(graph > 0)[1], n_clusters, nodes.rows, nodes.mass)
        return spectral_labels(spectrum, n_clusters, nodes.mass, nodes.seed)


def sklearn_clusterers() -> dict[str, type]:
    """Return scikit-learn's own clusterers and mixtures, by name."""
    from sklearn import cluster, mixture  # slow to load, and no default fit needs them

    exported = {name: getattr(module, name) for module in (cluster, mixture) for name in module.__all__}
    return {name: cls for name, cls in exported.items() if hasattr(cls, "fit_predict")}


@attrs.frozen
class ScikitLearn(EnsembleMember):
    """A scikit-learn clusterer, given as an instance or by its name and parameters."""

    name = "sklearn"
    clusterer: Any = "KMeans"
    parameters: dict[str, Any] | None = None

    def __attrs_post_init__(self) -> None:
        self._unfitted()

    def _unfitted(self) -> Any:
        model = self.clusterer
        if isinstance(model, str):
            model = (known := sklearn_clusterers())[check_choice("scikit-learn clusterer", model, known)]()
        return clone(model).set_params(**self.parameters or {})

    def partition(self, nodes: EnsembleNodes, n_clusters: int) -> np.ndarray:
        from sklearn import mixture

        model = self._unfitted()
        own = model.get_params()
        counts = [key for key in own if key.endswith("n_clusters") and own[key] is not None]
        for prefix, step in {"": model, **{f"{key}__": value for key, value in own.items()}}.items():
            if isinstance(step, mixture.GaussianMixture | mixture.BayesianGaussianMixture):
                counts.append(f"{prefix}n_components")
        seeds = [key for key in own if key.endswith("random_state") and own[key] is None]
        model.set_params(**dict.fromkeys(counts, n_clusters), **dict.fromkeys(seeds, nodes.seed))
        weights = {"sample_weight": nodes.mass} if has_fit_parameter(model, "sample_weight") else {}
        return model.fit_predict(nodes.rows.copy(), **weights)
