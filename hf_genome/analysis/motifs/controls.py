"""What a motif is tested against, and what keeps the test from meeting the same sequence twice."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hf_genome.dna import UNKNOWN_CODE

WORD_BASES = 24
REPEATED_SHARE = 1 / 3  # Of its words. Less may be an adapter that all sequences have.

_PLACE_VALUES = 4 ** np.arange(WORD_BASES, dtype=np.int64)


def dinucleotide_shuffle(codes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Uniform among the sequences with the same ends and pairs of neighbours (Altschul and Erickson)."""
    first, last = int(codes[0]), int(codes[-1])
    following = [codes[1:][codes[:-1] == code] for code in range(UNKNOWN_CODE + 1)]
    # A walk uses every pair if the last step out of each letter leads on to the final one. These steps are
    # drawn by Wilson's loop-erased walks.
    exits, reached = dict[int, int](), {last}
    for start in np.unique(codes).tolist():
        code = start
        while code not in reached:
            exits[code] = int(random.integers(len(following[code])))
            code = int(following[code][exits[code]])
        while start not in reached:
            reached.add(start)
            start = int(following[start][exits[start]])
    stacks = []
    for code, own in enumerate(following):
        steps = own.tolist()
        final = [steps.pop(exits[code])] if code in exits else []
        random.shuffle(steps)
        stacks.append(final + steps)
    walk = [first]
    for _ in range(len(codes) - 1):
        walk.append(stacks[walk[-1]].pop())
    return np.array(walk, np.uint8)


def are_novel(sequences: Iterable[np.ndarray]) -> np.ndarray:
    """False for copies and overlaps of an earlier one, on either strand, as pooled peak files have."""
    seen, novel = set[int](), []
    for codes in sequences:
        size = min(WORD_BASES, len(codes))
        windows = sliding_window_view(codes, size)
        windows, values = windows[(windows != UNKNOWN_CODE).all(1)], _PLACE_VALUES[:size]
        words = set(np.minimum(windows @ values, (3 - windows) @ values[::-1]).tolist())
        novel.append(len(words & seen) < REPEATED_SHARE * len(words))
        seen |= words
    return np.array(novel, bool)


def matched_lengths(
    first: Sequence[np.ndarray], second: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Both sets, cut around their middles to one spread of lengths. Longer ones match more by chance."""

    def cut(own: Sequence[np.ndarray], other: Sequence[np.ndarray]) -> list[np.ndarray]:
        ranks = (np.arange(len(own)) + 0.5) / len(own)
        limits = np.sort([len(codes) for codes in other])[(ranks * len(other)).astype(int)]
        pairs = zip(sorted(own, key=len), limits, strict=True)
        return [codes[max(len(codes) - limit, 0) // 2 :][:limit] for codes, limit in pairs]

    return cut(first, second), cut(second, first)
