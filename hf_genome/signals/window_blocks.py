"""The loop that cuts windows into blocks. It is apart so that Numba is imported only when it runs."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def cut_blocks(
    signal: np.ndarray,
    base_starts: np.ndarray,
    read_positions: np.ndarray,
    firsts: np.ndarray,
    lengths: np.ndarray,
    block_size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block belongs to the base that holds its middle sample, so any stride of moves will do."""
    rows = lengths.sum()
    blocks = np.empty((rows, block_size), np.float32)
    reference_index, query_index = np.empty(rows, np.int16), np.empty(rows, np.int16)
    row = 0
    for window, first in enumerate(firsts):
        place, read_base = first, read_positions[first]
        sample = base_starts[read_base]
        for _ in range(lengths[window]):
            while base_starts[read_base + 1] <= sample + block_size // 2:
                read_base += 1
            while read_positions[place + 1] <= read_base:
                place += 1
            reference_index[row], query_index[row] = place - first, read_base - read_positions[first]
            for offset in range(block_size):
                blocks[row, offset] = signal[sample + offset]
            sample += block_size
            row += 1
    return blocks, reference_index, query_index
