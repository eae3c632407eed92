"""The result of basecalling one read."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hf_genome.signals.normalise import Scaling
from hf_genome.signals.read import ReadInfo

LOWEST_QUALITY, HIGHEST_QUALITY = 1, 50
LEADER_BASES = 60  # Mostly adapter, so Dorado leaves them out of a read's mean quality.

_ERROR_RATES = 10 ** (np.arange(256) / -10)


@dataclass(eq=False)
class Basecall:
    """`qualities` are Phred scores. `moves` has a flag for each `stride` samples, set where a base starts.

    A read that was not called has the reason in `skipped`, and no bases.
    """

    info: ReadInfo
    samples: int
    stride: int
    scaling: Scaling | None = None
    skipped: str = ""
    sequence: str = ""
    qualities: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    moves: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    normalisation: str = "med_mad"

    @property
    def quality_string(self) -> str:
        return (self.qualities + 33).tobytes().decode("ascii")

    @property
    def seconds(self) -> float:
        return self.samples / self.info.run.sample_rate

    @cached_property
    def mean_quality(self) -> float:
        rated = self.qualities[LEADER_BASES:] if len(self.qualities) > LEADER_BASES else self.qualities
        return phred(mean_error_rate(rated))


def phred(error_rate: float) -> float:
    return float(-10 * np.log10(error_rate))


def error_rates(qualities: np.ndarray) -> np.ndarray:
    return _ERROR_RATES.take(qualities)


def mean_error_rate(qualities: np.ndarray) -> float:
    return float(error_rates(qualities).sum() / len(qualities))


def qualities_from_confidence(confidence: np.ndarray, scale: float, bias: float | np.ndarray) -> np.ndarray:
    """Phred scores for the decoder's probabilities, corrected by a model's linear calibration."""
    scores = -10 * np.log10(np.maximum(1 - confidence, 1e-4)) * scale + bias
    return scores.round().clip(LOWEST_QUALITY, HIGHEST_QUALITY).astype(np.uint8)


def move_table(starts_base: np.ndarray, blocks: int) -> np.ndarray:
    """Flags for `blocks` whole strides, as Dorado's readers expect.

    The network has one more frame if samples are left over. A base there moves to the nearest free block.
    """
    moves = starts_base[:blocks].astype(np.uint8)
    if starts_base[blocks:].any():
        moves[np.flatnonzero(moves == 0)[-1:]] = 1
    return moves
