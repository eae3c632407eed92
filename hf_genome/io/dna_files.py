"""Sequence files that must hold DNA."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hf_genome.dna import UNKNOWN_CODE, encode
from hf_genome.errors import InputError
from hf_genome.io.sequences import read_sequences

MOST_OTHER_LETTERS = 0.1  # Of those that are not N. Ambiguity codes are far rarer; U and amino acids are not.
JUDGED_LETTERS = 10_000
NAMES_SHOWN = 3


class DnaFiles:
    """Iterates over their sequences. A file of another alphabet, or without a known base, is refused."""

    def __init__(self, paths: Sequence[Path]) -> None:
        if missing := next((path for path in paths if not path.exists()), None):
            raise InputError(f"{missing}: no such file.")
        self.paths, self.bases = paths, 0

    def __iter__(self) -> Iterator[str]:
        for path in self.paths:
            known = others = 0
            for record in read_sequences(path):
                own = int(np.count_nonzero(encode(record.sequence) != UNKNOWN_CODE))
                known, others = known + own, others + len(record.sequence) - own - record.sequence.count("N")
                if known + others >= JUDGED_LETTERS:
                    _check_alphabet(path, known, others)
                yield record.sequence
            _check_alphabet(path, known, others)
            self.bases += known

    def describe(self) -> str:
        more = f" and {len(self.paths) - NAMES_SHOWN} more" * (len(self.paths) > NAMES_SHOWN)
        return f"{self.bases:,} bases of {', '.join(path.name for path in self.paths[:NAMES_SHOWN])}{more}"


def _check_alphabet(path: Path, known: int, others: int) -> None:
    if others > MOST_OTHER_LETTERS * (known + others):
        raise InputError(
            f"{path}: {others / (known + others):.0%} of its letters are not A, C, G, T or N. "
            "It must hold DNA, not protein or RNA."
        )
    if not known:
        raise InputError(f"{path}: has no usable bases: none is A, C, G or T.")
