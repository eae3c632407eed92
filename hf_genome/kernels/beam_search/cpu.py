"""CTC decoding on one CPU core. Nothing here holds the GIL, so threads can each take some reads."""

import numba
import numpy as np

from hf_genome.kernels.beam_search.prefixes import (
    BASE_BITS,
    EMPTY_PREFIX,
    HASH_MULTIPLIER,
    HASH_SHIFT,
    TIE_BITS,
)

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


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


@_compiled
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


@_compiled
def _extend_hash(prefix: int, base: int) -> int:
    mixed = (prefix + base) * HASH_MULTIPLIER
    return mixed ^ (mixed >> HASH_SHIFT)


@_compiled
def _order(score: np.float32, prefix: int) -> int:
    return (np.int64(np.float32(score).view(np.int32)) << 32) | (prefix & TIE_BITS)


@_compiled
def _lowest(orders: np.ndarray) -> int:
    lowest = orders[0]
    for slot in range(len(orders)):
        lowest = min(lowest, orders[slot])
    return lowest


@_compiled
def _find(values: np.ndarray, wanted: int) -> int:
    """The last index of `wanted`, or -1. With no early exit there is no branch to mispredict."""
    found = -1
    for index in range(len(values)):
        found = max(found, index if values[index] == wanted else -1)
    return found


@_compiled
def _weight(weights: np.ndarray | None, context: int, base: int) -> np.float32:
    """A context is a 1 bit followed by its bases, so a prefix too short for the table is told by size."""
    if weights is None:
        return np.float32(1)
    return weights[context - len(weights), base - 1] if context >= len(weights) else np.float32(1)


@_compiled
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
    zero = np.float32(0)
    # For each slot: the probability of its prefix ending in a blank, and ending in either a blank or a base.
    blank, total = np.zeros(width, np.float32), np.zeros(width, np.float32)
    ending = np.zeros(width, np.float32)
    prefix, parent = np.zeros(width, np.int64), np.zeros(width, np.int64)
    last, context = np.zeros(width, np.uint8), np.ones(width, np.int64)
    prefix[0], blank[0] = EMPTY_PREFIX, 1

    steps = np.zeros((len(probabilities), width), np.uint16)  # 0 where a slot's prefix carries on unchanged.
    chance = np.empty(5, np.float32)
    orders, children = np.empty(width, np.int64), np.zeros(width, np.uint8)
    old_blank = np.empty(width, np.float32)
    rival_scores, rivals = np.empty(4 * width + 1, np.float32), np.empty(4 * width + 1, np.int64)
    old_prefix, old_context = np.empty(width, np.int64), np.empty(width, np.int64)

    for frame in range(len(probabilities)):
        threshold = min(cut, probabilities[frame, _best_label(probabilities, frame)])
        for label in range(5):
            chance[label] = probabilities[frame, label] if probabilities[frame, label] >= threshold else zero

        best = zero
        for slot in range(width):
            best = max(best, blank[slot] + ending[slot])
        rescale = np.float32(1) / best
        for slot in range(width):
            old_blank[slot] = blank[slot] * rescale
            ending[slot] *= rescale
            total[slot] = old_blank[slot] + ending[slot]
            old_prefix[slot], old_context[slot], children[slot] = prefix[slot], context[slot], 0

        # Prefixes that carry on, and that also take in the extension of their parent if it is in the beam.
        for slot in range(width):
            base = np.int64(last[slot])
            blank[slot] = total[slot] * chance[0]
            ending[slot] *= chance[base]
            source = _find(prefix, parent[slot]) if base and chance[base] > 0 else -1
            if source >= 0:
                before = old_blank[source] if last[source] == base else total[source]
                merged = before * chance[base] * _weight(weights, context[source], base)
                if merged > blank[slot] + ending[slot]:  # The base is placed where most of it arrives.
                    steps[frame, slot] = source << BASE_BITS | base
                ending[slot] += merged
                children[source] |= 1 << base
            orders[slot] = _order(blank[slot] + ending[slot], prefix[slot])

        lowest = _lowest(orders)
        floor = max(np.int32(lowest >> 32).view(np.float32), np.float32(1e-30))
        count = 0
        for base in range(1, 5):
            if chance[base] > 0:
                for slot in range(width):
                    before = old_blank[slot] if last[slot] == base else total[slot]
                    rival_scores[count] = before * chance[base] * _weight(weights, context[slot], base)
                    rivals[count] = slot << BASE_BITS | base
                    count += (rival_scores[count] >= floor) & (children[slot] >> base & 1 == 0)

        for rival in range(count):
            source, base = rivals[rival] >> BASE_BITS, rivals[rival] & 7
            extended = _extend_hash(old_prefix[source], base)
            order = _order(rival_scores[rival], extended)
            if order > lowest:
                slot = _find(orders, lowest)
                orders[slot], steps[frame, slot] = order, rivals[rival]
                blank[slot], ending[slot], last[slot] = zero, rival_scores[rival], base
                prefix[slot], parent[slot] = extended, old_prefix[source]
                context[slot] = _extend_context(weights, old_context[source], base)
                lowest = _lowest(orders)

    emitted = np.zeros(len(probabilities), np.uint8)
    slot = np.argmax(orders)
    for frame in range(len(probabilities) - 1, -1, -1):
        step = np.int64(steps[frame, slot])
        emitted[frame] = step & 7
        slot = step >> BASE_BITS if step else slot
    return emitted
