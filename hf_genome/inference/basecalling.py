"""The streaming basecaller: group reads, normalise and pack them, score them, decode them.

One result comes out for each read, in input order, and it does not depend on the reads around it,
unless the run model is used. So a shard or a resumed run is only a different selection of reads.
"""

import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_genome.errors import InputError, UnusableReadError
from hf_genome.inference.decoding import Posteriors, fill_calls
from hf_genome.inference.engine import Engine
from hf_genome.inference.runtime import Lanes, Runtime
from hf_genome.inference.stages import Stages
from hf_genome.kernels.beam_search import DEFAULT_BEAM_SIZE, WIDEST_BEAM, WIDEST_GPU_BEAM, beam_search
from hf_genome.models.quartznet.features import QuartzNetFeatureExtractor
from hf_genome.models.quartznet.folded import FoldedQuartzNet
from hf_genome.models.quartznet.modeling import QuartzNetForCTC
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.packing import Window
from hf_genome.signals.read import ReadInfo, SignalRead

if TYPE_CHECKING:
    from hf_genome.inference.fusion import Fusion

logger = logging.getLogger(__name__)

BATCH_UNIT = 4096  # A batch size counts this many samples.
CPU_BATCH_SIZES = 4, 32  # Below the first, windows are mostly overlap. Above the second, nothing is gained.
GPU_BATCH_SIZES = 1, 384


class _Batch(NamedTuple):
    """`signal` holds the usable reads of `calls` end to end. `spans` has their starts and stops in it."""

    calls: list[Basecall]
    signal: Tensor
    spans: np.ndarray


class Basecaller(Engine):
    def __init__(
        self,
        model: QuartzNetForCTC,
        extractor: QuartzNetFeatureExtractor,
        runtime: Runtime,
        batch_size: int | None = None,
    ) -> None:
        super().__init__(model, runtime, batch_size)
        self.extractor, self._decoder_lanes = extractor, Lanes(runtime)
        with self._network_lanes.on_device():
            self.network = FoldedQuartzNet(model, runtime.device, runtime.precision)
        self.geometry = self.network.geometry
        self.batch_samples = (batch_size or self._fitting_batch_size()) * BATCH_UNIT
        # Kernels are compiled or loaded on first use. Here, that is done once and not in every worker's way.
        ramp = np.arange(BATCH_UNIT, dtype=np.float32) % 50
        list(self([SignalRead(info=ReadInfo("warm-up"), signal=ramp)]))

    def __call__(
        self, reads: Iterable[SignalRead], beam_size: int | None = None, fusion: "Fusion | None" = None
    ) -> Iterator[Basecall]:
        with Stages() as stages:
            yield from self.run(stages, reads, beam_size, fusion)

    def run(
        self,
        stages: Stages,
        reads: Iterable[SignalRead],
        beam_size: int | None,
        fusion: "Fusion | None" = None,
    ) -> Iterator[Basecall]:
        """Start calling as part of a longer job, which adds its own `stages` after these.

        A `fusion` has a beam size of its own.
        """
        width = DEFAULT_BEAM_SIZE if beam_size is None else beam_size
        if not 1 <= width <= WIDEST_BEAM:
            raise InputError(f"the beam size must be from 1 to {WIDEST_BEAM}, got {width}.")
        batches, runtime = self.posteriors(stages, reads), self.runtime
        if fusion is None:
            decoders = runtime.helper_workers if width <= WIDEST_GPU_BEAM else runtime.threads
            decoded = stages.map(lambda batch: self._decode(batch, width), batches, decoders)
        else:
            decoded = fusion.decode(stages, batches, runtime)
        return self._each_call(decoded)

    def posteriors(self, stages: Stages, reads: Iterable[SignalRead]) -> Iterator[Posteriors]:
        batches = stages.map(self._pack, self._group(self._checked(reads)), self.runtime.helper_workers)
        return self._joined(stages.map(self._score, self._windows(batches), self.runtime.network_workers))

    def _fitting_batch_size(self) -> int:
        fitting = self.runtime.activation_bytes_per_worker() / self.network.bytes_per_sample / BATCH_UNIT
        return int(np.clip(fitting, *(CPU_BATCH_SIZES if self.runtime.is_cpu else GPU_BATCH_SIZES)))

    def _checked(self, reads: Iterable[SignalRead]) -> Iterator[SignalRead]:
        accepted = None
        for read in reads:
            claim = read.info.run, read.chemistry
            if read.info.path is not None and not read.problem and claim != accepted:
                self.extractor.check_run(read.info.run, read.info.path, read.chemistry)
                accepted = claim
            yield read

    def _group(self, reads: Iterable[SignalRead]) -> Iterator[list[SignalRead]]:
        """Whole reads that fit one window, or a longer read alone."""
        # A core is efficient on little work, and small groups keep every core busy on a small input.
        share = 4 if self.runtime.is_cpu else 1
        group: list[SignalRead] = []
        room = 0
        for read in reads:
            footprint = self.geometry.footprint(len(read.signal))
            if footprint > room:
                if group:
                    yield group
                group, room = [], self.batch_samples // share - self.geometry.footprint(0)
            group.append(read)
            room -= footprint
        if group:
            yield group

    def _pack(self, reads: list[SignalRead]) -> _Batch:
        calls, usable = [], []
        for read in reads:
            call = Basecall(read.info, len(read.signal), self.geometry.stride, skipped=read.problem)
            calls.append(call)
            if not call.skipped:
                try:
                    call.scaling = self.extractor.scaling(read.signal)
                    call.normalisation = self.extractor.normalisation
                    usable.append((read.signal, call.scaling))
                except UnusableReadError as error:
                    call.skipped = error.reason
        spans, samples = self.geometry.lay_out([len(signal) for signal, _ in usable])
        packed = torch.empty(samples, dtype=torch.float32, pin_memory=self.runtime.is_cuda)
        array = packed.numpy()
        array.fill(np.nan)
        for (signal, scaling), (start, stop) in zip(usable, spans, strict=True):
            scaling.apply(signal, out=array[start:stop])
        return _Batch(calls, packed, spans)

    def _windows(self, batches: Iterable[_Batch]) -> Iterator[tuple[_Batch, Window]]:
        for batch in batches:
            length = len(batch.signal)
            for window in self.geometry.windows(0, length, self.batch_samples, length):
                yield batch, window

    def _score(self, item: tuple[_Batch, Window]) -> tuple[_Batch, Window, Tensor]:
        batch, window = item
        with self._network_lanes.enter():
            return batch, window, self._probabilities(batch.signal, window)

    def _probabilities(self, signal: Tensor, window: Window) -> Tensor:
        """[kept frames, 5]. After running out of memory, this and later batches are halved."""
        start, stop, keep_start, keep_stop = window
        try:
            scores = self.network(signal[start:stop].to(self.runtime.device, non_blocking=True))
            kept = scores[
                (keep_start - start) // self.geometry.stride : (keep_stop - start) // self.geometry.stride
            ]
            return kept.contiguous().exp()
        except torch.OutOfMemoryError:
            if keep_stop - keep_start <= BATCH_UNIT:
                raise
        # Outside the handler, so that the failed attempt's tensors have been released.
        half = -((keep_start - keep_stop) // 2)
        if max(half, BATCH_UNIT) < self.batch_samples:
            self.batch_samples = max(half, BATCH_UNIT)
            logger.warning("Out of memory. Going on with batches of %d samples.", self.batch_samples)
        halves = self.geometry.windows(keep_start, keep_stop, half, len(signal))
        return torch.cat([self._probabilities(signal, part) for part in halves])

    def _joined(self, scored: Iterable[tuple[_Batch, Window, Tensor]]) -> Iterator[Posteriors]:
        parts, calibration = [], (self.config.quality_scale, self.config.quality_bias)
        for batch, window, probabilities in scored:
            parts.append(probabilities)
            if window.keep_stop == len(batch.signal):
                if len(parts) > 1:
                    with self._decoder_lanes.enter():
                        probabilities = torch.cat(parts)
                yield Posteriors(
                    batch.calls, probabilities, -(-batch.spans // self.geometry.stride), calibration
                )
                parts = []

    def _decode(self, batch: Posteriors, beam_size: int) -> list[Basecall]:
        with self._decoder_lanes.enter():
            try:
                path = beam_search(batch.probabilities, batch.frames, beam_size)
            except torch.OutOfMemoryError:
                path = beam_search(batch.probabilities.cpu(), batch.frames, beam_size)
        return fill_calls(batch, path)

    def _each_call(self, decoded: Iterable[list[Basecall]]) -> Iterator[Basecall]:
        try:
            yield from itertools.chain.from_iterable(decoded)
        except FloatingPointError as error:
            raise self._not_a_number() from error
