"""What one read can show at one position, as one byte.

Labels 0 to 3 are A, C, G and T without a call, on the strand being counted. Labels for calls are handed out
as the reads bring new modification codes.
"""

import threading
from typing import NamedTuple

import numpy as np

from hf_genome.dna import UNKNOWN_CODE
from hf_genome.io import bedmethyl

IGNORED = UNKNOWN_CODE
DELETED, FAILED, FIRST_CALL = range(IGNORED + 1, IGNORED + 4)
MOST_LABELS = 255  # One more than a label must still fit in a byte.


class Legend(NamedTuple):
    """How counts of labels become rows. Each code on each base has rows of its own."""

    codes: list[str]
    fields: np.ndarray  # [codes, labels]: the count that the label adds to, or -1.
    is_tested: np.ndarray  # [codes, labels]: whether the label is a call that could have been this code.


class Labels:
    """Any thread may use this."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._firsts: dict[tuple[int, tuple[str, ...]], int] = {}
        self.count = FIRST_CALL
        self.legend = self._make_legend()

    def first_for(self, base: int, codes: tuple[str, ...]) -> int | None:
        """The label for an unmodified call among `codes`, whose own follow it. None if none are left."""
        with self._lock:
            if (base, codes) not in self._firsts and self.count + 1 + len(codes) <= MOST_LABELS:
                self._firsts[base, codes] = self.count
                self.count += 1 + len(codes)
                self.legend = self._make_legend()
            return self._firsts.get((base, codes))

    def _make_legend(self) -> Legend:
        rows = sorted({(code, base) for base, codes in self._firsts for code in codes})
        fields = np.full((len(rows), self.count), bedmethyl.DIFFERENT, np.int64)
        fields[:, [IGNORED, DELETED, FAILED]] = -1, bedmethyl.DELETED, bedmethyl.FAILED
        is_tested = np.zeros(fields.shape, np.bool_)
        for row, (code, base) in enumerate(rows):
            fields[row, base] = bedmethyl.UNCALLED
            for (called_base, codes), first in self._firsts.items():
                if called_base == base:
                    labels = slice(first, first + 1 + len(codes))
                    fields[row, labels] = (
                        bedmethyl.CANONICAL,
                        *(
                            bedmethyl.MODIFIED if other == code else bedmethyl.OTHER_MODIFIED
                            for other in codes
                        ),
                    )
                    is_tested[row, labels] = code in codes
        return Legend([code for code, _ in rows], fields, is_tested)
