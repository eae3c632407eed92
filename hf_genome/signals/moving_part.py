"""Finds where DNA moves through the pore. In NumPy this would hold the GIL too long to keep a GPU busy.

Plain loops stand in for masks and `np.quantile`, which take Numba several seconds to compile.
"""

import numba
import numpy as np

from hf_genome.signals.statistics import at_rank

WINDOW, MOST_WINDOWS = 100, 2000
LOUDEST_STALL = 4.0  # Picoamperes. A window of moving DNA deviates by about three times as much.
FEWEST_MOVING = 10  # Windows. Fewer may be a stall's spikes.


@numba.njit(cache=True, nogil=True)
def moving_samples(signal: np.ndarray) -> np.ndarray:
    """A copy of the windows that are neither quiet nor far off the usual level. A long read is thinned."""
    width = min(WINDOW, len(signal))
    count = len(signal) // width
    step = -(-count // MOST_WINDOWS)
    count = -(-count // step)
    means, spreads = np.empty(count), np.empty(count)
    for index in range(count):
        means[index], spreads[index] = _mean_and_deviation(signal[index * step * width :][:width])

    usual = _quantile(spreads, 0.8)
    loud = _where_at_least(spreads, spreads, np.nextafter(3 * usual, np.inf))
    if usual < LOUDEST_STALL and len(loud) >= FEWEST_MOVING:
        usual = _quantile(loud, 0.5)  # The read is nearly all stall.
    quietest = usual / 3
    moving_means = _where_at_least(means, spreads, quietest)
    level, nearest = _quantile(moving_means, 0.5), np.inf
    for mean in moving_means:
        nearest = min(nearest, abs(mean - level))
    farthest = max(2 * _quantile(_where_at_least(spreads, spreads, quietest), 0.5), nearest)

    samples, taken = np.empty(count * width, signal.dtype), 0
    for index in range(count):
        if spreads[index] >= quietest and abs(means[index] - level) <= farthest:
            source, target = signal[index * step * width :], samples[taken:]
            for offset in range(width):
                target[offset] = source[offset]
            taken += width
    return samples[:taken]


@numba.njit(cache=True, nogil=True)
def _where_at_least(values: np.ndarray, spreads: np.ndarray, lowest: float) -> np.ndarray:
    chosen, taken = np.empty(len(values)), 0
    for index in range(len(values)):
        chosen[taken] = values[index]
        taken += spreads[index] >= lowest
    return chosen[:taken]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    total, squares = 0.0, 0.0
    for index in range(len(values)):
        total += values[index]
    mean = total / len(values)
    for index in range(len(values)):
        squares += (values[index] - mean) ** 2
    return mean, np.sqrt(squares / len(values))


@numba.njit(cache=True, nogil=True)
def _quantile(values: np.ndarray, share: float) -> float:
    own, place = values.copy(), share * (len(values) - 1)
    below, above = at_rank(own, int(place)), at_rank(own, min(int(place) + 1, len(values) - 1))
    return below + (above - below) * (place % 1)
