"""A simulated genome with something to learn for each of DNABERT's objectives."""

from pathlib import Path

import numpy as np

from hf_genome.dna import BASES, decode

DOMAINS, DOMAIN_WORDS = 1000, 128
DIALECTS, DIALECT_WORDS, WORD_BASES = 4, 4, 12
MUTATION_RATE = 0.02


def write_demonstration_genome(path: Path) -> Path:
    """Each domain strings together the words of one dialect.

    The words tell a hidden base, and the dialect tells whether two segments can be neighbours.
    """
    random = np.random.default_rng(0)
    words = random.integers(len(BASES), size=(DIALECTS, DIALECT_WORDS, WORD_BASES))
    dialects = random.integers(DIALECTS, size=(DOMAINS, 1))
    codes = words[dialects, random.integers(DIALECT_WORDS, size=(DOMAINS, DOMAIN_WORDS))].ravel()
    is_mutated = random.random(len(codes)) < MUTATION_RATE
    codes[is_mutated] = random.integers(len(BASES), size=is_mutated.sum())
    path.write_text(f">simulated\n{decode(codes)}\n")
    return path
