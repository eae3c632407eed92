"""Scaling of raw current to the range that a network was trained on."""

from typing import NamedTuple

import numpy as np

NORMALISATIONS = ("med_mad", "noisiest_section")

MAD_TO_SD = 1.4826
NOISE_WINDOW = 100
QUIET_SHARE = 1 / 6  # A window is quiet if its deviation is at most this share of the read's.
LARGEST_VALUE = 100  # Far beyond any real level; it keeps a nearly flat read from overflowing float16.


class Scaling(NamedTuple):
    """Normalised signal is `(picoamperes - shift) / scale`. A flat signal has a scale of 0."""

    shift: float
    scale: float

    def apply(self, signal: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.subtract(signal, np.float32(self.shift), out=out)
        out /= np.float32(self.scale)
        return out.clip(-LARGEST_VALUE, LARGEST_VALUE, out=out)


def fit_scaling(signal: np.ndarray, method: str) -> Scaling:
    """The median and scaled median absolute deviation, of the whole read or of its noisiest section."""
    values = (noisiest_section(signal) if method == "noisiest_section" else signal).copy()
    median = _median_in_place(values)
    values -= median
    return Scaling(float(median), float(_median_in_place(np.abs(values, out=values)) * MAD_TO_SD))


def noisiest_section(signal: np.ndarray) -> np.ndarray:
    """The longest stretch that is neither a stall nor an open pore, by Bonito's rule (0.1.5 to 0.2.3).

    A leftover part of a window counts as noisy, and the read's first and last samples as quiet.
    The stretch starts one sample early.
    """
    whole = len(signal) // NOISE_WINDOW
    windows = signal[: whole * NOISE_WINDOW].reshape(whole, NOISE_WINDOW)
    noisy = np.zeros(whole + 3, np.int8)
    noisy[1 : whole + 1] = windows.var(axis=1) > signal.var() * QUIET_SHARE**2
    noisy[whole + 1] = len(signal) % NOISE_WINDOW > 0
    edges = (np.flatnonzero(noisy[1:] != noisy[:-1]) * NOISE_WINDOW).clip(1, len(signal) - 1)
    starts, stops = edges[::2], edges[1::2]
    if not (stops > starts).any():
        return signal
    longest = (stops - starts).argmax()
    return signal[starts[longest] - 1 : stops[longest]]


def _median_in_place(values: np.ndarray) -> np.float32:
    """Several times faster than `np.median`, whose two-point partition is not vectorised."""
    middle = len(values) // 2
    values.partition(middle)
    return values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2
