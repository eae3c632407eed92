"""Finds where each base of a known sequence lies in a signal, by Viterbi alignment in a moving band.

Signal and levels are in picoamperes. A result is each base's first sample, and then the last one's end.
"""

import numba
import numpy as np

SEARCH_BAND, GUIDED_BAND = 256, 16  # Bases.
SPREAD = 2.8  # Noise and the table's error together.
WORST_COST = 4.5  # A spike costs no more than a sample three deviations off.
USUAL_COST = 0.35  # Given back for each sample, so that paths of different lengths can be compared.
ONE_SAMPLE_COST, TWO_SAMPLE_COST = 3.0, 1.2  # Bases seldom pass this fast.
PATIENCE = 4000  # Samples to search on for, after the best end so far.

_NEVER = np.float32(1e9)
_OPTIONS = {"fastmath": {"nnan", "nsz"}, "error_model": "numpy"}
_compiled = numba.njit(cache=True, nogil=True, **_OPTIONS)


def search_starts(
    signal: np.ndarray, levels: np.ndarray, is_anchored: bool, step: int = 1
) -> np.ndarray | None:
    """The sequence starts with the signal if `is_anchored`, and otherwise anywhere. It may end anywhere.

    None if no path reaches the last base. Its start is looked for in every `step`th sample, which should
    leave a base about ten: with many more, rushing through a wrong place costs less than the right path.
    """
    first = 0
    if not is_anchored:
        opening = _search(signal[::step].copy(), levels[:SEARCH_BAND], True)
        first = opening[0] * step if len(opening) else 0
    starts = _search(signal[first:], levels, False)
    return starts + first if len(starts) else None


@_compiled
def guided_starts(signal: np.ndarray, levels: np.ndarray, rough_starts: np.ndarray) -> np.ndarray:
    """The best path near `rough_starts`, which span the signal. There is at least a sample for each base."""
    bases, samples, width = len(levels), len(signal), min(GUIDED_BAND, len(levels))
    states, leaving = np.full((3, bases), _NEVER), np.full(bases + 1, _NEVER)
    costs, moves = np.empty(width, np.float32), np.empty((samples, width), np.uint8)
    lows = np.empty(samples, np.int32)
    low = base = 0
    for time in range(samples):
        while rough_starts[base + 1] <= time:
            base += 1
        # The band moves a base a sample at most, and in time to reach the end, so a path always exists.
        wanted = max(min(base - width // 2, low + 1, time), bases - samples + time - width + 1)
        low += min(wanted, bases - width) > low
        entry = np.float32(0) if time == 0 else leaving[low]
        _advance(signal[time], levels, low, entry, -_NEVER, states, leaving, costs, moves, time)
        lows[time] = low
        if time % 1024 == 0:  # Keeps float32 precise over a long read.
            lowest = costs[0]
            for cost in costs:
                lowest = min(lowest, cost)
            for place in range(low, low + width):  # Subtracting from slices takes seconds to compile.
                leaving[place + 1] -= lowest
                for state in range(len(states)):
                    states[state, place] -= lowest
    return _trace_back(moves, lows, samples - 1, bases)


@numba.njit(forceinline=True, **_OPTIONS)
def _advance(
    sample: np.float32, levels: np.ndarray, low: int, entry: np.float32, floor: np.float32,
    states: np.ndarray, leaving: np.ndarray, costs: np.ndarray, moves: np.ndarray, time: int,
) -> None:  # fmt: skip
    """One sample on. A base has three states: at its first sample, at its second, and at any later one."""
    leaving[low] = entry
    for lane in range(len(costs)):
        base = np.uintp(low + lane)
        error = (sample - levels[base]) * np.float32(1 / SPREAD)
        cost = min(np.float32(0.5) * error * error, np.float32(WORST_COST)) - np.float32(USUAL_COST)
        second, later = states[1, base], states[2, base]
        one, two, more = leaving[base] + cost, states[0, base] + cost, min(second, later) + max(cost, floor)
        states[0, base], states[1, base], states[2, base] = one, two, more
        one, two = one + np.float32(ONE_SAMPLE_COST), two + np.float32(TWO_SAMPLE_COST)
        costs[lane] = min(one, two, more)
        state = np.uint8(2) if more <= min(one, two) else np.uint8(two <= one)
        moves[np.uintp(time), lane] = state | (np.uint8(4) if second < later else np.uint8(0))
    leaving[low] = _NEVER
    for lane in range(len(costs)):
        leaving[np.uintp(low + 1 + lane)] = costs[lane]


@_compiled
def _search(signal: np.ndarray, levels: np.ndarray, starts_anywhere: bool) -> np.ndarray:
    bases, width = len(levels), min(SEARCH_BAND, len(levels))
    states, leaving = np.full((3, bases), _NEVER), np.full(bases + 1, _NEVER)
    costs, moves = np.empty(width, np.float32), np.empty((len(signal), width), np.uint8)
    lows = np.empty(len(signal), np.int32)
    low, best, end = 0, _NEVER / 2, -1
    floor = np.float32(0) if starts_anywhere else -_NEVER  # Or a quiet stall would pay for any wrong path.
    for time, sample in enumerate(signal):
        entry = np.float32(0) if starts_anywhere or time == 0 else _NEVER
        _advance(sample, levels, low, entry, floor, states, leaving, costs, moves, time)
        lows[time] = low
        if low + width == bases and costs[-1] < best:
            best, end = costs[-1], time
        elif end >= 0 and time > end + PATIENCE and not starts_anywhere:
            break
        if time % 16 == 0:
            low = min(max(low, low + int(costs.argmin()) - width // 2), bases - width)
    return _trace_back(moves, lows, end, bases) if end >= 0 else np.empty(0, np.int64)


@_compiled
def _trace_back(moves: np.ndarray, lows: np.ndarray, time: int, bases: int) -> np.ndarray:
    starts = np.empty(bases + 1, np.int64)
    starts[bases] = time + 1
    for base in range(bases - 1, -1, -1):
        state = np.int64(moves[time, base - lows[time]] & 3)
        while state > 0:
            state -= 1 if state == 1 or moves[time, base - lows[time]] & 4 else 0
            time -= 1
        starts[base] = time
        time -= 1
    return starts
