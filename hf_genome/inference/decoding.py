"""From a batch's posteriors to its reads' bases, qualities and moves."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from hf_genome.dna import CTC_LABELS
from hf_genome.kernels.beam_search import Path
from hf_genome.signals.basecall import Basecall, move_table, qualities_from_confidence

_LETTERS = np.frombuffer(CTC_LABELS.encode(), np.uint8)


class Posteriors(NamedTuple):
    """`frames` has the start and stop in `probabilities` [frames, 5] of each call that is not skipped.

    `calibration` is the network's scale and bias for qualities.
    """

    calls: list[Basecall]
    probabilities: Tensor
    frames: np.ndarray
    calibration: tuple[float, float]


def fill_calls(batch: Posteriors, path: Path, quality_gains: np.ndarray | float = 0.0) -> list[Basecall]:
    """`quality_gains` are Phred points to add, for each base of the path."""
    starts_base = path.emitted > 0
    base_frames = np.flatnonzero(starts_base)
    letters = _LETTERS.take(path.emitted.take(base_frames)).tobytes().decode("ascii")
    scale, bias = batch.calibration
    qualities = qualities_from_confidence(path.confidence.take(base_frames), scale, bias + quality_gains)
    called = (call for call in batch.calls if not call.skipped)
    places = np.hstack([batch.frames, base_frames.searchsorted(batch.frames)]).tolist()
    for call, (first_frame, last_frame, first, last) in zip(called, places, strict=True):
        call.moves = move_table(starts_base[first_frame:last_frame], call.samples // call.stride)
        last = min(last, first + len(call.moves))
        call.sequence, call.qualities = letters[first:last], qualities[first:last].copy()
        call.skipped = "" if call.sequence else "no bases"
    return batch.calls
