"""CTC decoding on one CPU core. Nothing here holds the GIL, so threads can each take some reads."""

import numba
import numpy as np

from hf_genome.kernels.beam_search.prefixes import (
    BASE_BITS,
    EMPTY_PREFIX,
    EXPONENT_BITS,
    HASH_MULTIPLIER,
    HASH_SHIFT,
    RECIPROCAL_BITS,
    SMALLEST_SCORE,
    TIE_BITS,
)

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(forceinline=True, error_model="numpy")


@_compiled
def decode_spans(
    probabilities: np.ndarray, spans: np.ndarray, beam_size: int, cut: float, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Decode each (start, first kept frame, stop) of `spans` on its own."""
    emitted = np.zeros(len(probabilities), np.uint8)
    confidence = np.zeros(len(probabilities), np.float32)
    for start, kept, stop in spans:
        frames = probabilities[start:stop]
        bases = _greedy(frames) if beam_size == 1 else _search(frames, beam_size, np.float32(cut), weights)
        emitted[kept:stop] = bases[kept - start :]
        _rate(probabilities[kept:stop], emitted[kept:stop], confidence[kept:stop])
    return emitted, confidence


@_inlined
def _best_label(probabilities: np.ndarray, frame: int) -> int:
    best, largest = 0, probabilities[frame, 0]
    for label in range(1, 5):
        best = label if probabilities[frame, label] > largest else best
        largest = max(largest, probabilities[frame, label])
    return best


@_compiled
def _greedy(probabilities: np.ndarray) -> np.ndarray:
    emitted = np.zeros(len(probabilities), np.uint8)
    previous = 0
    for frame in range(len(probabilities)):
        label = _best_label(probabilities, frame)
        emitted[frame] = label if label != previous else 0
        previous = label
    return emitted


@_compiled
def _rate(probabilities: np.ndarray, emitted: np.ndarray, confidence: np.ndarray) -> None:
    """A base's mean probability, over its first frame and those that it wins before the next base."""
    first, total, count = 0, np.float32(0), 0
    for frame in range(len(emitted)):
        if emitted[frame]:
            first, total, count = frame, np.float32(0), 0
        elif count == 0 or _best_label(probabilities, frame) != emitted[first]:
            continue
        total += probabilities[frame, emitted[first]]
        count += 1
        confidence[first] = total / np.float32(count)


@_inlined
def _extend_hash(prefix: int, base: int) -> int:
    mixed = (prefix + base) * HASH_MULTIPLIER
    return mixed ^ (mixed >> HASH_SHIFT)


@_inlined
def _order(score: np.float32, prefix: int) -> int:
    return (int(np.int64(np.float32(score).view(np.int32))) << 32) | (prefix & TIE_BITS)


@_inlined
def _lowest(orders: np.ndarray) -> tuple[int, int]:
    lowest_slot, lowest = 0, orders[0]
    for slot in range(len(orders)):
        lowest_slot = slot if orders[slot] < lowest else lowest_slot
        lowest = min(lowest, orders[slot])
    return lowest_slot, lowest


@_inlined
def _find(values: np.ndarray, wanted: int) -> int:
    """The index of `wanted`, or else the length. With no early exit there is no branch to mispredict."""
    found = len(values)
    for index in range(len(values)):
        found = min(found, index if values[index] == wanted else len(values))
    return found


@_inlined
def _weight(weights: np.ndarray | None, context: int, base: int) -> np.float32:
    """A context is a 1 bit followed by its bases, so a prefix too short for the table is told by size."""
    if weights is None:
        return np.float32(1)
    return weights[context - len(weights), base - 1] if context >= len(weights) else np.float32(1)


@_inlined
def _extend_context(weights: np.ndarray | None, context: int, base: int) -> int:
    if weights is None:
        return context
    longer = context * 4 + base - 1
    return longer if longer < len(weights) else (longer & (len(weights) - 1)) | len(weights)


@_compiled
def _search(probabilities: np.ndarray, width: int, cut: np.float32, weights: np.ndarray | None) -> np.ndarray:
    """The best prefix, as the base emitted at each frame or 0.

    The beam is never sorted: prefixes keep their slots, and an extension replaces the lowest if it beats it.
    """
    zero, nobody = (
        np.float32(0),
        width,
    )  # An extra, empty slot stands in for a parent that is not in the beam.
    # For each slot: the probability of its prefix ending in a blank, and ending in its last base.
    blank, ending = np.zeros(width, np.float32), np.zeros(width, np.float32)
    old_blank, old_total = np.zeros(width + 1, np.float32), np.zeros(width + 1, np.float32)
    prefix, parent = np.zeros(width, np.int64), np.full(width, -1, np.int64)
    last, context = np.zeros(width + 1, np.uint8), np.ones(width + 1, np.int64)
    parent_slot, children = np.full(width, nobody, np.uint16), np.zeros(width + 1, np.uint8)
    prefix[0], blank[0], best = EMPTY_PREFIX, 1, np.float32(1)

    steps = np.empty((len(probabilities), width), np.uint16)  # 0 where a slot's prefix carries on unchanged.
    chance, orders = np.empty(5, np.float32), np.empty(width, np.int64)
    rival_scores, rivals = np.empty(4 * width + 1, np.float32), np.empty(4 * width + 1, np.uint16)
    old_prefix, old_context = np.empty(width, np.int64), np.empty(width, np.int64)

    for frame in range(len(probabilities)):
        threshold = min(cut, probabilities[frame, _best_label(probabilities, frame)])
        for label in range(5):
            chance[label] = probabilities[frame, label] if probabilities[frame, label] >= threshold else zero
        rescale = np.int32(RECIPROCAL_BITS - (np.float32(best).view(np.int32) & EXPONENT_BITS)).view(
            np.float32
        )
        for slot in range(width):
            old_blank[slot], old_total[slot] = blank[slot] * rescale, (blank[slot] + ending[slot]) * rescale

        # Each prefix carries on, and takes in the extension of its parent that spells it.
        old_best, best, floor = best * rescale, zero, np.float32(np.inf)
        for slot in range(width):
            base, source = last[slot], parent_slot[slot]
            before = old_blank[source] if last[source] == base else old_total[source]
            merged = before * chance[base] * _weight(weights, context[source], base)
            blank[slot], repeated = old_total[slot] * chance[0], ending[slot] * rescale * chance[base]
            ending[slot] = repeated + merged
            # The base is placed at the frame where most of its probability arrives.
            steps[frame, slot] = (source << BASE_BITS | base) * (merged > blank[slot] + repeated)
            best, floor = max(best, blank[slot] + ending[slot]), min(floor, blank[slot] + ending[slot])

        floor, count = max(floor, np.float32(SMALLEST_SCORE)), 0
        for new_base in range(1, 5):
            if old_best * chance[new_base] >= floor or (weights is not None and chance[new_base] > 0):
                for slot in range(width):
                    before = old_blank[slot] if last[slot] == new_base else old_total[slot]
                    score = before * chance[new_base] * _weight(weights, context[slot], new_base)
                    rival_scores[count], rivals[count] = score, slot << BASE_BITS | new_base
                    count += (score >= floor) & (children[slot] >> new_base & 1 == 0)
        if count == 0:
            continue

        for slot in range(width):
            orders[slot] = _order(blank[slot] + ending[slot], prefix[slot])
            old_prefix[slot], old_context[slot] = prefix[slot], context[slot]
        slot, lowest = _lowest(orders)
        for rival in range(count):
            source, base = rivals[rival] >> BASE_BITS, np.uint8(rivals[rival] & 7)
            extended = _extend_hash(old_prefix[source], base)
            order = _order(rival_scores[rival], extended)
            if order > lowest:
                orders[slot], steps[frame, slot] = order, rivals[rival]
                blank[slot], ending[slot], last[slot] = zero, rival_scores[rival], base
                prefix[slot], parent[slot] = extended, old_prefix[source]
                context[slot] = _extend_context(weights, old_context[source], base)
                (slot, lowest), best = _lowest(orders), max(best, rival_scores[rival])

        children[:] = 0
        for slot in range(width):
            parent_slot[slot] = _find(prefix, parent[slot])
            children[parent_slot[slot]] |= 1 << last[slot]

    for slot in range(width):
        orders[slot] = _order(blank[slot] + ending[slot], prefix[slot])
    emitted = np.zeros(len(probabilities), np.uint8)
    slot = int(np.argmax(orders))
    for frame in range(len(probabilities) - 1, -1, -1):
        step = int(np.int64(steps[frame, slot]))
        emitted[frame] = step & 7
        slot = step >> BASE_BITS if step else slot
    return emitted
