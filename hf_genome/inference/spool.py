"""Keeps first-pass calls and their posteriors on disk, in files that have no name and so never outlive us."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_genome.io.output import naming_write_errors
from hf_genome.signals.basecall import Basecall

LOG_STEP = 0.04  # A byte then reaches 4e-5 of the frame's best label, which is below the search's cut.
_RATIOS = np.append(np.exp(-LOG_STEP * np.arange(255)), 0).astype(np.float32)


def compact(probabilities: Tensor) -> np.ndarray:
    """Five bytes a frame: how far each label's logarithm lies below the best one's."""
    steps = (probabilities / probabilities.amax(1, keepdim=True)).clamp_(min=1e-9).log_().div_(-LOG_STEP)
    return steps.round_().clamp_(max=255).to(torch.uint8).cpu().numpy()


def expand(levels: np.ndarray) -> Tensor:
    ratios = _RATIOS.take(levels)
    return torch.from_numpy(ratios / np.einsum("ij->i", ratios)[:, None])


class FirstCall(NamedTuple):
    """`grades` and `levels` are the bases' confidence and the compact posteriors. A skipped read has none."""

    call: Basecall
    number: int
    grades: np.ndarray
    levels: np.ndarray
    calibration: tuple[float, float]


class Spool:
    """Calls can be read back without their posteriors, which are most of the bytes."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._batches, self.bases = folder or Path(tempfile.gettempdir()), 0, 0
        with naming_write_errors(self._folder):
            self._calls, self._levels = (tempfile.TemporaryFile(dir=self._folder) for _ in range(2))  # noqa: SIM115

    def write(self, batch: list[FirstCall]) -> None:
        with naming_write_errors(self._folder):
            pickle.dump([first[:3] for first in batch], self._calls)
            pickle.dump([first[3:] for first in batch], self._levels)
            self._calls.flush()
            self._levels.flush()
        self._batches += 1
        self.bases += sum(len(first.call.sequence) for first in batch)

    def calls(self) -> Iterator[tuple[Basecall, int, np.ndarray]]:
        return (first for batch in self._read(self._calls) for first in batch)

    def take_batches(self) -> Iterator[list[FirstCall]]:
        """Only once: the posteriors' space is then given back."""
        with self._levels:
            for calls, levels in zip(self._read(self._calls), self._read(self._levels), strict=True):
                yield [FirstCall(*first, *own) for first, own in zip(calls, levels, strict=True)]

    def close(self) -> None:
        for file in self._calls, self._levels:
            with contextlib.suppress(OSError):  # What could not be written has been reported.
                file.close()

    def _read(self, file: IO[bytes]) -> Iterator[Any]:
        file.seek(0)
        return (pickle.load(file) for _ in range(self._batches))
