"""The DNA alphabet."""

BASES = "ACGT"
CTC_LABELS = "N" + BASES  # Label 0 is the CTC blank.

_COMPLEMENTS = str.maketrans("ACGTacgt", "TGCAtgca")


def reverse_complement(sequence: str) -> str:
    return sequence.translate(_COMPLEMENTS)[::-1]
