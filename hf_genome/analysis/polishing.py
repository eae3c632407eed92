"""One window's consensus by partial order alignment, and the errors left in it."""

import functools
from collections.abc import Sequence

import numpy as np
import spoa

from hf_genome.analysis.read_windows import GAP, Window

DRAFT_READS = 10

_GLOBAL = 1
_RACON_SCORES = {"m": 3, "n": -5, "g": -4, "e": -4, "q": -4, "c": -4}
_MINIMAP2_SCORES = {"m": 2, "n": -4, "g": -6, "e": -2, "q": -25, "c": -1}  # Those of map-ont.
# With these around each read, one that lacks the first bases, or all, votes against them. Otherwise spoa
# keeps whatever any read has at an end, and ignores an empty read.
_START, _END = "^", "$"


def assess_window(window: Window, coverages: Sequence[int]) -> np.ndarray:
    """A row for each coverage that the window reaches, and then one for all its reads.

    Each has the reads used, matches, mismatches, insertions and deletions.
    """

    @functools.cache
    def polish(depth: int) -> str:
        reads = window.reads[:depth]
        # A graph that starts from a noisy read splits the true path, and keeps errors at any depth.
        return _consensus([polish(DRAFT_READS), *reads] if depth > DRAFT_READS else reads)

    count = functools.cache(functools.partial(_count_errors, window))
    depths = [*(coverage for coverage in coverages if coverage <= len(window.reads)), len(window.reads)]
    return np.array([(depth, *count(polish(depth))) for depth in depths])


def _consensus(reads: list[str]) -> str:
    if len(reads) == 1:
        return reads[0]
    marked = [_START + read + _END for read in reads]
    # Near the end, spoa's heaviest path would follow one read's long insertion.
    support = len(reads) // 3 + 1
    consensus, _ = spoa.poa(marked, _GLOBAL, genmsa=False, min_coverage=support, **_RACON_SCORES)
    return consensus.replace(_START, "").replace(_END, "")


def _count_errors(window: Window, consensus: str) -> tuple[int, ...]:
    """spoa moves a gap to the left of a repeat, as minimap2 does, so just one window counts it."""
    rows = [window.truth, consensus]
    if consensus != window.truth:
        aligned = spoa.poa([row + _END for row in rows], _GLOBAL, **_MINIMAP2_SCORES)[1]
        rows = [row.replace(_END, "-") for row in aligned]
    truth, called = (np.frombuffer(row.encode(), np.uint8) for row in rows)
    has_truth, has_call = truth != GAP, called != GAP
    position = np.cumsum(has_truth) - has_truth  # An insertion goes with the base after it.
    is_own = (position >= window.scored.start) & (position < window.scored.stop)
    counted = is_own & (truth != ord("N")) & (called != ord("N"))
    paired = has_truth & has_call
    kinds = paired & (truth == called), paired & (truth != called), has_call & ~paired, has_truth & ~paired
    return tuple(int((kind & counted).sum()) for kind in kinds)
