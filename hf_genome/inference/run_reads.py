"""Takes each read through basecalling, alignment and methylation calling while its signal is in memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pysam

from hf_genome.errors import InputError
from hf_genome.inference.basecall_job import BasecallInput
from hf_genome.inference.methylation_input import ReadToCall, grouped
from hf_genome.inference.methylation_job import add_calls, with_program
from hf_genome.inference.run_summary import RunTally
from hf_genome.inference.stages import Stages
from hf_genome.io.basecall_writers import basecall_records
from hf_genome.io.modification_writer import Modification
from hf_genome.io.reference import Reference
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.read import SignalRead

if TYPE_CHECKING:
    from hf_genome.inference.basecalling import Basecaller
    from hf_genome.inference.fusion import Fusion
    from hf_genome.inference.methylation import MethylationCaller


@dataclass(frozen=True)
class Callers:
    basecaller: "Basecaller"
    methylation: "MethylationCaller"
    beam_size: int
    fusion: "Fusion | None" = None


class OnePass:
    def __init__(
        self, source: BasecallInput, callers: Callers, reference: Reference | None, command: str
    ) -> None:
        self._source, self._callers, self._reference = source, callers, reference
        basecaller, methylation = callers.basecaller, callers.methylation
        self.on_reference = reference is not None and methylation.extractor.anchoring != "read"
        self._provenance = source.provenance(basecaller, callers.fusion, command)
        text = self._provenance.header(reference.contigs if reference else {})
        self.header = with_program(pysam.AlignmentHeader.from_text(text), methylation.describe(), command)

    def records(self, stages: Stages, tally: RunTally) -> Iterator[pysam.AlignedSegment]:
        """The finished records, in the order of the reads."""
        caller, runtime = self._callers.methylation, self._callers.basecaller.runtime
        workers = runtime.threads if self._reference else runtime.helper_workers
        prepared = stages.map(lambda pair: self._prepare(*pair), self._basecalls(stages, tally), workers)
        # The groups are those of `call-methylation`, so that even rounding errors are the same.
        groups = grouped((item for items in prepared for item in items), caller.group_samples)
        modification = Modification(caller.extractor.base, caller.extractor.modification_code)
        for item in caller.run(stages, groups):
            assert item.record is not None
            add_calls(item, modification)
            tally.add_record(item.record, item.outcome)
            yield item.record

    def _basecalls(self, stages: Stages, tally: RunTally) -> Iterator[tuple[Basecall, np.ndarray]]:
        """The basecaller gives one result for each read, in order, so signals wait for theirs in a queue.

        The run model gives none until it has seen all reads, so with it the signals are read again.
        """
        callers, waiting = self._callers, deque[np.ndarray]()
        again = self._source.signals() if callers.fusion and callers.fusion.holds_reads_back else None

        def remembered(reads: Iterable[SignalRead]) -> Iterator[SignalRead]:
            for read in reads:
                waiting.append(read.signal)
                yield read

        def paired(calls: Iterable[Basecall]) -> Iterator[tuple[Basecall, np.ndarray]]:
            for call in calls:
                signal = waiting.popleft() if again is None else _same_signal(again, call)
                tally.add_basecall(call)
                if not call.skipped:
                    yield call, signal

        reads = remembered(self._source.signals()) if again is None else self._source.signals()
        calls = callers.basecaller.run(stages, reads, callers.beam_size, callers.fusion)
        return paired(self._source.counted(calls, tally.reads))

    def _prepare(self, call: Basecall, signal: np.ndarray) -> list[ReadToCall]:
        """The read's own record, and then its supplementary ones, which are not called."""
        hits = self._reference.align(call.sequence) if self._reference else []
        primary, *others = basecall_records(self.header, self._provenance, call, hits)
        item = ReadToCall(call.info.read_id, signal=signal, record=primary)
        with item.preparing():
            item.take_moves(primary, must_be_mapped=self.on_reference)
            if self._reference and self.on_reference:
                item.take_reference(self._reference.span(hits[0]))
        return [item, *(ReadToCall(call.info.read_id, record=record) for record in others)]


def _same_signal(reads: Iterator[SignalRead], call: Basecall) -> np.ndarray:
    read = next(reads, None)
    if read is None or (read.read_id, len(read.signal)) != (call.info.read_id, call.samples):
        raise InputError(f"{call.info.path}: changed while it was being called. Wait until it is complete.")
    return read.signal
