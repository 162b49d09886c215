"""A kernel that does not care when a pattern begins."""

import attrs
import numpy as np
from attrs.validators import gt, instance_of, le
from scipy import fft

from kernelclust.protocols import Samples, State
from kernelclust_timeseries.series import SeriesKernel, read_series


def _spectra(group: list[np.ndarray], n_shifts: int) -> np.ndarray:
    """The Fourier transforms of the series, each centred and at unit length; zero for a flat one."""
    centred = [(series - series.mean(axis=0)) * (np.ptp(series, axis=0) > 0) for series in group]
    return np.array([fft.rfft(x / (np.linalg.norm(x) or 1.0), n_shifts, axis=0) for x in centred])


@attrs.define
class ShiftInvariant(SeriesKernel):
    """Σ exp(sharpness · r) − 1 over all shifts, with r the correlation of two series at that shift.

    The sum, unlike the best shift alone, is positive definite; the higher the `sharpness`, the more the
    best shift dominates it. Level and amplitude are ignored. With `periodic`, series are whole cycles of
    one length and shifts wrap around; otherwise they slide past each other.
    """

    name = "shift_invariant"
    # Above this limit a product of two sums would overflow.
    sharpness: float = attrs.field(default=5.0, validator=[gt(0), le(300)])
    periodic: bool = attrs.field(default=False, validator=instance_of(bool))

    def _sums(self, a: np.ndarray, b: np.ndarray, n_shifts: int) -> np.ndarray:
        correlations = fft.irfft((a * b.conj()).sum(axis=-1), n_shifts)
        return np.expm1(self.sharpness * correlations).sum(axis=-1)

    def block(self, rows: Samples, training: Samples, state: State) -> np.ndarray:
        groups = read_series(rows, training)
        lengths = {len(series) for group in groups for series in group}
        if self.periodic and len(lengths) > 1:
            raise ValueError(f"periodic series must have one length, not {min(lengths)} to {max(lengths)}")
        # A shift with no overlap adds exp(0) − 1, so further padding changes nothing.
        n_shifts = max(lengths) if self.periodic else fft.next_fast_len(2 * max(lengths) - 1, real=True)
        new, known = (_spectra(group, n_shifts) for group in groups)
        sums = np.array([self._sums(spectrum, known, n_shifts) for spectrum in new])
        own_new, own_known = self._sums(new, new, n_shifts), self._sums(known, known, n_shifts)
        norms = np.sqrt(np.outer(own_new, own_known))
        both_flat = np.outer(own_new == 0, own_known == 0).astype(float)
        return np.divide(sums, norms, out=both_flat, where=norms > 0)
