"""Runs the checks, and reports on each."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal

import attrs

from kernelclust import registry
from kernelclust.protocols import KernelclustWarning, describe
from kernelclust.testing import (
    _combiners,
    _kernels,
    _methods,
    _preparations,
    _readers,
    _searches,
    _solvers,
    _together,
    _weightings,
)
from kernelclust.testing._case import Case, Inapplicable, require

_CHECKS: dict[str, list[Any]] = {
    "kernel": _kernels.CHECKS,
    "combiner": _combiners.CHECKS,
    "solver": _solvers.CHECKS,
    "label_search": _searches.CHECKS,
    "weighting": _weightings.CHECKS,
    "preparation": _preparations.CHECKS,
    "method": _methods.METHOD_CHECKS,
    "member": _methods.MEMBER_CHECKS,
    "reader": _readers.CHECKS,
}
_PARTNERS = ("combiner", "solver", "label_search", "weighting")


@attrs.frozen
class Outcome:
    """The result of one check on one part."""

    part: str
    check: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""

    def __str__(self) -> str:
        return f"{self.status:7} {self.part}: {self.check}" + (f": {self.message}" if self.message else "")


def _outcome(part: Any, check: Callable[[Case], None], samples: Any, seed: int) -> Outcome:
    report = functools.partial(Outcome, describe(part), check.__name__.replace("_", " "))
    before = repr(part)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", KernelclustWarning)  # these are about the made-up data
            check(Case.make(part, samples, seed))
        require(repr(part) == before, f"using it changed it from {before} to {part!r}; keep that in a state")
    except Inapplicable as reason:
        return report("skipped", str(reason))
    except AssertionError as failure:
        return report("failed", str(failure))
    except Exception as error:
        hint = "; a part may not write to its inputs" if "read-only" in str(error) else ""
        return report("failed", f"{type(error).__name__}: {error}{hint}")
    return report("passed")


def _with_defaults(cls: Any) -> Any:
    try:
        return cls()
    except TypeError as error:
        raise ValueError(f"{error}; give every parameter a default, or check an instance") from None


def _invariance_with_usual_partners(case: Case) -> None:
    _together.scale_and_norm_invariance(case, {kind: [] for kind in _CHECKS})


@functools.cache
def _sound_instance(cls: Any) -> Any:
    """None for a part that fails alone, which must not get its partners blamed."""
    try:
        part = _with_defaults(cls)
    except ValueError:
        return None
    checks = [*_CHECKS[part.kind], _invariance_with_usual_partners]
    sound = all(_outcome(part, check, None, 0).status != "failed" for check in checks)
    return part if sound else None


def scale_and_norm_invariance(case: Case) -> None:
    classes = [entry.cls for entry in registry.installed().entries if entry.cls.kind in _PARTNERS]
    sound = [part for part in map(_sound_instance, classes) if part is not None]
    _together.scale_and_norm_invariance(
        case, {kind: [p for p in sound if p.kind == kind] for kind in _CHECKS}
    )


def _check_part(part: Any, samples: Any, seed: int) -> Iterator[Outcome]:
    try:
        registry.check_class(part if isinstance(part, type) else type(part))
        part = _with_defaults(part) if isinstance(part, type) else part
    except ValueError as error:
        yield Outcome(describe(part), "declaration", "failed", str(error))
        return
    alone = [_outcome(part, check, samples, seed) for check in [_together.parameters, *_CHECKS[part.kind]]]
    yield from alone
    # A fault is not told twice, and a reader has no place in a model.
    if part.kind != "reader" and all(outcome.status != "failed" for outcome in alone):
        meets_kernels = part.kind in ("kernel", *_PARTNERS)
        for check in [scale_and_norm_invariance] * meets_kernels + [_together.saved_model]:
            yield _outcome(part, check, samples, seed)


def run_checks(target: Any, *, samples: Any = None, seed: int = 0) -> list[Outcome]:
    """Check a part, given as an instance, a class or a name, or every part of a package, by its name.

    `samples` replaces the made-up data: at least 8 samples of what a kernel takes, or for the other
    kinds a table of numbers.
    """
    if samples is not None and (samples.shape[0] if hasattr(samples, "shape") else len(samples)) < 8:
        raise ValueError("the checks need at least 8 samples")
    outcomes, parts = [], [target]
    if isinstance(target, str):
        installed = registry.installed()
        outcomes = [Outcome(target, "loading", "failed", why) for by, why in installed.faults if by == target]
        parts = [
            entry.cls
            for entry in installed.entries
            if target in (entry.package, *entry.names, *(f"{entry.package}:{name}" for name in entry.names))
        ]
        if not parts and not outcomes:
            known = {name for entry in installed.entries for name in (entry.package, *entry.names)}
            raise ValueError(
                " ".join([registry.unknown_name("part or package", target, known), *installed.problems])
            )
    return outcomes + [outcome for part in parts for outcome in _check_part(part, samples, seed)]


def assert_conforms(target: Any, *, samples: Any = None, seed: int = 0) -> None:
    """As `run_checks`, but raise an AssertionError that lists whatever failed."""
    failures = [
        str(each) for each in run_checks(target, samples=samples, seed=seed) if each.status == "failed"
    ]
    if failures:
        raise AssertionError("\n".join(failures))
