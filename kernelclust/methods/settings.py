"""The parameters that every estimator shares, as a fit receives them."""

from typing import Any

import attrs

from kernelclust.data.resources import PEAK_COPIES, Resources
from kernelclust.data.table import Views
from kernelclust.features.pipeline import DONOR_POOL

_FEWEST_ROWS = 1000  # whatever the budget: the kernels keep about as many landmarks, unprepared


@attrs.frozen(eq=False, kw_only=True)
class Settings:
    """Each field but the first two is the estimator's parameter of that name."""

    estimator: str
    """What messages call it."""
    resources: Resources
    n_clusters: Any = None
    max_clusters: int | None = None
    kernels: Any = None
    views: Any = None
    column_types: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    guard_discrete: bool = False
    verbose: bool = False

    def affordable_rows(self, views: Views, most: int) -> int:
        """Return how many samples, up to `most`, to hold as features at once."""
        most = DONOR_POOL if any(view.form == "kernel" for view in views) else most
        return max(self.resources.rows(8 * PEAK_COPIES * views.row_entries, most), _FEWEST_ROWS)
