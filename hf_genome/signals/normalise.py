"""Scaling of raw current to the range that a network was trained on."""

from typing import NamedTuple

import numpy as np

NORMALISATIONS = ("med_mad", "noisiest_section")

MAD_TO_SD = 1.4826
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

    `signal` is float32 and not empty. If any of it is not finite, both are NaN.
    """
    from hf_genome.signals import statistics

    median, deviation = statistics.median_and_deviation(signal, method == "noisiest_section")
    return Scaling(median, float(np.float32(deviation) * MAD_TO_SD))
