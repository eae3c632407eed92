"""CTC decoding on one CPU core. Nothing here holds the GIL, so threads can each take some reads."""

from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numba.extending import overload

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
from hf_genome.kernels.language import Predictor, Scoring, predict, state_size, weigh
from hf_genome.kernels.language.contexts import EMPTY_CONTEXT, extend_context

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(forceinline=True, error_model="numpy")

Model: TypeAlias = Predictor | np.ndarray | None  # An array is a table of factors, as the GPU takes.


class Search(NamedTuple):
    """The last three apply only with a model.

    margin: an extension that scores under this share of the best prefix is dropped.
    recombines: of prefixes that end in the same context, only the best is kept. They share their future, so
        the others would fill the beam for nothing.
    """

    width: int
    cut: float
    scoring: Scoring = Scoring(1.0)
    margin: float = 0.0
    recombines: bool = False


@_compiled
def decode_spans(
    probabilities: np.ndarray, spans: np.ndarray, search: Search, model: Model
) -> tuple[np.ndarray, np.ndarray]:
    """Decode each (start, first kept frame, stop) of `spans` on its own."""
    emitted = np.zeros(len(probabilities), np.uint8)
    confidence = np.zeros(len(probabilities), np.float32)
    for start, kept, stop in spans:
        frames = probabilities[start:stop]
        bases = _greedy(frames) if search.width == 1 else _search(frames, search, model)
        for frame in range(kept, stop):  # Assigning a slice takes seconds to compile.
            emitted[frame] = bases[frame - start]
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
def _factor(model: Model, factors: np.ndarray, slot: int, base: int) -> np.float32:
    return np.float32(1) if model is None else factors[slot, base]


def _fill_factors(
    model: Model, scoring: Scoring, context: int, length: int, state: np.ndarray, factors: np.ndarray
) -> None:
    """The factor of each base after a prefix. Only for compiled code."""
    raise NotImplementedError


@overload(_fill_factors, strict=False)
def _fill_factors_by_type(
    model: Any, scoring: Any, context: Any, length: Any, state: Any, factors: Any
) -> Any:
    def from_table(model: Any, scoring: Any, context: Any, length: Any, state: Any, factors: Any) -> None:
        for base in range(4):
            factors[base] = model[context & (len(model) - 1), base] if context >= len(model) else 1

    def from_predictor(model: Any, scoring: Any, context: Any, length: Any, state: Any, factors: Any) -> None:
        predict(model, context, state, factors)
        weigh(scoring, length, factors)

    return from_table if isinstance(model, numba.types.Array) else from_predictor


@_inlined
def _consult(
    model: Model, scoring: Scoring, is_new: np.ndarray, steps: np.ndarray, context: np.ndarray,
    length: np.ndarray, states: np.ndarray, new_states: np.ndarray, factors: np.ndarray,
) -> None:  # fmt: skip
    """Run the model once for each prefix that has entered the beam. It may have taken its parent's slot."""
    for slot in range(len(is_new)):
        if is_new[slot]:
            for unit in range(states.shape[1]):
                new_states[slot, unit] = states[steps[slot] >> BASE_BITS, unit]
            _fill_factors(model, scoring, context[slot], length[slot], new_states[slot], factors[slot, 1:])
    for slot in range(len(is_new)):
        for unit in range(states.shape[1] if is_new[slot] else 0):
            states[slot, unit] = new_states[slot, unit]
        is_new[slot] = False


@_compiled
def _search(probabilities: np.ndarray, search: Search, model: Model) -> np.ndarray:
    """The best prefix, as the base emitted at each frame or 0.

    The beam is never sorted: prefixes keep their slots, and an extension replaces the lowest if it beats it.
    """
    width, cut, zero = search.width, np.float32(search.cut), np.float32(0)
    nobody = width  # An extra, empty slot stands in for a parent that is not in the beam.
    # For each slot: the probability of its prefix ending in a blank, and ending in its last base.
    blank, ending = np.zeros(width, np.float32), np.zeros(width, np.float32)
    old_blank, old_total = np.zeros(width + 1, np.float32), np.zeros(width + 1, np.float32)
    prefix, parent = np.zeros(width, np.int64), np.full(width, -1, np.int64)
    last = np.zeros(width + 1, np.uint8)
    parent_slot, children = np.full(width, nobody, np.uint16), np.zeros(width + 1, np.uint8)
    prefix[0], blank[0], best = EMPTY_PREFIX, 1, np.float32(1)

    steps = np.empty((len(probabilities), width), np.uint16)  # 0 where a slot's prefix carries on unchanged.
    chance, orders = np.empty(5, np.float32), np.empty(width, np.int64)
    rival_scores, rivals = np.empty(4 * width + 1, np.float32), np.empty(4 * width + 1, np.uint16)
    old_prefix, is_new = np.empty(width, np.int64), np.zeros(width, np.bool_)

    # What a model knows of each slot's prefix. Factors are indexed by label.
    context, length = np.zeros(width, np.int64), np.zeros(width, np.int64)
    states, factors = np.zeros((width, state_size(model)), np.float32), np.ones((width + 1, 5), np.float32)
    old_context, old_length, new_states = context.copy(), length.copy(), states.copy()
    if model is not None:
        context[0] = EMPTY_CONTEXT
        _fill_factors(model, search.scoring, EMPTY_CONTEXT, 0, states[0], factors[0, 1:])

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
            merged = before * chance[base] * _factor(model, factors, source, base)
            blank[slot], repeated = old_total[slot] * chance[0], ending[slot] * rescale * chance[base]
            ending[slot] = repeated + merged
            # The base is placed at the frame where most of its probability arrives.
            steps[frame, slot] = (source << BASE_BITS | base) * (merged > blank[slot] + repeated)
            best, floor = max(best, blank[slot] + ending[slot]), min(floor, blank[slot] + ending[slot])

        floor, count = max(floor, np.float32(SMALLEST_SCORE)), 0
        if model is not None:
            floor = max(floor, best * np.float32(search.margin))
        for new_base in range(1, 5):
            if old_best * chance[new_base] >= floor or (model is not None and chance[new_base] > 0):
                for slot in range(width):
                    before = old_blank[slot] if last[slot] == new_base else old_total[slot]
                    score = before * chance[new_base] * _factor(model, factors, slot, new_base)
                    rival_scores[count], rivals[count] = score, slot << BASE_BITS | new_base
                    count += (score >= floor) & (children[slot] >> new_base & 1 == 0)
        if count == 0:
            continue

        for slot in range(width):
            orders[slot] = _order(blank[slot] + ending[slot], prefix[slot])
            old_prefix[slot] = prefix[slot]
            if model is not None:
                old_context[slot], old_length[slot] = context[slot], length[slot]
        slot, lowest = _lowest(orders)
        for rival in range(count):
            source, base = rivals[rival] >> BASE_BITS, np.uint8(rivals[rival] & 7)
            extended = _extend_hash(old_prefix[source], base)
            order = _order(rival_scores[rival], extended)
            if order <= lowest:
                continue
            taken = slot
            if model is not None:
                longer = extend_context(old_context[source], base - 1)
                # Within a very long homopolymer, a prefix ends as its own parent does.
                twin = (
                    _find(context, longer) if search.recombines and longer != old_context[source] else nobody
                )
                taken = slot if twin == nobody else twin
                if order <= orders[taken]:
                    continue
                context[taken], length[taken], is_new[taken] = longer, old_length[source] + 1, True
            orders[taken], steps[frame, taken] = order, rivals[rival]
            blank[taken], ending[taken], last[taken] = zero, rival_scores[rival], base
            prefix[taken], parent[taken] = extended, old_prefix[source]
            (slot, lowest), best = _lowest(orders), max(best, rival_scores[rival])

        if model is not None:
            _consult(
                model, search.scoring, is_new, steps[frame], context, length, states, new_states, factors
            )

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
