"""Scaling of raw current to the range that a network was trained on."""

from typing import NamedTuple

import numpy as np

NORMALISATIONS = ("med_mad", "noisiest_section", "quantile")

MAD_TO_SD = 1.4826
TAIL, RANGE_TO_SD = 0.06, 1 / 3.11  # In a normal distribution, those tails lie 3.11 deviations apart.
LARGEST_VALUE = 100  # Far beyond any real level; it keeps a nearly flat read from overflowing float16.


class Scaling(NamedTuple):
    """Normalised signal is `(picoamperes - shift) / scale`. The scale is 0 for a flat signal."""

    shift: float
    scale: float

    def apply(self, signal: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        from hf_genome.signals import statistics  # Numba is slow to import.

        out = np.empty(len(signal), np.float32) if out is None else out
        statistics.standardise(signal, self.shift, self.scale, LARGEST_VALUE, out)
        return out


def fit_scaling(signal: np.ndarray, method: str) -> Scaling:
    """The median and scaled median absolute deviation, of the whole read or of its noisiest section.

    "quantile" gives the middle and the scaled distance of the two tails instead.
    `signal` is float32 and not empty. If any of it is not finite, both are NaN.
    """
    if method == "quantile":
        return _quantile_scaling(signal)
    from hf_genome.signals import statistics

    median, deviation = statistics.median_and_deviation(signal, method == "noisiest_section")
    return Scaling(median, float(np.float32(deviation) * MAD_TO_SD))


def _quantile_scaling(signal: np.ndarray) -> Scaling:
    """Levels cluster, so their median jumps with a read's bases. The tails move half as far.

    Stalls, which are quiet, and the open or blocked pore, which is far off, are left out.
    """
    if not np.isfinite(signal).all():
        return Scaling(np.nan, np.nan)
    from hf_genome.signals.moving_part import moving_samples

    samples = moving_samples(signal)
    low, high = (_quantile_in_place(samples, share) for share in (TAIL, 1 - TAIL))
    return Scaling(float(np.float32((low + high) / 2)), float(np.float32((high - low) * RANGE_TO_SD)))


def _quantile_in_place(values: np.ndarray, share: float) -> float:
    """`np.quantile` in float64. Selecting one rank at a time is vectorised, and several times faster."""
    place = share * (len(values) - 1)
    rank, fraction = int(place), place % 1
    values.partition(rank)
    below, above = float(values[rank]), float(values[min(rank + 1, len(values) - 1) :].min())
    gap = above - below
    return below + gap * fraction if fraction < 0.5 else above - gap * (1 - fraction)
