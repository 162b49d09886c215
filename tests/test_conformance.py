"""Every built-in part passes the conformance checks, and every check fails a part that deserves it."""

import itertools
from types import SimpleNamespace

import attrs
import numpy as np
import pandas as pd
import pytest
from helpers import solver_names
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import make_circles
from sklearn.neighbors import NearestNeighbors

import kernelclust as kc
from kernelclust import registry
from kernelclust._numeric.arrays import dense, squared_distances
from kernelclust.parts.combiners import LinearCombiner, ProductCombiner
from kernelclust.parts.kernels import RBF, Linear
from kernelclust.parts.searches import LeastConfident
from kernelclust.parts.solvers import SMO
from kernelclust.parts.weightings import NJW
from kernelclust.protocols import (
    BasisKernel,
    Clusters,
    DualSolution,
    EnsembleMember,
    FileReader,
    Method,
    Needs,
    ViewPreparation,
)
from kernelclust.testing import assert_conforms, run_checks, strategies

# The packages in plugins/ check themselves too; this also covers whatever else is installed.
PARTS = [(row.kind, row.name) for row in registry.listing() if row.kind not in ("solver", "reader")]


@pytest.mark.parametrize(("kind", "name"), PARTS)
def test_installed_part_conforms(kind, name):
    outcomes = run_checks(kc.part(kind, name))
    assert [str(outcome) for outcome in outcomes if outcome.status == "failed"] == []
    passed = {outcome.check for outcome in outcomes if outcome.status == "passed"}
    last = {"preparation": "sparse views", "method": "landmarks", "member": "landmarks"}
    assert {last.get(kind, "scale and norm invariance"), "saved model"} <= passed
    assert not any("sparse" in outcome.message for outcome in outcomes)


@pytest.mark.parametrize("name", kc.available("reader"))
def test_installed_reader_conforms(name):
    reader = kc.part("reader", name)
    assert_conforms(reader)
    passed = {outcome.check for outcome in run_checks(reader) if outcome.status == "passed"}
    assert {"own suffixes", "foreign files"} <= passed
    assert ("round trip" in passed) == hasattr(reader, "write_example")


@pytest.mark.parametrize("name", solver_names())
def test_installed_solver_conforms(name):
    assert_conforms(kc.part("solver", name))


@pytest.mark.parametrize("kind", ["combiner", "label_search", "weighting"])
@settings(max_examples=5)
@given(data=st.data())
def test_parts_conform_on_drawn_tables(kind, data):
    assert_conforms(data.draw(strategies.parts(kind)), samples=data.draw(strategies.tables()))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", ["linear", "cosine", "laplacian", "rbf_bank", "local_rbf", "neighbors"])
@settings(max_examples=3)
@given(table=strategies.tables())
def test_kernels_conform_on_drawn_tables(name, table):
    assert_conforms(kc.part("kernel", name), samples=table)


def test_rounding_error_beside_an_exact_zero_is_no_failure():
    assert_conforms("smo", samples=np.ones((8, 2)))  # equal samples, so that K @ β is 0


def broken(base, **members):
    return type("Broken", (base,), {"name": "broken", **members})()


def broken_solver(spoil, **parameters):
    class Prepared:
        def __init__(self, kernel):
            self.inner = SMO(**parameters).prepare(kernel)

        def solve(self, y, box, scale, start=None):
            return spoil(self.inner.solve, y, box, scale, start)

    return broken(SMO, prepare=lambda self, kernel: Prepared(kernel))


def broken_chains(**changes):
    """A solver that follows other chains than it was asked to."""

    def prepare(self, kernel):
        inner = SMO().prepare(kernel)
        return SimpleNamespace(
            solve=inner.solve, follow_chains=lambda c: inner.follow_chains(changed(c, **changes))
        )

    return broken(SMO, prepare=prepare)


def changed(found, **changes):
    return attrs.evolve(found, **{key: change(getattr(found, key)) for key, change in changes.items()})


def overwrite_start(solve, y, box, scale, start):
    found = solve(y, box, scale, start)
    if start is not None:
        start.beta[:] = found.beta
    return found


def centre_in_place(self, rows, training, state):
    rows -= 1
    return rows @ training.T


def learn_in_place(self, training):
    self.sigma = 2.0
    return {"sigma": 2.0}


def wander(self, objective, limit, fixed, rng):
    LeastConfident.search(self, objective, limit, fixed, rng)
    movable = np.flatnonzero(~fixed & (objective.labels * objective.labels.sum() >= 0))
    if limit and len(movable):
        objective.flip(int(movable[0]))


def fickle(calls):
    def search(self, objective, limit, fixed, rng):
        if next(calls) % 2:
            LeastConfident.search(self, objective, limit, fixed, rng)

    return search


def within_radius(self, objective, limit, fixed, rng):
    if objective.distances(0).max() > 1e-3:
        LeastConfident.search(self, objective, limit, fixed, rng)


def posed(**changes):
    return lambda self, kernel, degrees: changed(NJW.problem(self, kernel, degrees), **changes)


def extended(change):
    return lambda self, block, degrees, *rest: change(NJW.extend(self, block, degrees, *rest), degrees)


def absolute_shift(self, kernel, degrees):
    return attrs.evolve(NJW.problem(self, kernel, degrees + 1), trivial=None)


@attrs.define
class Roots(ViewPreparation):
    name = "roots"

    def transform(self, rows, state):
        return np.sqrt(dense(rows))


def transforming(function):
    return broken(Roots, transform=lambda self, rows, state: function(rows))


def double_if_sparse(rows):
    if sparse.issparse(rows):
        rows.data *= 2
    return rows


@attrs.define
class Commas(FileReader):
    name = "commas"
    suffixes = (".commas",)

    def read(self, path, request):
        return {"all": pd.read_csv(path, dtype={"sample": str}).set_index("sample")}

    def write_example(self, table, path):
        table.to_csv(path)


def reading(change):
    return broken(Commas, read=lambda *given: {"all": change(Commas.read(*given)["all"])})


def read_and_append(self, path, request):
    tables = Commas.read(self, path, request)
    path.write_text(path.read_text() + "\n")
    return tables


def read_otherwise_if_chosen(self, path, request):
    return {"all": Commas.read(self, path, request)["all"] + bool(request.select)}


def read_or_invent(self, path, request):
    return Commas.read(self, path, request) if path.stat().st_size else {"all": pd.DataFrame([[0.5]])}


def ward(rows, n_clusters):
    return AgglomerativeClustering(n_clusters).fit_predict(rows)


@attrs.define
class Tree(Method):
    name = "tree"

    def fit(self, data, n_clusters, resources):
        return ward(np.hstack(list(data.features.values())), n_clusters)


@attrs.define
class TreeMember(EnsembleMember):
    name = "tree_member"

    def partition(self, nodes, n_clusters):
        return ward(nodes.rows, n_clusters)


def clustering(function):
    """A method and a member, which both cluster their rows by this function."""
    return {
        "method": broken(Tree, fit=lambda _, d, k, r: function(np.hstack(list(d.features.values())), k)),
        "member": broken(TreeMember, partition=lambda _, nodes, k: function(nodes.rows, k)),
    }


CLUSTERING_FAULTS = {
    "short": (lambda rows, k: ward(rows, k)[1:], "labels of shape (23,); expected (24,)"),
    "few clusters": (lambda rows, k: np.arange(3)[ward(rows, k)], "any count: ValueError"),
    "wide only": (lambda rows, k: ward(rows + 0 * rows[:, [1]], k), "one column: ValueError"),
    "unseeded": (lambda rows, k: np.random.default_rng().permutation(ward(rows, k)), "one seed gave two"),
    "blind": (
        lambda rows, k: np.arange(len(rows)) * k // len(rows),
        "on landmarks, it misses three plain clusters",
    ),
    "one view": (lambda rows, k: ward(rows[:, -1:], k), "on two views, it misses three plain clusters"),
}


def spoil_mass(self, nodes, n_clusters):
    nodes.mass /= 2
    return ward(nodes.rows, n_clusters)


BROKEN = {
    **{
        f"{kind}, {fault}": (part, reason)
        for fault, (function, reason) in CLUSTERING_FAULTS.items()
        for kind, part in clustering(function).items()
    },
    "method, needs": (broken(Tree, needs={"kernel": "rbf"}), "it must be a protocols.Needs"),
    "method, writes": (
        broken(Tree, fit=lambda _, data, *__: next(iter(data.kernels.values())).fill(0)),
        "may not write to its inputs",
    ),
    "method, deaf": (
        broken(Tree, needs=Needs(arguments=("known_labels",))),
        "its clusters are not numbered as the known labels are",
    ),
    "method, weights": (
        broken(
            Tree,
            needs=Needs(arguments=("sample_weight",)),
            fit=lambda self, d, k, r: Tree.fit(self, d, k, r) * (d.sample_weight is None),
        ),
        "with weights, it misses",
    ),
    "member, writes": (broken(TreeMember, partition=spoil_mass), "it wrote to `nodes.mass`"),
    "reader, one suffix": (broken(Commas, suffixes=".commas"), "`suffixes` must be a tuple"),
    "reader, no dot": (broken(Commas, suffixes=("commas",)), "no file is matched to 'commas'"),
    "reader, capitals": (broken(Commas, suffixes=(".Commas",)), "no file is matched to '.Commas'"),
    "reader, bare frame": (broken(Commas, read=lambda *_: pd.DataFrame()), "returned DataFrame; it must"),
    "reader, transposed": (reading(lambda table: table.T), "round trip: the table comes back with other"),
    "reader, rounds": (reading(lambda table: table.round(2)), "round trip: the table comes back with other"),
    "reader, identifiers": (
        reading(lambda table: table.rename(index=lambda name: name.lstrip("0"))),
        "the samples ['0024', '0023'] come back as ['24', '23']",
    ),
    "reader, fills": (reading(lambda table: table.fillna(0)), "does not come back as NaN"),
    "reader, writes": (broken(Commas, read=read_and_append), "reading changed the file"),
    "reader, random": (
        reading(lambda table: table + 1e-9 * np.random.default_rng().random()),
        "two readings",
    ),
    "reader, choice": (broken(Commas, read=read_otherwise_if_chosen), "another table when it is chosen"),
    "reader, invents": (broken(Commas, read=read_or_invent), "it finds a table in an empty file"),
    "preparation, state": (broken(Roots, fit=lambda *_: {"f": len}), "savable state: state['f']"),
    "preparation, NaN": (transforming(lambda rows: np.sqrt(dense(rows) - 3)), "that have no gap get NaN"),
    "preparation, infinite": (transforming(lambda rows: np.log(dense(rows))), "infinity in features"),
    "preparation, transposed": (transforming(lambda rows: rows.T), "features of shape (12, 24)"),
    "preparation, random": (
        broken(
            Roots,
            fit=lambda *_: {"by": np.random.default_rng().random()},
            transform=lambda _, r, s: r * s["by"],
        ),
        "two fits give other features",
    ),
    "preparation, per block": (
        transforming(lambda rows: dense(rows) - np.nanmean(dense(rows), axis=0)),
        "samples get other features in other company",
    ),
    "preparation, writes": (transforming(lambda rows: rows.__imul__(2)), "may not write to its inputs"),
    "preparation, writes to sparse": (transforming(double_if_sparse), "it wrote to a sparse view"),
    "preparation, storage": (
        transforming(lambda rows: rows * (1 + sparse.issparse(rows))),
        "a sparse view gives other features",
    ),
    "preparation, dense only": (transforming(np.asarray), "sparse views: ValueError"),
    "preparation, gap spreads": (
        broken(
            Roots, fit=lambda _, v: {"mean": v.rows.mean(axis=0)}, transform=lambda _, r, s: r - s["mean"]
        ),
        "a gap in one sample gives NaN to others",
    ),
    "preparation, gap swallows": (
        transforming(lambda rows: dense(rows) / dense(rows).sum(axis=1, keepdims=True)),
        "one gap turns all of a sample's features into NaN",
    ),
    "preparation, boast": (broken(Roots, suitability=lambda *_: (2, "very")), "is 2, and not from 0 to 1"),
    "preparation, curt": (broken(Roots, suitability=lambda *_: 0.5), "a score and the evidence"),
    "preparation, unready": (
        broken(Roots, suitability=lambda _, view: (float(view.rows[:, 1].max() > 0), "")),
        "suitability: on one cell, IndexError",
    ),
    "preparation, picky": (broken(Roots, fault=lambda *_: (0, 0, "no")), "it refuses the samples"),
    "preparation, fault outside": (
        broken(Roots, fault=lambda _, table: (-1, 0, "negative") if table.min() < 0 else None),
        "on negative values, `fault` must return a row",
    ),
    "preparation, fault by storage": (
        broken(Roots, fault=lambda _, table: (0, 0, "no") if sparse.issparse(table) else None),
        "`fault` depends on the storage",
    ),
    "preparation, mute": (broken(Roots, describe=lambda *_: None), "`describe` must return a few words"),
    "kernel, lopsided": (
        broken(Linear, block=lambda self, a, b, _: a @ b.T + a[:, :1]),
        "symmetry: the training block is not symmetric",
    ),
    "kernel, sigmoid": (
        broken(Linear, block=lambda self, a, b, _: np.tanh(a @ b.T)),
        "definiteness: it is declared positive semi-definite, but its eigenvalues run from -",
    ),
    "kernel, width per block": (
        broken(RBF, block=lambda self, a, b, _: np.exp(-(d := squared_distances(a, b)) / d.mean())),
        "new sample blocks: training samples get other values when they come again",
    ),
    "kernel, width per block, unseen": (
        broken(RBF, block=lambda self, a, b, _: np.exp(-(d := squared_distances(a, b)) / d.mean())),
        "independent rows: unseen samples get other values alone than together",
    ),
    "kernel, diagonal": (
        broken(Linear, diagonal=lambda self, a, _: np.ones(len(a))),
        "`diagonal` differs from the diagonal of `block`",
    ),
    "kernel, transposed": (
        broken(Linear, block=lambda self, a, b, _: b @ a.T),
        "a block of shape (21, 1); expected (1, 21)",
    ),
    "kernel, NaN": (broken(Linear, block=lambda self, a, b, _: a @ b.T * np.nan), "returned NaN"),
    "kernel, sparse": (
        broken(Linear, block=lambda self, a, b, _: dense(a @ b.T) + sparse.issparse(a)),
        "a sparse view gives other values",
    ),
    "kernel, writes": (broken(Linear, block=centre_in_place), "may not write to its inputs"),
    "kernel, remembers": (broken(RBF, fit=learn_in_place), "using it changed it from"),
    "kernel, state": (broken(Linear, fit=lambda self, _: {"f": len}), "state['f'] is of type builtin"),
    "kernel, members": (broken(Linear, members=lambda self, _: []), "`members` must return a list"),
    "kernel, parameter": (attrs.make_class("Odd", ["f"], (type(broken(Linear)),))(len), "not all numbers"),
    "kernel, incomplete": (
        type("Half", (BasisKernel,), {"name": "half"}),
        "declaration: Half is not an attrs",
    ),
    "kernel, no default": (
        attrs.make_class("Needy", ["width"], (type(broken(Linear)),)),
        "give every parameter a default",
    ),
    "combiner, gradient": (
        broken(ProductCombiner, gradient=lambda *given: ProductCombiner.gradient(*given) / 2),
        "with dense kernels, the gradient differs from a finite difference",
    ),
    "combiner, masks": (
        broken(LinearCombiner, gradient=lambda self, b, _, w: np.array([w.inner(m) for m in b.matrices])),
        "with samples absent from some views, the gradient differs",
    ),
    "combiner, boast": (broken(ProductCombiner, homogeneous=True), "rescaling θ does more than rescale K"),
    "combiner, difference": (
        broken(LinearCombiner, combine=lambda self, b, t: t[0] * b.matrices[0] - t[1] * b.matrices[1]),
        "definite kernels combine to one with the eigenvalue -",
    ),
    "combiner, per block": (
        broken(LinearCombiner, combine=lambda *given: (k := LinearCombiner.combine(*given)) / k.sum()),
        "a block of rows differs from those rows of the whole",
    ),
    "combiner, no sum": (broken(ProductCombiner, sums_kernels=True), "`combine` does not give Σ θᵥKᵥ"),
    "solver, unweighted": (
        broken(SMO, prepare_sum=lambda self, stack, theta: SMO().prepare_sum(stack, theta**0)),
        "`times` does not give K @ β",
    ),
    "solver, short chains": (broken_chains(lengths=lambda _: (1, 1)), "does not end where single flips do"),
    "solver, unbound chains": (broken_chains(fixed=np.zeros_like), "`follow_chains` moved a fixed sample"),
    "solver, sloppy": (
        broken_solver(lambda solve, *given: solve(*given), tol=0.5),
        "the KKT conditions are violated by",
    ),
    "solver, gives up": (broken_solver(lambda solve, *given: solve(*given), max_iter=2), "did not converge"),
    "solver, bias": (
        broken_solver(lambda solve, *given: changed(solve(*given), bias=np.negative)),
        "but the KKT conditions put it at",
    ),
    "solver, alpha": (
        broken_solver(lambda solve, *given: changed(solve(*given), beta=np.abs)),
        "leaves the box",
    ),
    "solver, sum": (
        broken_solver(lambda solve, y, box, *_: DualSolution(box.bounds(y)[1], y, 0.0, True)),
        "Σβ is",
    ),
    "solver, stale": (
        broken_solver(lambda solve, *given: changed(solve(*given), kernel_beta=np.zeros_like)),
        "kernel_beta is not K @ β",
    ),
    "solver, hinge only": (
        broken_solver(lambda solve, y, box, *rest: solve(y, attrs.evolve(box, loss="hinge"), *rest)),
        "with absolute loss, C=1 and scale=0.5, the KKT conditions are violated",
    ),
    "solver, start": (broken_solver(overwrite_start), "`solve` changed its start"),
    "solver, units": (
        broken_solver(lambda solve, y, box, scale, start: solve(y, box, max(scale, 1e-4), start)),
        "J changes when K is multiplied by 1e-06",
    ),
    "search, balance": (
        broken(LeastConfident, search=lambda self, o, _, f, r: LeastConfident.search(self, o, 6, f, r)),
        "beyond the balance limit of 0",
    ),
    "search, fixed": (
        broken(
            LeastConfident, search=lambda self, o, n, f, r: LeastConfident.search(self, o, n, f & False, r)
        ),
        "which was fixed",
    ),
    "search, wanders": (broken(LeastConfident, search=wander), "never rises: J rose from"),
    "search, idle": (broken(LeastConfident, search=lambda *_: None), "left a plainly misplaced sample"),
    "search, fickle": (broken(LeastConfident, search=fickle(itertools.count())), "one seed gave two results"),
    "search, units": (broken(LeastConfident, search=within_radius), "ends at another J on 1e-06 × K"),
    "weighting, extension": (
        broken(NJW, extend=lambda self, block, degrees, vectors, *_: block @ vectors),
        "`extend` does not give the eigenvectors back",
    ),
    "weighting, asymmetric": (
        broken(NJW, problem=posed(operator=lambda m: np.triu(m @ np.eye(m.shape[0])))),
        "the operator is not symmetric",
    ),
    "weighting, trivial": (
        broken(NJW, problem=posed(trivial=np.ones_like)),
        "is not the eigenvector at the largest",
    ),
    "weighting, state": (broken(NJW, problem=posed(state=lambda s: s | {"x": [len]})), "cannot be saved"),
    "weighting, per block": (
        broken(NJW, extend=extended(lambda rows, degrees: rows / degrees.sum())),
        "depends on the others in its block",
    ),
    "weighting, lonely": (
        broken(NJW, extend=extended(lambda rows, degrees: rows / degrees[:, None])),
        "far sample: ValueError: weighting 'broken' returned NaN",
    ),
    "weighting, units": (
        broken(NJW, problem=absolute_shift),
        "the embedding changes shape when K is multiplied",
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_part_fails_and_is_told_why(fault):
    part, reason = BROKEN[fault]
    with pytest.raises(AssertionError) as failure:
        assert_conforms(part)
    assert reason in str(failure.value)
    assert f"{part.name!r}" in str(failure.value)


@pytest.mark.parametrize("part", [Roots, Tree, TreeMember])
def test_the_part_that_the_broken_ones_start_from_is_sound(part):
    assert_conforms(part)


def test_a_method_whose_results_cannot_be_saved_fails(monkeypatch):
    monkeypatch.setattr(registry, "_current", None)
    part = broken(Tree, fit=lambda *given: Clusters(Tree.fit(*given), attributes={"rule": len}))
    with pytest.raises(AssertionError, match="saved model: ValueError: cannot save"):
        assert_conforms(kc.register(type(part)))


def test_the_reader_that_the_broken_ones_start_from_is_sound():
    skipped = {outcome.check for outcome in run_checks(Commas) if outcome.status != "passed"}
    assert skipped == {"own suffixes"}


def test_a_reader_is_told_that_its_suffix_is_taken(monkeypatch):
    monkeypatch.setattr(registry, "_current", None)
    with pytest.raises(AssertionError, match=r"\.csv files go to the built-in reader 'text'"):
        assert_conforms(kc.register(type(broken(Commas, suffixes=(".csv",)))))


def test_a_format_without_missing_values_is_not_checked_on_them():
    def write_example(self, table, path):
        if table.isna().any(axis=None):
            raise NotImplementedError("the format has no missing values")
        table.to_csv(path)

    outcomes = {each.check: each.status for each in run_checks(broken(Commas, write_example=write_example))}
    assert (outcomes["missing values"], outcomes["round trip"]) == ("skipped", "passed")


def test_a_broken_partner_gets_nobody_else_blamed(monkeypatch):
    monkeypatch.setattr(registry, "_current", None)
    kc.register(type(BROKEN["solver, units"][0]))
    assert_conforms(kc.part("combiner", "linear"))


def test_a_name_stands_for_every_kind_that_has_it():
    assert {outcome.part for outcome in run_checks("linear")} == {"kernel 'linear'", "combiner 'linear'"}


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match=r"unknown part or package 'rfb'\. Did you mean 'rbf'"):
        run_checks("rfb")
    with pytest.raises(ValueError, match="at least 8 samples"):
        run_checks("rbf", samples=np.eye(3))


@attrs.define
class PlainGraph(BasisKernel):
    """A third party's graph, which has the members of NeighborKernel without subclassing it."""

    name = "plain_graph"
    definite = False
    n_neighbors: int = 6

    def link_weights(self, distances):
        return np.ones_like(distances[:, : self.n_neighbors])

    def block(self, rows, training, state):
        links = NearestNeighbors(n_neighbors=self.n_neighbors).fit(training).kneighbors_graph()
        return (links + links.T).toarray() / 2

    def diagonal(self, rows, state):
        return np.zeros(rows.shape[0])


def link_outcome(kernel):
    return next(outcome for outcome in run_checks(kernel) if outcome.check == "link weights")


@pytest.mark.parametrize("n_landmarks", [None, 150])
def test_a_third_party_graph_takes_the_fast_path(n_landmarks):
    assert link_outcome(PlainGraph()).status == "passed"
    X, truth = make_circles(600, factor=0.3, noise=0.03, random_state=0)
    kernel = broken(PlainGraph, block=lambda *_: pytest.fail("block was called"))
    model = kc.AutoCluster(2, candidates=[{"kernel": kernel}], n_landmarks=n_landmarks).fit(X)
    assert kc.metrics.accuracy(truth, model.labels_) == 1


@pytest.mark.parametrize(
    ("link_weights", "message"),
    [
        (lambda self, d: np.exp(-d[:, :6]), "another graph than `block`"),
        (lambda self, d: np.ones_like(d[:, : max(1, d.shape[1] - 1)]), "reads more than n_neighbors"),
        (lambda self, d: np.ones((len(d), 6)), "link weights of shape"),
        (lambda self, d: np.where(d[:, :6] > 0, 1, np.nan), "NaN or infinity in link weights"),
        (lambda self, d: -np.ones_like(d), "negative link weights"),
    ],
)
def test_wrong_link_weights_are_caught(link_weights, message):
    outcome = link_outcome(broken(PlainGraph, link_weights=link_weights))
    assert outcome.status == "failed"
    assert message in outcome.message


def test_link_weights_without_a_count_of_neighbours_are_refused():
    kernel = broken(RBF, link_weights=PlainGraph.link_weights)
    assert link_outcome(kernel).status == "failed"
    with pytest.raises(ValueError, match="'broken' has link_weights, so n_neighbors must be a count"):
        kc.AutoCluster(2, candidates=[{"kernel": kernel}]).fit(np.eye(20))
