"""The kinds of pluggable part, and the values that they exchange with the rest of the package.

A part is a small attrs class whose fields are its parameters. It subclasses one of the protocols
(or just has the same members), states its `name`, and is never changed by a fit: whatever it learns
goes into a `State`, so that any model can be saved without pickle.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeAlias

import attrs
import numpy as np
from scipy import sparse

from kernelclust._messages import KernelclustWarning as KernelclustWarning
from kernelclust._numeric.arrays import Matrix, dense

__all__ = [
    "PROTOCOL_VERSION",
    "BasisKernel",
    "Box",
    "Clusters",
    "DualSolution",
    "DualSolver",
    "EnsembleMember",
    "EnsembleNodes",
    "FileReader",
    "GradientWeights",
    "KernelBlocks",
    "KernelCombiner",
    "KernelRows",
    "LabelObjective",
    "LabelSearch",
    "Matrix",
    "Method",
    "Needs",
    "NeighborKernel",
    "PreparedSolver",
    "ReadRequest",
    "Resources",
    "Samples",
    "SpectralProblem",
    "SpectralWeighting",
    "State",
    "Training",
    "TrainingView",
    "ViewPreparation",
]

PROTOCOL_VERSION = 1

Samples: TypeAlias = Any
"""A `Matrix` with one row per sample, a one-dimensional array of objects, or `KernelRows`."""

State: TypeAlias = dict[str, Any]
"""What a part learned: numeric or string arrays, sparse matrices and plain numbers, by name."""


@attrs.frozen(eq=False)
class KernelRows:
    """Samples given as their rows of a precomputed kernel."""

    values: Matrix
    diagonal: np.ndarray | None = None
    positions: np.ndarray | None = None
    """For training samples, the column of `values` that belongs to each."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def __getitem__(self, rows: Any) -> "KernelRows":
        return KernelRows(
            *(None if field is None else field[rows] for field in attrs.astuple(self, recurse=False))
        )


@attrs.frozen(eq=False)
class KernelBlocks:
    """The same n × N block of each of V basis kernels. Read-only.

    Where a sample is absent from a kernel's view, its entries are zero and its mask is False.
    """

    matrices: Any
    """A (V, n, N) array, or a list of V matrices when any is sparse."""
    row_diagonals: np.ndarray | None
    """(V, n) values of k(x, x); None for precomputed blocks that came without them."""
    column_diagonals: np.ndarray
    """(V, N)."""
    row_present: np.ndarray | None = None
    """(V, n) booleans; None, with `column_present`, when no sample is absent."""
    column_present: np.ndarray | None = None

    @classmethod
    def square(cls, matrices: Sequence[Matrix] | np.ndarray) -> "KernelBlocks":
        """Blocks of training samples against themselves."""
        if not any(sparse.issparse(matrix) for matrix in matrices):
            matrices = np.ascontiguousarray(matrices, dtype=float)
        diagonals = np.array([matrix.diagonal() for matrix in matrices])
        return cls(matrices, diagonals, diagonals)

    def __len__(self) -> int:
        return len(self.matrices)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrices[0].shape

    def take(self, rows: np.ndarray, columns: np.ndarray) -> "KernelBlocks":
        """The sub-block at these row and column numbers."""

        def pick(per_sample: Any, index: np.ndarray) -> Any:
            return None if per_sample is None else per_sample[:, index]

        if isinstance(self.matrices, np.ndarray):
            matrices: Any = self.matrices[np.ix_(np.arange(len(self)), rows, columns)]
        else:
            matrices = [matrix[rows][:, columns] for matrix in self.matrices]
        return KernelBlocks(
            matrices,
            pick(self.row_diagonals, rows),
            pick(self.column_diagonals, columns),
            pick(self.row_present, rows),
            pick(self.column_present, columns),
        )


@attrs.frozen(eq=False)
class GradientWeights:
    """The symmetric N × N matrix W = identity·I + Σᵣ coefficientsᵣ·uᵣuᵣᵀ, kept in factored form."""

    identity: float
    factors: Matrix
    """The vectors uᵣ, one per row."""
    coefficients: np.ndarray

    def inner(self, matrix: Matrix) -> float:
        """⟨W, matrix⟩, without forming W."""
        forms = np.asarray((self.factors * (self.factors @ matrix)).sum(axis=1)).ravel()
        return float(self.identity * matrix.diagonal().sum() + self.coefficients @ forms)

    def toarray(self) -> np.ndarray:
        weights = dense((self.factors.T * self.coefficients) @ self.factors)
        weights[np.diag_indices_from(weights)] += self.identity
        return weights


@attrs.frozen
class Box:
    """The bounds on β: 0 ≤ yᵢβᵢ ≤ C for hinge loss, −C ≤ βᵢ ≤ C for absolute loss."""

    C: float = attrs.field(converter=float)
    loss: Literal["hinge", "absolute"] = "hinge"

    def bounds(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.loss == "absolute":
            return np.full(len(y), -self.C), np.full(len(y), self.C)
        return np.minimum(0.0, self.C * y), np.maximum(0.0, self.C * y)


@attrs.define(eq=False)  # not frozen: one is built for every flip, and freezing triples the cost
class DualSolution:
    """A solution of the dual problem. Its decision values are kernel_beta / scale + bias."""

    beta: np.ndarray
    kernel_beta: np.ndarray
    """K @ beta."""
    bias: float
    converged: bool


@attrs.frozen(eq=False)
class Chains:
    """The label search `least_confident`, as one task for a solver. Read-only.

    From `labels`, one chain moves +1 samples and another −1 samples, one at a time, solving after each.
    Among the samples whose margin is within the solver's `tol` of the least, it moves the one with the
    largest |β|, and among equals the one with the least margin.
    """

    labels: np.ndarray
    start: DualSolution
    """The solution at `labels`."""
    box: Box
    fixed: np.ndarray
    lengths: tuple[int, int]
    """How many samples to move from +1, and from −1."""
    least_scale: float | None
    """Each solve's scale is the variance E of its labels, but no less than this. None for a scale of 1."""
    row_sums: np.ndarray
    """K1."""
    label_form: float
    """yᵀKy at `labels`."""


@attrs.frozen(eq=False)
class SpectralProblem:
    """A symmetric eigenproblem whose extreme eigenvectors embed the samples."""

    operator: Any
    """An N × N array, sparse matrix or SciPy LinearOperator."""
    end: Literal["largest", "smallest"] = "largest"
    trivial: np.ndarray | None = None
    """An extreme eigenvector that is known beforehand and separates nothing. Its restriction to any
    connected piece of the graph must be an eigenvector too."""
    state: State = attrs.field(factory=dict)
    """What `extend` needs to know about the training samples."""


@attrs.frozen(eq=False)
class TrainingView:
    """What a preparation learns from. Read-only."""

    rows: Matrix
    """Samples in random order, so that the first few are a fair sample; a gap is NaN. The values alone
    settle the storage: CSR for a table of over 100 columns that is mostly zero, otherwise dense.
    For a part that takes text, a one-dimensional array of strings, none of them blank."""
    table: Any
    """Every sample, in the order, type and storage that the user gave."""
    columns: list[Any] | None = None
    """The columns' names, if they have any."""
    indicators: np.ndarray | None = None
    """If the view has categories, which columns are the 0/1 indicators of their levels."""
    types: list[str] | None = None
    """Unless all are plain numbers, each column's type as in `column_types`; "auto" for plain numbers."""
    sources: np.ndarray | None = None
    """With `types`, the position of each column in the user's table. A category's levels share one."""


class Part(Protocol):
    """What every part declares."""

    kind: ClassVar[str]
    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # Not PROTOCOL_VERSION: a part that is silent was written for the first version.
    protocol_version: ClassVar[int] = 1


class ViewPreparation(Part, Protocol):
    """Turns a view of numbers into features between which Euclidean distance means something.

    Wide features are then reduced to their leading components, and each view is brought to one variance.
    Four methods are optional. `describe(state)` says in a few plain words what is done. `fault(table)`
    takes a whole view as the user gave it, and returns None if it can be prepared, or else the row, the
    column (or None) and the reason, such as "negative values". `examples(n_samples, rng)` returns rows
    for the conformance checks. `unmixed(rows, state)` returns the features by which the view is weighed, if
    `transform` mixes the columns. A part that makes sparse rows dense may say `makes_dense = True`, and one
    for counts `counts = True`, so that clusters are described at one depth. `noted_as` is what notes call it.

    The shortcut `project(rows, state, axes)` returns `transform(rows, state) @ axes` for complete sparse
    rows, which then need not be made dense.

    A part that says `takes_text = True` gets the strings of a column of free text as its rows, in place of
    the counts of their words. It is used only by name, so neither `suitability` nor `fault` is called.
    """

    kind: ClassVar[str] = "preparation"
    relative: ClassVar[bool] = False
    """Does only a row's composition count, and not its size? A row of zeros is then an absent view."""

    def suitability(self, view: TrainingView) -> tuple[float, str]:
        """How well this suits the view, from 0 (not at all) to 1, and the evidence in plain words.

        "auto" takes the highest. Where several share it, each is tried and the data choose. The built-in
        ones give from 0.1, for plain measurements, to 0.9. Any view may be shown, in either storage.
        """
        return 0.0, ""

    def fit(self, view: TrainingView) -> State:
        """Learn whatever `transform` needs. An entry named after a parameter says how "auto" was settled."""
        return {}

    @abstractmethod
    def transform(self, rows: Matrix, state: State) -> Matrix:
        """Features for any samples, each from its own row alone. A gap may stay NaN."""


class BasisKernel(Part, Protocol):
    """A similarity between the samples of one view.

    Three methods are optional. `members(training)` returns kernels that stand in for this one, each
    with a weight of its own. `candidates(training)` returns versions of this kernel for model
    selection to choose among, from narrow to wide. `examples(n_samples, rng)` returns samples for the
    conformance checks.
    """

    kind: ClassVar[str] = "kernel"
    definite: ClassVar[bool] = True
    """Positive semi-definite? The margin methods refuse a kernel that is not."""
    takes: ClassVar[str] = "scaled"
    """Its input: "scaled" numbers, "raw" numbers, "objects" such as strings, or "kernel" rows."""

    def fit(self, training: Samples) -> State:
        """Learn from the training samples whatever `block` needs."""
        return {}

    @abstractmethod
    def block(self, rows: Samples, training: Samples, state: State) -> Matrix:
        """k(x, x′) for any samples x, against the samples x′ that `fit` saw."""

    @abstractmethod
    def diagonal(self, rows: Samples, state: State) -> np.ndarray | None:
        """k(x, x) for each sample; None only where the input does not tell."""


class NeighborKernel(BasisKernel, Protocol):
    """A graph whose links follow from each sample's Euclidean distances to its nearest neighbours.

    AutoCluster then finds the neighbours itself, once for all its candidates, and never calls `block`.
    Any kernel that has `link_weights` is taken for one.
    """

    n_neighbors: int
    """`link_weights` reads no more than this many distances, and one more."""

    @abstractmethod
    def link_weights(self, distances: np.ndarray) -> np.ndarray:
        """The n × j weights P ≥ 0 of the links from each sample to its j nearest, for any j from 1 to k.

        `distances` is n × k, squared and rising along each row; it may hold ties and zeros.
        k may exceed `n_neighbors` + 1, and is less, down to 1, among few samples. Between distinct
        training samples, `block` must equal (P + Pᵀ) / 2.
        """


class KernelCombiner(Part, Protocol):
    """One kernel K(θ) from several basis kernels and their weights θ ≥ 0.

    It may declare `sums_kernels = True` if K(θ) = Σ θᵥKᵥ wherever no sample is absent. A fit of two
    clusters on dense kernels then works from their rows, and may skip `combine` and `gradient`.
    """

    kind: ClassVar[str] = "combiner"

    @property
    def homogeneous(self) -> bool:
        """Does rescaling θ, or all the basis kernels together, only rescale K?"""
        return False

    @abstractmethod
    def combine(self, blocks: KernelBlocks, theta: np.ndarray) -> Matrix:
        """The block of K(θ). Callers do not write to it, so it may be one of the inputs."""

    @abstractmethod
    def gradient(self, blocks: KernelBlocks, theta: np.ndarray, weights: GradientWeights) -> np.ndarray:
        """⟨W, ∂K/∂θᵥ⟩ for each v, on square blocks."""


class PreparedSolver(Protocol):
    """A solver bound to one kernel matrix. Used by one thread at a time.

    The optional method `follow_chains(chains)` runs `Chains` in one call. It returns the samples to flip
    for the lowest J that was met, none if that was the start, and the `DualSolution` there.
    """

    def solve(self, y: np.ndarray, box: Box, scale: float, start: DualSolution | None = None) -> DualSolution:
        """Maximise yᵀβ − βᵀKβ / (2·scale) subject to Σβ = 0 and the box, for y of ±1.

        `start` is a hint that may be ignored and must not be changed: its `kernel_beta` is right for
        this K, but its β may lie outside the box.
        """


class DualSolver(Part, Protocol):
    """Solves the dual problem that all the margin methods share.

    The optional method `prepare_sum(stack, theta)` does as `prepare` would for Σ θᵥKᵥ, given the read-only
    V × N × N stack, so that a solver can add up only the rows that it reads. Its result must also have
    `times(beta)`, which returns Kβ.
    """

    kind: ClassVar[str] = "solver"
    tol: float
    """The largest violation of the KKT conditions to accept, in units of the decision value."""

    @abstractmethod
    def prepare(self, kernel: np.ndarray) -> PreparedSolver:
        """Do the work that depends on the dense, read-only N × N kernel alone."""


class LabelObjective(Protocol):
    """The objective J at the current two-cluster labels, re-solved after each flip."""

    @property
    def value(self) -> float: ...

    @property
    def labels(self) -> np.ndarray:
        """y, as ±1.0. Read-only."""

    @property
    def margins(self) -> np.ndarray:
        """yᵢ·f(xᵢ): how sure the hyperplane is of each label."""

    @property
    def beta(self) -> np.ndarray: ...

    @property
    def tolerance(self) -> float:
        """Margins that differ by less than this are ties."""

    def distances(self, sample: int) -> np.ndarray:
        """Squared feature-space distances from one sample to all."""

    def flip(self, samples: int | np.ndarray) -> float:
        """Move these samples to the other cluster and return the new J. No cluster may be emptied."""

    def checkpoint(self) -> object:
        """A token for the current labels, at no cost."""

    def restore(self, checkpoint: object) -> None:
        """Undo, or redo, every flip since that checkpoint, without solving again."""


class LabelSearch(Part, Protocol):
    """Looks for labels with a lower J, the kernel being fixed."""

    kind: ClassVar[str] = "label_search"

    @abstractmethod
    def search(
        self, objective: LabelObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Leave `objective` at labels no worse than it had, with |Σy| ≤ limit and `fixed` unmoved."""


class SpectralWeighting(Part, Protocol):
    """Turns a kernel matrix Ω into an eigenproblem, and extends its solution to new samples.

    Kernels arrive as SciPy LinearOperators, which hide whether they are dense, sparse or low-rank.
    The optional method `extension_factors(extension, degrees, state)` gives the factor per row that turns
    the result of `extend` into the raw "scores" or the "nystrom" extension.
    """

    kind: ClassVar[str] = "weighting"
    needs_degrees: ClassVar[bool] = True
    """Does it read Ω as a graph? Negative degrees are then refused."""
    unit_rows: ClassVar[bool] = False
    """Should the embedding's rows be brought to unit length before they are grouped?"""

    @abstractmethod
    def problem(self, kernel: Any, degrees: np.ndarray) -> SpectralProblem:
        """The eigenproblem for the N × N kernel, whose row sums are `degrees`."""

    @abstractmethod
    def extend(
        self, block: Any, degrees: np.ndarray, vectors: np.ndarray, values: np.ndarray, state: State
    ) -> np.ndarray:
        """The relaxed solution for the rows of an n × N block, whose row sums are `degrees`.

        On the training kernel it must give the eigenvectors back, up to a factor per row and one per column.
        """


@attrs.frozen(eq=False, kw_only=True)
class Needs:
    """What a method asks of the steps before it."""

    kernel: str | None = "rbf"
    """Each view's kernel unless the user names one. None is `rbf_bank` for one view, and else `linear`."""
    definite: bool = True
    """Must the kernels be positive semi-definite?"""
    centered: bool = False
    """Should each kernel be centred, and then given a unit diagonal?"""
    absent_views: bool = False
    """Does it take samples that are absent from an unprepared table? Their kernel entries are then zero."""
    arguments: tuple[str, ...] = attrs.field(
        default=(),
        validator=attrs.validators.deep_iterable(attrs.validators.in_(("known_labels", "sample_weight"))),
    )
    """Which of "known_labels" and "sample_weight" it uses."""
    matrices: float = 3
    """How many N × N arrays it holds beside the kernels. With the budget, this decides on landmarks."""
    copies: float = 0
    """How many more of those it holds for each kernel."""
    landmarks: int = 2000
    """How many landmarks it works on when all the samples would be too many."""
    view_weights: Any = "equal"
    """The views' weights before it starts: "equal", "auto", numbers, or None to learn prepared views'."""
    joined: bool = False
    """Should one kernel go on the weighted views side by side, where the user names no kernel?"""


class Resources(Protocol):
    """What a fit may use."""

    @property
    def n_jobs(self) -> int | None: ...

    def seeds(self, count: int) -> list[int]:
        """Return seeds that follow from the user's `random_state`."""


class Training(Protocol):
    """The N samples that a method clusters: all of them, or landmarks. Read-only.

    They are prepared and free of batch effects. Views that are constant, or that `guard_discrete` sets aside,
    are left out.
    """

    @property
    def features(self) -> Mapping[str, np.ndarray]:
        """By view name, N × d features of unit total variance, with no missing values."""

    @property
    def kernels(self) -> Mapping[str, np.ndarray]:
        """By kernel name, such as "genes:rbf", the N × N basis kernels."""

    @property
    def view_weights(self) -> Mapping[str, float]:
        """By view name, the weights that `Needs.view_weights` asked for. They sum to 1."""

    @property
    def known_labels(self) -> np.ndarray | None:
        """N clusters, with −1 for unknown."""

    @property
    def sample_weight(self) -> np.ndarray | None: ...


@attrs.frozen(eq=False)
class Clusters:
    """A method's result, where it has more to say than the labels."""

    labels: np.ndarray
    weights: Mapping[str, float] | None = None
    """By the name of a view or of a kernel, how much it counted; by default `Training.view_weights`."""
    attributes: State = attrs.field(factory=dict)
    """Further results. "objective" becomes the estimator's `objective_`, and so on."""


class Method(Part, Protocol):
    """A whole clustering method. A new sample gets the vote of its eight nearest training samples.

    They are found in the feature space of the kernels, summed with the method's weights. `fit` is called
    once, and not at all for one cluster. Cluster j must hold the samples that are known as j.
    """

    kind: ClassVar[str] = "method"

    @property
    def needs(self) -> Needs:
        """A class attribute serves, unless it depends on the parameters."""
        return Needs()

    @abstractmethod
    def fit(self, data: Training, n_clusters: int, resources: Resources) -> np.ndarray | Clusters:
        """Return a cluster from 0 to n_clusters − 1 for each of the N samples."""


class EnsembleNodes(Protocol):
    """The N points that AutoCluster's ensemble divides: distinct samples, or landmarks. Read-only."""

    rows: np.ndarray
    """The N × d weighted features of all the views side by side, in random order."""
    mass: np.ndarray
    """How many samples each stands for."""
    seed: int

    @property
    def scores(self) -> np.ndarray:
        """The rows on their principal components, the leading one first."""

    def graph(self, n_neighbors: int) -> Matrix:
        """Return the sparse, symmetric N × N graph that links each to its nearest."""


class EnsembleMember(Part, Protocol):
    """One voter in AutoCluster's ensemble."""

    kind: ClassVar[str] = "member"

    @abstractmethod
    def partition(self, nodes: EnsembleNodes, n_clusters: int) -> np.ndarray:
        """Return a whole number for each node. Surplus clusters are joined, and −1 goes to the nearest."""


class ReadRequest(Protocol):
    """What the user asked of one file."""

    @property
    def select(self) -> str | None:
        """The one table to take, as in FILE:PART; None for all."""

    @property
    def options(self) -> Any:
        """The reading options, such as `encoding` and `max_size`, under their names in `read_views`."""


class FileReader(Part, Protocol):
    """Reads the files of one format.

    The optional method `write_example(table, path)` writes a DataFrame of numbers in the format, for the
    conformance checks, or raises NotImplementedError if the format cannot hold it. `examples(n_samples, rng)`
    gives its numbers. `has_parts = False` refuses FILE:PART. `max_size` is checked for the reader, on the
    file and on the tables. A file that also ends in .gz arrives still compressed.
    """

    kind: ClassVar[str] = "reader"
    suffixes: ClassVar[tuple[str, ...]]
    """The endings of its files, in lower case and with the dot."""

    @abstractmethod
    def read(self, path: Path, request: ReadRequest) -> Mapping[str, Any] | Iterable[Any]:
        """Return the file's tables by name, each a DataFrame with a row per sample, indexed by identifier."""


def offers(part: Any, shortcut: str, *plain: str) -> bool:
    """Does it have a shortcut for these methods? Not if it only inherits one, and overrides any of them."""
    for owner in (part, *type(part).__mro__):
        members = getattr(owner, "__dict__", {})
        if shortcut in members:
            return bool(getattr(part, shortcut))
        if any(name in members for name in plain):
            break
    return False


def takes_text(part: Any) -> bool:
    """Is this a preparation that gets texts as its rows?"""
    return bool(getattr(part, "takes_text", False))


def is_neighbor_kernel(kernel: Any) -> bool:
    """Does it follow `NeighborKernel`? One that does so by half is refused."""
    if not hasattr(kernel, "link_weights"):
        return False
    count = getattr(kernel, "n_neighbors", None)
    if not isinstance(count, int | np.integer) or count < 0:
        raise ValueError(
            f"{describe(kernel)} has link_weights, so n_neighbors must be a count, not {count!r}"
        )
    return True


def checked_links(kernel: NeighborKernel, distances: np.ndarray) -> np.ndarray:
    """A kernel's link weights, or an error that blames it. It gets a copy, as others share the distances."""
    if not distances.size:  # a lone sample
        return distances
    weights, (n, k) = kernel.link_weights(distances.copy()), distances.shape
    width = int(np.clip(weights.shape[-1], 1, k)) if getattr(weights, "ndim", 0) else k
    if checked(kernel, "link weights", weights, (n, width)).min() < 0:
        raise ValueError(f"{describe(kernel)} returned negative link weights")
    return weights


def describe(part: Any) -> str:
    """How messages refer to a part."""
    kind = getattr(part, "kind", "part").replace("_", " ")
    return f"{kind} {getattr(part, 'name', type(part).__name__)!r}"


@contextmanager
def blaming(part: Any, view: str | None = None, errors: type[Exception] = ValueError) -> Iterator[None]:
    """Put the part's name, and the view's, before its own complaint about its input."""
    try:
        yield
    except errors as error:
        place = "" if view is None else f" on view {view!r}"
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise ValueError(f"{describe(part)}{place}: {kind}{error}") from error


def checked_labels(part: Any, labels: Any, n: int) -> np.ndarray:
    """Return the n whole numbers that a part gave as labels, or an error that blames it."""
    with blaming(part):  # for a ragged list
        labels = np.array(labels) if isinstance(labels, list) else labels
    labels = checked(part, "labels", labels, (n,))
    if (labels != labels.astype(int)).any():
        raise ValueError(f"{describe(part)} returned labels that are not whole numbers")
    return labels.astype(int)


def checked(part: Any, what: str, values: Any, shape: tuple[int, ...], place: str = "") -> Any:
    """Return what a part produced, or blame the part for a wrong shape or a NaN."""
    culprit = f"{describe(part)}{place}"
    if not (isinstance(values, np.ndarray) or sparse.issparse(values)):
        raise ValueError(f"{culprit} returned {type(values).__name__} as {what}; expected an array")
    if values.shape != shape:
        raise ValueError(f"{culprit} returned {what} of shape {values.shape}; expected {shape}")
    if values.dtype.kind in "OSU":
        raise ValueError(f"{culprit} returned text or objects as {what}; expected numbers")
    if not np.isfinite(values.sum()):  # one pass, and no temporary of the same size
        raise ValueError(f"{culprit} returned NaN or infinity in {what}")
    return values
