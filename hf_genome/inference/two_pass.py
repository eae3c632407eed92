"""`--lm run`: call every read, count the calls, and decode each read again with what the others say."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from hf_genome.dna import encode
from hf_genome.errors import InputError
from hf_genome.inference.decoding import Posteriors, fill_calls
from hf_genome.inference.fusion import Fusion, quality_gains
from hf_genome.inference.fusion_options import RUN_MODEL, FusionOptions
from hf_genome.inference.runtime import Lanes, Runtime
from hf_genome.inference.spool import FirstCall, Spool, compact, expand
from hf_genome.inference.stages import Stages
from hf_genome.kernels.beam_search import DEFAULT_BEAM_SIZE, beam_search, fused_search
from hf_genome.kernels.beam_search.cpu import Search
from hf_genome.models.language_model import run_model
from hf_genome.models.language_model.run_model import RunModel
from hf_genome.signals.basecall import Basecall, error_rates, mean_error_rate, qualities_from_confidence

BEAM_SIZE, CUT, MARGIN = 32, 1e-4, 1e-7
# A read overlaps others if they share this much of it, besides an adapter's worth. Chance gives under 0.1%.
LEAST_SHARE, ADAPTER_BASES = 0.01, 40
ENOUGH_SHARE = 0.15  # However short the read.
SPOOLS = 4  # A run that overflows the table is taken in turns, and its last turn counts some earlier spools.
PROBED_BASES = 1_000_000
LEAST_FOUND = 1 / 3  # Of the error-free seeds, in a full table. At 8x coverage, nearly all are.
SHARED_ERRORS = 0.7  # Times the square of the run's error rate. Fitted along with QUALITY_WEIGHT.

Batch = list[FirstCall]
# Its worker empties it. A stage keeps its last item, which would hold one table while the next is filled.
Box = list[tuple[Batch, RunModel]]


class TwoPass(Fusion):
    holds_reads_back = True

    def __init__(self, options: FusionOptions, folder: Path | None = None) -> None:
        scoring = options.scoring(run_model.SCORING)
        self._is_off = not (scoring.alpha or scoring.beta)
        self._first_width = options.beam_size if self._is_off and options.beam_size else DEFAULT_BEAM_SIZE
        width = self._first_width if self._is_off else options.beam_size or BEAM_SIZE
        origin = "counted from the run's other reads of the same barcode"
        super().__init__(RUN_MODEL, origin, Search(width, CUT, scoring, MARGIN, recombines=True))
        self.memory_bytes, self.folder = options.memory_bytes, folder

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"memory_bytes": self.memory_bytes}

    def check_genome_size(self, path: Path, bases: int) -> None:
        if bases > run_model.largest_genome(self.memory_bytes):
            raise InputError(
                f"{path}: has {bases / 1e6:,.4g} Mb or more, and {self._limit()} If the reads cover only "
                "a part of it, give that part as the reference."
            )

    def _limit(self) -> str:
        megabases = run_model.largest_genome(self.memory_bytes) / 1e6
        return (
            f"--lm run takes genomes up to {megabases:,.4g} Mb in its {self.memory_bytes / 1e9:.3g} GB. "
            "Raise --lm-memory, or leave out --lm."
        )

    def decode(
        self, stages: Stages, batches: Iterable[Posteriors], runtime: Runtime
    ) -> Iterator[list[Basecall]]:
        lanes = Lanes(runtime)
        called = stages.map(lambda batch: self._first_pass(batch, lanes), batches, runtime.helper_workers)
        if self._is_off:
            return ([first.call for first in batch] for batch in called)
        return stages.map(lambda box: self._second_pass(*box.pop()), self._counted(called), runtime.threads)

    def _first_pass(self, batch: Posteriors, lanes: Lanes) -> Batch:
        with lanes.enter():
            path, levels = (
                beam_search(batch.probabilities, batch.frames, self._first_width),
                compact(batch.probabilities),
            )
        spans = iter(batch.frames.tolist())
        own_frames = [slice(0) if call.skipped else slice(*next(spans)) for call in batch.calls]
        firsts = []
        for call, frames in zip(fill_calls(batch, path), own_frames, strict=True):
            confidence = path.confidence[frames][path.emitted[frames] > 0][: len(call.sequence)]
            firsts.append(FirstCall(call, 0, run_model.grades(confidence), levels[frames], batch.calibration))
        return firsts

    def _counted(self, batches: Iterable[Batch]) -> Iterator[Box]:
        """Each batch again, once the model that it is to be decoded with is complete."""
        spools, waiting, is_first_turn, numbers = deque[Spool](), 0, True, itertools.count()
        try:
            with tqdm(desc="First pass", unit=" reads", disable=None, leave=False) as progress:
                for batch in batches:
                    if not spools or spools[-1].bases >= run_model.capacity(self.memory_bytes) / SPOOLS:
                        if waiting == SPOOLS:
                            yield from self._turn(spools, waiting, checks_coverage=is_first_turn)
                            waiting, is_first_turn = 0, False
                        if len(spools) == SPOOLS:
                            spools.popleft().close()
                        spools.append(Spool(self.folder))
                        waiting += 1
                    spools[-1].write([first._replace(number=next(numbers)) for first in batch])
                    progress.update(len(batch))
            yield from self._turn(spools, waiting, checks_coverage=False)
        finally:
            for spool in spools:
                spool.close()

    def _turn(self, spools: deque[Spool], waiting: int, checks_coverage: bool) -> Iterator[Box]:
        bases = sum(spool.bases for spool in spools)
        model = RunModel(bases, self.memory_bytes)
        for call, number, grades in itertools.chain.from_iterable(spool.calls() for spool in spools):
            model.add(number, call.info.barcode, encode(call.sequence), grades)
            if call.sequence:
                model.error_rate += mean_error_rate(call.qualities) * len(call.sequence) / bases
        if checks_coverage:
            self._refuse_thin_coverage(model, spools[-1])
        for spool in list(spools)[len(spools) - waiting :]:
            for batch in spool.take_batches():
                yield [(batch, model)]

    def _refuse_thin_coverage(self, model: RunModel, spool: Spool) -> None:
        """Without a reference, this is the first sign of a genome's size."""
        bases, found, error_free = 0, 0, 0.0
        for call, number, _ in spool.calls():
            if call.sequence and bases < PROBED_BASES:
                bases += len(call.sequence)
                found += run_model.shared_bases(
                    model.without(number, call.info.barcode), encode(call.sequence)
                )
                error_free += len(call.sequence) * (1 - mean_error_rate(call.qualities)) ** (
                    model.seed_bases + 1
                )
        if found < LEAST_FOUND * error_free:
            raise InputError(f"the reads that fill the table hardly overlap, and {self._limit()}")

    def _second_pass(self, batch: Batch, model: RunModel) -> list[Basecall]:
        for call, number, _, levels, calibration in batch:
            table, bases = model.without(number, call.info.barcode), len(call.sequence)
            needed = min(ADAPTER_BASES + LEAST_SHARE * bases, ENOUGH_SHARE * bases)
            if run_model.shared_bases(table, encode(call.sequence)) > needed:
                read = Posteriors([call], expand(levels), np.array([[0, len(levels)]]), calibration)
                path = fused_search(read.probabilities, read.frames, self.search, table)
                gains = quality_gains(path, read.frames, table, self.search.scoring)
                fill_calls(read, path, gains)
                _allow_for_shared_errors(call, gains[: len(call.sequence)], model.error_rate)
        return [first.call for first in batch]


def _allow_for_shared_errors(call: Basecall, gains: np.ndarray, error_rate: float) -> None:
    """Reads agree on their network's systematic errors too, and a weaker network makes far more of them."""
    reliance = (1 - 10 ** (gains / -10)).clip(0)
    errors = error_rates(call.qualities) + SHARED_ERRORS * error_rate**2 * reliance
    call.qualities = qualities_from_confidence(1 - errors, 1, 0)
