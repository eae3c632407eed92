"""Tells DNA from other text."""

import itertools

from hf_genome.dna import IUPAC
from hf_genome.errors import InputError
from hf_genome.io.tables import shortened

AMBIGUOUS_SHARE = 0.1  # Of IUPAC codes other than N. Most amino acids' letters are such codes too.
_MISSING = {"", "NA", "NAN", "N/A", "#N/A", "NULL", "NONE"}
_WITHOUT_BASES = str.maketrans("", "", "ACGTN")


def check_dna(text: str, where: str) -> str:
    """The bases in upper case, with overlapping k-mers joined. `where` is as in "peaks.csv: line 3"."""
    words = text.upper().split()
    bases = "".join(words)
    if bases in _MISSING:
        raise InputError(f"{where} has an empty sequence. Fill it in, or remove it.")
    others = bases.translate(_WITHOUT_BASES)
    strays = sorted(set(others) - IUPAC.keys())
    if strays == ["U"] and "T" not in bases:
        raise InputError(f"{where} is RNA, not DNA. Replace U with T.")
    if strays or len(others) > max(AMBIGUOUS_SHARE * len(bases), 1):
        kind = "protein or other text" if bases.rstrip("*").isalpha() else "other text"
        raise InputError(
            f"{where} is not DNA but {kind}: {shortened(text)} has {(strays or others)[0]!r}. "
            "Sequences are A, C, G, T and N."
        )
    return _join_kmers(words, where) if len(words) > 1 else bases


def _join_kmers(words: list[str], where: str) -> str:
    """Words that do not overlap are blocks of one sequence, such as codons."""
    overlaps = [len(second) > 2 and first[1:] == second[:-1] for first, second in itertools.pairwise(words)]
    if all(overlaps):
        return words[0] + "".join(word[-1] for word in words[1:])
    if sum(overlaps) > len(overlaps) / 2:
        raise InputError(
            f"{where} has spaced k-mers, but number {overlaps.index(False) + 2} does not overlap the one "
            "before it. Give the bases without spaces."
        )
    return "".join(words)
