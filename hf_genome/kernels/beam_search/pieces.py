"""Cuts reads into short pieces that a GPU can search side by side."""

import numpy as np
import torch
from torch import Tensor

PIECE_FRAMES = 384
CUT_CHOICES = 96  # A cut may come up to this many frames early, to find a confident blank.


def split_at_confident_frames(probabilities: Tensor, reads: np.ndarray, run_in: int) -> Tensor:
    """[pieces, 3]: where each piece's search starts, the first frame that it reports, and where it stops.

    `reads` is [reads, 2], of starts and stops. A search starts `run_in` frames early, so that a language
    model has its context by the cut. A read's cuts depend on that read alone.
    """
    counts = np.maximum(-((reads[:, 0] - reads[:, 1]) // PIECE_FRAMES), 1)
    read_start, read_stop = np.repeat(reads, counts, axis=0).T
    number = np.arange(len(read_start)) - np.repeat(np.cumsum(counts) - counts, counts)
    table = np.stack([read_start, read_stop, read_start + number * PIECE_FRAMES])
    start, stop, latest = torch.from_numpy(table).to(probabilities.device)

    is_first = latest == start
    choices = (latest[:, None] - torch.arange(CUT_CHOICES, device=latest.device)).clamp(
        0, len(probabilities) - 1
    )
    most_confident = latest - probabilities[:, 0][choices].argmax(1)
    cuts = torch.where(is_first, start, most_confident)
    stops = torch.where(is_first.roll(-1), stop, cuts.roll(-1))
    return torch.stack([torch.maximum(cuts - run_in, start), cuts, stops], dim=1)
