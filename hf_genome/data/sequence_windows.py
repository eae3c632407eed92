"""A character model's examples: windows of a genome, from both strands."""

from collections.abc import Sequence

import numpy as np
import torch

from hf_genome.data.batches import POOL_BATCHES, Batch
from hf_genome.data.corpus import Stretches
from hf_genome.dna import encode
from hf_genome.errors import InputError


class SequenceWindows:
    def __init__(self, stretches: Stretches, bases: int) -> None:
        self.stretches, self.bases = stretches, bases
        self._ends = np.cumsum((stretches.sizes - bases + 1).clip(0))
        if not self._ends[-1]:
            path = stretches.contigs[0].genome.path
            raise InputError(f"{path}: has no {bases} bases in a row without a gap. Lower --sequence_length.")

    def draw(self, random: np.random.Generator, count: int) -> torch.Tensor:
        """[count, bases]. Every window is equally likely."""
        places = random.integers(self._ends[-1], size=count)
        rows = self._ends.searchsorted(places, "right")
        stops = self.stretches.stop[rows] - (self._ends[rows] - 1 - places)
        windows = zip(
            self.stretches.contig[rows].tolist(), stops.tolist(), random.random(count) < 0.5, strict=True
        )
        text = "".join(self.stretches.fetch(at, stop - self.bases, stop, flip) for at, stop, flip in windows)
        return torch.from_numpy(encode(text).astype(np.int64)).view(count, self.bases)

    def pool(self, random: np.random.Generator, batch_size: int) -> list[Batch]:
        return [_batch(self.draw(random, batch_size)) for _ in range(POOL_BATCHES)]


class FixedWindows(torch.utils.data.TensorDataset):
    def __getitems__(self, indices: Sequence[int]) -> Batch:
        return _batch(self.tensors[0][list(indices)])


def _batch(codes: torch.Tensor) -> Batch:
    return {"input_ids": codes, "labels": codes}
