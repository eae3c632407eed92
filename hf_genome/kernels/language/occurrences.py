"""A table of fixed size that says which base followed each context in a run's reads.

A context's latest bases, its seed, choose a bucket of one cache line. Each entry there is one occurrence,
with the bases before its seed, so that longer matches can count for more. A full bucket takes no more.
An entry's bits are, from the lowest: the base that followed, its quality's grade, the bases before the seed,
a tag of its read, and a check on the seed that is never 0.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hf_genome.kernels.cpu.simd import prefetch
from hf_genome.kernels.language.contexts import EMPTY_CONTEXT, compiled, extend_context, inlined, latest

BUCKET_ENTRIES = 16
GRADES = 4
FLANK_BASES = 5
TAGS = 64
CHECKS = 4095

_FLANK_SHIFT, _TAG_SHIFT, _CHECK_SHIFT = 4, 14, 20
_MULTIPLIER = 0x2545F4914F6CDD1D
_FIRM_ADVICE = 0.4  # The probability above which a base counts as advised.
_SUBSTITUTION_REACH = 3  # A substitution is remembered until it is this far before the seed.
_AHEAD = 16  # Buckets are asked for this many bases before they are written.


class Occurrences(NamedTuple):
    """entries: [buckets, BUCKET_ENTRIES].

    weights: [FLANK_BASES + 1, GRADES], what an occurrence counts for by the bases that match before its seed.
    prior_weight: the same for chance.
    tag: entries with this tag are the read's own, and are passed over.
    salt: reads see only those of the same salt. To them, others are unrelated sequence.
    """

    entries: np.ndarray
    seed_bases: int
    weights: np.ndarray
    prior_weight: float
    tag: int = 0
    salt: int = 0


def empty_entries(buckets: int) -> np.ndarray:
    memory = np.zeros((buckets + 1) * BUCKET_ENTRIES, np.uint32)
    first = -memory.ctypes.data // memory.itemsize % BUCKET_ENTRIES
    return memory[first:][: buckets * BUCKET_ENTRIES].reshape(buckets, BUCKET_ENTRIES)


@inlined
def _locate(model: Occurrences, context: int) -> tuple[int, int]:
    """The bucket, and the entry without its base and grade."""
    salted = context ^ model.salt
    mixed = (latest(salted, model.seed_bases) + model.salt) * _MULTIPLIER
    mixed = (mixed ^ mixed >> 32) * _MULTIPLIER
    bucket = (mixed >> 33 & 0x7FFFFFFF) * len(model.entries) >> 31
    check = 1 + ((mixed >> 16 & 0xFFFF) * CHECKS >> 16)
    flank = latest(salted >> 2 * model.seed_bases, FLANK_BASES)
    return bucket, check << _CHECK_SHIFT | model.tag << _TAG_SHIFT | flank << _FLANK_SHIFT


@compiled
def add(model: Occurrences, codes: np.ndarray, grades: np.ndarray) -> None:
    """Count one strand of a read."""
    buckets, entries = np.empty(len(codes), np.int64), np.empty(len(codes), np.uint32)
    context = EMPTY_CONTEXT
    for place, code in enumerate(codes):
        buckets[place], entry = _locate(model, context)
        entries[place], context = entry | grades[place] << 2 | code, extend_context(context, code)
    for place in range(model.seed_bases, len(codes)):
        prefetch(model.entries, buckets[min(place + _AHEAD, len(codes) - 1)] * BUCKET_ENTRIES)
        bucket, taken = model.entries[buckets[place]], 0
        for slot in range(BUCKET_ENTRIES):
            taken += bucket[slot] != 0
        if taken < BUCKET_ENTRIES:
            bucket[taken] = entries[place]


def state_size(model: Occurrences) -> int:
    return 3


@inlined
def _gather(model: Occurrences, context: int, sums: np.ndarray) -> None:
    bucket, own = _locate(model, context)
    for slot in range(BUCKET_ENTRIES):
        entry = np.int64(model.entries[bucket, slot])
        if entry == 0:
            break
        difference = entry ^ own
        if 0 < difference >> _TAG_SHIFT < TAGS:
            matching = trailing_zeros(difference >> _FLANK_SHIFT | 1 << 2 * FLANK_BASES) >> 1
            sums[entry & 3] += model.weights[matching, entry >> 2 & GRADES - 1]


def predict(model: Occurrences, context: int, state: np.ndarray, probabilities: np.ndarray) -> None:
    """A prefix that has one base against the model's advice also gets the advice for the base that it left.

    So a true substitution costs once, while an insertion or deletion, the usual error, loses the thread.
    `state` holds the last advice plus 1, or 0, and that substitution: its age in bases and its bits.
    """
    advised, age, change = int(state[0]) - 1, int(state[1]) + 1, int(state[2])
    if advised >= 0 and advised != context & 3:
        age, change = 0, 0 if change else advised ^ context & 3
    if age >= model.seed_bases + _SUBSTITUTION_REACH:
        age = change = 0
    probabilities[:] = model.prior_weight / 4
    if context >> 2 * model.seed_bases:
        _gather(model, context, probabilities)
        if change:
            _gather(model, context ^ change << 2 * age, probabilities)
    total, likeliest = np.float32(0), 0
    for base in range(4):
        total += probabilities[base]
        likeliest = base if probabilities[base] > probabilities[likeliest] else likeliest
    for base in range(4):
        probabilities[base] /= total
    state[0], state[1], state[2] = (likeliest + 1) * (probabilities[likeliest] > _FIRM_ADVICE), age, change
