"""The DNA alphabet."""

import numpy as np

BASES = "ACGT"
CTC_LABELS = "N" + BASES  # Label 0 is the CTC blank.
UNKNOWN_CODE = len(BASES)

IUPAC = {
    **{base: base for base in BASES},
    **{"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"},
    **{"B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT"},
}

_COMPLEMENTS = str.maketrans("ACGTacgt", "TGCAtgca")
_CODES = bytes(BASES.find(chr(byte).upper()[0]) % 5 if byte < 128 else UNKNOWN_CODE for byte in range(256))


def reverse_complement(sequence: str) -> str:
    return sequence.translate(_COMPLEMENTS)[::-1]


def encode(sequence: str) -> np.ndarray:
    """A, C, G and T in either case as 0 to 3, and anything else as `UNKNOWN_CODE`."""
    return np.frombuffer(sequence.encode("ascii", "replace").translate(_CODES), np.uint8)


def decode(codes: np.ndarray) -> str:
    return np.frombuffer(f"{BASES}N".encode(), np.uint8).take(codes).tobytes().decode("ascii")


def opposite_strand(codes: np.ndarray) -> np.ndarray:
    """Of codes with no unknown base."""
    return 3 - codes[::-1]


def find_motif(codes: np.ndarray, motif: str) -> np.ndarray:
    """Where each occurrence of an IUPAC `motif` starts in an encoded sequence. They may overlap."""
    starts = max(len(codes) - len(motif) + 1, 0)
    matches = np.ones(starts, bool)
    for offset, letter in enumerate(motif):
        shifted = codes[offset : offset + starts]
        matches &= np.logical_or.reduce([shifted == BASES.index(base) for base in IUPAC[letter]])
    return np.flatnonzero(matches)
