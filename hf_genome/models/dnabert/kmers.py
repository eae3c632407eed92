"""DNABERT's token ids in NumPy, for training and scans. They equal the tokenizer's."""

import numpy as np

from hf_genome.dna import BASES, UNKNOWN_CODE

SPECIAL_TOKENS = "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"
PAD, UNK, CLS, SEP, MASK = range(len(SPECIAL_TOKENS))
FIRST_KMER = len(SPECIAL_TOKENS)
KMER_SIZES = range(3, 7)
VOCABULARY_ORDER = "ATCG"

# From the package's codes to digits. An unknown base's is so large that it marks every k-mer that holds it.
_DIGITS = np.array([*map(VOCABULARY_ORDER.index, BASES), 4 ** max(KMER_SIZES)], np.int32)
assert len(_DIGITS) == UNKNOWN_CODE + 1


def vocabulary_size(k: int) -> int:
    return FIRST_KMER + 4**k


def kmer_ids(codes: np.ndarray, k: int) -> np.ndarray:
    """[..., bases] from `dna.encode` to [..., bases - k + 1] int32. A k-mer with an unknown base is UNK."""
    digits, count = _DIGITS.take(codes), max(codes.shape[-1] - k + 1, 0)
    values = digits[..., :count].copy()
    for offset in range(1, k):
        values <<= 2
        values += digits[..., offset : offset + count]
    return np.where(values < 4**k, values + FIRST_KMER, UNK)


def input_ids(codes: np.ndarray, k: int) -> np.ndarray:
    """`kmer_ids` between CLS and SEP, as int64."""
    kmers = kmer_ids(codes, k)
    ids = np.empty((*kmers.shape[:-1], kmers.shape[-1] + 2), np.int64)
    ids[..., 0], ids[..., 1:-1], ids[..., -1] = CLS, kmers, SEP
    return ids


def kmer_codes(k: int) -> np.ndarray:
    """[4 ** k, k]: the bases of each k-mer in the order of their ids, as `dna.encode` gives them."""
    return np.argsort(_DIGITS).astype(np.uint8)[np.indices((4,) * k).reshape(k, -1).T]


def centre_kmers(bases: int, k: int) -> np.ndarray:
    """For each base, the k-mer that stands for it: the one centred on it, or near an end the nearest."""
    return (np.arange(bases) - (k - 1) // 2).clip(0, bases - k)
