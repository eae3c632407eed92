"""Loops over one read's samples. In NumPy they would hold the GIL for too long to keep a GPU busy."""

import numba
import numpy as np

NOISE_WINDOW = 100
QUIET_SHARE = 1 / 6  # A window is quiet if its deviation is at most this share of the read's.
BUCKETS = 2048

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def standardise(signal: np.ndarray, shift: float, scale: float, limit: float, out: np.ndarray) -> None:
    for index in range(len(signal)):
        value = (signal[index] - np.float32(shift)) / np.float32(scale)
        out[index] = min(max(value, np.float32(-limit)), np.float32(limit))


@_compiled
def median_and_deviation(signal: np.ndarray, noisiest_only: bool) -> tuple[float, float]:
    mean, variance = _moments(signal)
    if not np.isfinite(variance):
        return np.nan, np.nan
    if noisiest_only:
        start, stop = noisiest_section(signal, variance)
        signal = signal[start:stop]
        mean, variance = _moments(signal)
    spread = np.sqrt(variance)  # A median is within one standard deviation of the mean.
    median = _median(signal, mean - spread, mean + spread)
    return float(median), float(_median(np.abs(signal - median), 0.0, 2 * spread))


@_compiled
def noisiest_section(signal: np.ndarray, variance: float) -> tuple[int, int]:
    """The longest stretch that is neither a stall nor an open pore, by Bonito's rule (0.1.5 to 0.2.3).

    A leftover part of a window counts as noisy, and the read's first and last samples as quiet.
    The stretch starts one sample early. If nothing is noisy, it is the whole read.
    """
    best, longest, start = (0, len(signal)), 0, 1
    for first in range(0, len(signal), NOISE_WINDOW):
        window = signal[first : first + NOISE_WINDOW]
        stop = min(first + NOISE_WINDOW, len(signal) - 1)
        if len(window) == NOISE_WINDOW and _moments(window)[1] <= variance * QUIET_SHARE**2:
            start = first + NOISE_WINDOW
        elif stop - start > longest:
            best, longest = (start - 1, stop), stop - start
    return best


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _moments(values: np.ndarray) -> tuple[float, float]:
    origin, total, squares = np.float64(values[0]), 0.0, 0.0
    for index in range(len(values)):
        offset = values[index] - origin
        total += offset
        squares += offset * offset
    return origin + total / len(values), abs(squares / len(values) - (total / len(values)) ** 2)


@_compiled
def _median(values: np.ndarray, low: float, high: float) -> np.float32:
    """Exact for any range, and fast if the median lies in it: only the middle buckets' values are ranked."""
    per_unit = np.float32(BUCKETS / max(high - low, 1e-20))
    buckets = np.empty(len(values), np.uint16)
    for index in range(len(values)):
        position = (values[index] - np.float32(low)) * per_unit
        buckets[index] = np.int32(min(max(position, np.float32(0)), np.float32(BUCKETS - 1)))
    counts = np.zeros(BUCKETS, np.int32)
    for index in range(len(values)):
        counts[buckets[index]] += 1

    lower_rank, upper_rank = (len(values) - 1) // 2, len(values) // 2
    first = last = below = through = 0
    for bucket in range(BUCKETS):
        if through <= lower_rank:
            first, below = bucket, through
        if through <= upper_rank:
            last, through = bucket, through + counts[bucket]
    middle, taken = np.empty(through - below + 1, np.float32), 0
    for index in range(len(values)):
        middle[taken] = values[index]
        taken += int(np.uint64(buckets[index] - first) <= np.uint64(last - first))
    middle = middle[:taken]
    return (at_rank(middle, lower_rank - below) + at_rank(middle, upper_rank - below)) / np.float32(2)


@_compiled
def at_rank(values: np.ndarray, rank: int) -> float:
    """Hoare's selection, which reorders `values`. Numba's own sort takes seconds to compile."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while pivot < values[right]:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return values[rank]
