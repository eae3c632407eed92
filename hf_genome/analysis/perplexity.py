"""How well a language model predicts bases."""

import math

import numpy as np

from hf_genome.errors import InputError


class Perplexity:
    """Over all the bases added, so a long sequence counts for more. Guessing gives 4, or 2 bits."""

    def __init__(self) -> None:
        self.bases = 0
        self._total = 0.0

    def add(self, log_probabilities: np.ndarray) -> None:
        """Natural logarithms, one for each base. NaN marks a base that was not scored."""
        self._total += float(np.nansum(log_probabilities, dtype=np.float64))
        self.bases += int(np.count_nonzero(~np.isnan(log_probabilities)))

    @property
    def bits_per_base(self) -> float:
        if not self.bases:
            raise InputError("No base was scored, so there is no perplexity.")
        return -self._total / self.bases / math.log(2)

    @property
    def perplexity(self) -> float:
        return float(np.exp2(self.bits_per_base))
