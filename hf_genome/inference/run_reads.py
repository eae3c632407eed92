"""Takes each read through basecalling, alignment and methylation calling while its signal is in memory."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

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
from hf_genome.io.record_writer import record_writer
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

    @property
    def can_use_reference(self) -> bool:
        return self.methylation.extractor.anchoring != "read"


@dataclass(eq=False, kw_only=True)
class CalledRead(ReadToCall):
    """`records` are the read's own and then its supplementary ones. A skipped read has none."""

    call: Basecall
    records: list[pysam.AlignedSegment]


class OnePass:
    def __init__(
        self, source: BasecallInput, callers: Callers, reference: Reference | None, command: str
    ) -> None:
        self._source, self._callers, self._reference = source, callers, reference
        self._on_reference = reference is not None and callers.can_use_reference
        self._provenance = source.provenance(callers.basecaller, callers.fusion, command)
        header = pysam.AlignmentHeader.from_text(
            self._provenance.header(reference.contigs if reference else {})
        )
        self._header = with_program(header, callers.methylation.describe(), command)

    def called_reads(self, stages: Stages, reads: Iterable[SignalRead]) -> Iterator[CalledRead]:
        """One for each of `reads`, in order."""
        caller, runtime = self._callers.methylation, self._callers.basecaller.runtime
        workers = runtime.threads if self._reference else runtime.helper_workers
        prepared = stages.map(lambda pair: self._prepare(*pair), self._basecalls(stages, reads), workers)
        return cast(Iterator[CalledRead], caller.run(stages, grouped(prepared, caller.group_samples)))

    @contextlib.contextmanager
    def writer(self, tally: RunTally, bam: Path) -> Iterator[Callable[[CalledRead], None]]:
        extractor = self._callers.methylation.extractor
        modification = Modification(extractor.base, extractor.modification_code)
        with record_writer(bam, self._header, is_draft=self._reference is not None) as write_record:

            def write(item: CalledRead) -> None:
                add_calls(item, modification)
                tally.add(item.call, item.records, item.outcome)
                for record in item.records:
                    write_record(record)

            yield write

    def _basecalls(
        self, stages: Stages, reads: Iterable[SignalRead]
    ) -> Iterator[tuple[Basecall, np.ndarray]]:
        """The basecaller gives one result for each read, in order, so signals wait for theirs in a queue.

        The run model gives none until it has seen all reads, so with it the signals are read again.
        """
        callers, waiting = self._callers, deque[np.ndarray]()
        again = self._source.signals() if callers.fusion and callers.fusion.holds_reads_back else None

        def remembered() -> Iterator[SignalRead]:
            for read in reads:
                waiting.append(read.signal)
                yield read

        calls = callers.basecaller.run(
            stages, remembered() if again is None else reads, callers.beam_size, callers.fusion
        )
        return ((call, waiting.popleft() if again is None else _same_signal(again, call)) for call in calls)

    def _prepare(self, call: Basecall, signal: np.ndarray) -> CalledRead:
        if call.skipped:
            return CalledRead(call.info.read_id, call=call, records=[])
        hits = self._reference.align(call.sequence) if self._reference else []
        records = list(basecall_records(self._header, self._provenance, call, hits))
        item = CalledRead(call.info.read_id, signal=signal, record=records[0], call=call, records=records)
        with item.preparing():
            item.take_moves(records[0], must_be_mapped=self._on_reference)
            if self._reference and self._on_reference:
                item.take_reference(self._reference.span(hits[0]))
        return item


def _same_signal(reads: Iterator[SignalRead], call: Basecall) -> np.ndarray:
    read = next(reads, None)
    if read is None or (read.read_id, len(read.signal)) != (call.info.read_id, call.samples):
        raise InputError(f"{call.info.path}: changed while it was being called. Wait until it is complete.")
    return read.signal
