"""Candidate sites of one read."""

from dataclasses import dataclass

import numpy as np

NOWHERE = -1


@dataclass(eq=False)
class Sites:
    """In read direction. Positions are 0-based, and `NOWHERE` if they do not apply.

    read_pos: in the as-sequenced basecall. A reference site has none where the read has another base.
    ref_pos: of the modified base itself, so on the minus strand a CpG's is its second position.
    near_ends, wrong_length: how many other sites had no usable window.
    """

    read_pos: np.ndarray
    ref_pos: np.ndarray
    near_ends: int
    wrong_length: int
    probability: np.ndarray

    def __len__(self) -> int:
        return len(self.read_pos)
