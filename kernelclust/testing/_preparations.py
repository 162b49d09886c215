"""What every preparation must satisfy."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense
from kernelclust.features.prepare import checked_suitability, features_of
from kernelclust.protocols import Matrix, State, TrainingView, takes_text
from kernelclust.testing._case import Case, Inapplicable, read_only, require, require_close, require_plain

_VIEW = "made up"
_ODD_TEXTS = ["x", "?!", "42", "qzxv wkjq", "naïve café", "東京の天気", "🙂", "two\nlines", "on and " * 3000]


def _view(rows: Matrix) -> TrainingView:
    return TrainingView(rows, rows)


def _features(case: Case, rows: Matrix, state: State) -> np.ndarray:
    return dense(features_of(_VIEW, case.part, state, rows))


def _fitted(case: Case, rows: Matrix) -> np.ndarray:
    return _features(case, rows, case.part.fit(_view(rows)))


def _require_same(got: np.ndarray, expected: np.ndarray, failure: str) -> None:
    require(np.array_equal(np.isnan(got), np.isnan(expected)), f"{failure}: the gaps or the shape differ")
    require_close(np.nan_to_num(got), np.nan_to_num(expected), failure, unit=1e-6)


def _with_gaps(case: Case) -> np.ndarray:
    """One gap in each of the first three rows."""
    return read_only(
        np.where(np.eye(*case.samples.shape) * (np.arange(case.n) < 3)[:, None], np.nan, case.samples)
    )


def _strangers(case: Case) -> dict[str, Any]:
    """Views that "auto" may show to any preparation."""
    thin = sparse.csr_array(case.rng.poisson(0.1, (case.n, 150)).astype(float))
    return {
        "its own samples": case.samples,
        "gaps": _with_gaps(case),
        "negative values": read_only(case.rng.normal(size=(case.n, 6))),
        "a sparse view": thin,
        "zeros": read_only(np.zeros((case.n, 3))),
        "one cell": read_only(np.ones((1, 1))),
    }


def _needs_numbers(case: Case) -> None:
    if takes_text(case.part):
        raise Inapplicable("it takes text")


def _needs_text(case: Case) -> None:
    if not takes_text(case.part):
        raise Inapplicable("it takes numbers")


def savable_state(case: Case) -> None:
    require_plain(case.part.fit(_view(case.samples)))


def finite_features(case: Case) -> None:
    require(not np.isnan(_fitted(case, case.samples)).any(), "samples that have no gap get NaN")


def repeatability(case: Case) -> None:
    _require_same(_fitted(case, case.samples), _fitted(case, case.samples), "two fits give other features")


def independent_rows(case: Case) -> None:
    """Prediction works in blocks, so a sample's features may not depend on its companions."""
    state = case.part.fit(_view(case.samples))
    together = _features(case, case.samples, state)
    for rows in (case.rng.permutation(case.n), np.arange(case.n // 3), np.array([1])):
        _require_same(
            _features(case, read_only(case.samples[rows]), state),
            together[rows],
            "samples get other features in other company; `transform` must take its estimates from `state`",
        )


def sparse_views(case: Case) -> None:
    """The values decide the storage, not the user, so every preparation meets both."""
    _needs_numbers(case)
    for rows in (case.samples, _with_gaps(case)):
        table = sparse.csr_array(rows)
        got, expected = _fitted(case, table), _fitted(case, rows)
        require(np.array_equal(table.toarray(), rows, equal_nan=True), "it wrote to a sparse view")
        # Centring would make sparse columns dense, and changes no distance.
        _require_same(
            got - got[-1], expected - expected[-1], "a sparse view gives other features than a dense one"
        )


def gaps(case: Case) -> None:
    _needs_numbers(case)
    features = _fitted(case, _with_gaps(case))
    require(not np.isnan(features[3:]).any(), "a gap in one sample gives NaN to others")
    require(
        case.samples.shape[1] == 1 or not np.isnan(features[:3]).all(axis=1).any(),
        "one gap turns all of a sample's features into NaN",
    )


def suitability(case: Case) -> None:
    _needs_numbers(case)
    for what, rows in _strangers(case).items():
        try:
            checked_suitability(case.part, _view(rows))
            checked_suitability(case.part, attrs.evolve(_view(rows), indicators=np.arange(rows.shape[1]) > 0))
        except Exception as error:
            raise AssertionError(f"on {what}, {type(error).__name__}: {error}") from None


def faults(case: Case) -> None:
    _needs_numbers(case)
    if not hasattr(case.part, "fault"):
        raise Inapplicable("it has no `fault`")
    require(case.part.fault(case.samples) is None, "it refuses the samples; give it `examples` that it takes")
    for what, rows in _strangers(case).items():
        fault = case.part.fault(dense(rows))
        require(
            case.part.fault(sparse.csr_array(rows)) == fault, f"on {what}, `fault` depends on the storage"
        )
        if fault is not None:
            row, column, reason = fault
            require(
                row in range(rows.shape[0])
                and column in (None, *range(rows.shape[1]))
                and isinstance(reason, str),
                f"on {what}, `fault` must return a row, a column or None, and a reason, not {fault!r}",
            )


def odd_texts(case: Case) -> None:
    """Any text that is not blank reaches the part, whatever its words."""
    _needs_text(case)
    state = case.part.fit(_view(case.samples))
    features = _features(case, read_only(np.array(_ODD_TEXTS, dtype=object)), state)
    require(not np.isnan(features).any(), "a text that is unlike the training texts gets NaN")


def private_texts(case: Case) -> None:
    """The state is saved with the model. It may hold words, but no sample's text."""
    _needs_text(case)
    texts = [text for text in case.samples if len(text.split()) > 3]
    for key, value in case.part.fit(_view(case.samples)).items():
        held = "\n".join(map(str, np.ravel(value))) if np.asarray(value).dtype.kind in "SUT" else ""
        require(not any(text in held for text in texts), f"state[{key!r}] holds a training text")


def description(case: Case) -> None:
    if not hasattr(case.part, "describe"):
        raise Inapplicable("it has no `describe`")
    words = case.part.describe(case.part.fit(_view(case.samples)))
    require(isinstance(words, str) and words, f"`describe` must return a few words, not {words!r}")


CHECKS = [
    savable_state,
    finite_features,
    repeatability,
    independent_rows,
    sparse_views,
    gaps,
    suitability,
    faults,
    odd_texts,
    private_texts,
    description,
]
