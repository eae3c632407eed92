"""N-gram counts of one order or several."""

from typing import NamedTuple

import numpy as np

from hf_genome.kernels.language.contexts import latest


class Counts(NamedTuple):
    """`contexts` [rows] are sorted, with their leading 1 bit, and `counts` [rows, 4] is what followed.

    orders: for each, from the lowest, its context's length, a shift and a start. The contexts whose bases,
        shifted so, equal `i` are from row `starts[start + i]` up to the next entry's.
    prior_weight: each order is smoothed towards the one below, and the lowest towards chance, as by this many
        observations.
    """

    contexts: np.ndarray
    counts: np.ndarray
    orders: np.ndarray
    starts: np.ndarray
    prior_weight: float


def indexed(contexts: np.ndarray, counts: np.ndarray, lengths: list[int], prior_weight: float) -> Counts:
    orders, parts, start = [], [], 0
    for length in lengths:
        first, stop = contexts.searchsorted([4**length, 2 * 4**length])
        index_bits = max(int(stop - first).bit_length() - 2, 0)  # Two to four rows for each entry.
        shift = max(2 * length - index_bits, 0)
        edges = np.arange(4**length, 2 * 4**length + 1, 1 << shift)
        orders.append((length, shift, start))
        parts.append(contexts.searchsorted(edges))
        start += len(edges)
    return Counts(contexts, counts, np.array(orders), np.concatenate(parts), float(prior_weight))


def predict(model: Counts, context: int, state: np.ndarray, probabilities: np.ndarray) -> None:
    probabilities[:] = 0.25
    for order in range(len(model.orders)):
        length, shift, start = model.orders[order, 0], model.orders[order, 1], model.orders[order, 2]
        if context >> 2 * length == 0:
            break
        bases = latest(context, length)
        wanted, entry = bases | 1 << 2 * length, start + (bases >> shift)
        row, stop = model.starts[entry], model.starts[entry + 1]
        while stop - row > 1:
            middle = (row + stop) // 2
            row, stop = (middle, stop) if model.contexts[middle] <= wanted else (row, middle)
        if row < stop and model.contexts[row] == wanted:
            total = model.prior_weight
            for base in range(4):
                total += model.counts[row, base]
            for base in range(4):
                seen = model.counts[row, base] + model.prior_weight * probabilities[base]
                probabilities[base] = seen / total
