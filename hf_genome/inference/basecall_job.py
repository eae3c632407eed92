"""Basecalling from files to files."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from hf_genome.errors import InputError
from hf_genome.inference.stages import Stages
from hf_genome.inference.tally import Tally
from hf_genome.io.basecall_writers import basecall_writer, output_format
from hf_genome.io.dorado_tags import Provenance
from hf_genome.io.output import refuse_overwriting
from hf_genome.io.read_ids import read_id_list
from hf_genome.io.reference import Hit, Reference, check_reference_file
from hf_genome.io.sequencing_summary import summary_writer
from hf_genome.io.signal_files import find_signal_files, read_signals, survey_runs
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.chemistry import parse_chemistry
from hf_genome.signals.read import SignalRead

if TYPE_CHECKING:
    from hf_genome.inference.basecalling import Basecaller
    from hf_genome.inference.fusion import Fusion
    from hf_genome.models.signal_extractor import SignalFeatureExtractor


class BasecallInput:
    """Every input is opened on construction, so that a bad one is found before hours of calling.

    `outputs` are checked against the inputs first, as that is quicker.
    """

    def __init__(
        self,
        reads: Sequence[Path],
        reference: Path | None = None,
        read_ids: Path | None = None,
        max_reads: int | None = None,
        chemistry: str | None = None,
        outputs: Sequence[Path | None] = (),
    ) -> None:
        self.reads, self.reference, self.max_reads = reads, reference, max_reads
        self.chemistry = None if chemistry is None else parse_chemistry(chemistry)
        if reference is not None:
            check_reference_file(reference)
        self.files = find_signal_files(reads)
        self.paths = [file.path for file in self.files]
        if outputs:
            refuse_overwriting(outputs, [*self.paths, reference, read_ids])
        self.read_ids = None if read_ids is None else read_id_list(read_ids)

        self.groups, available = survey_runs(self.files)
        limits = available, max_reads, len(self.read_ids or ())
        self.expected_reads = min(filter(None, limits), default=0)

    def check_model(self, extractor: "SignalFeatureExtractor", which: str = "") -> None:
        """`which` names the model in a refusal, for a job that has several."""
        for (run, _), path in self.groups.items():
            extractor.check_run(run, f"{path}, with {which}" if which else path, self.chemistry)

    def load_reference(self, threads: int, fusion: "Fusion | None") -> Reference | None:
        if self.reference is None:
            return None
        return Reference(self.reference, threads, fusion.check_genome_size if fusion else None)

    def provenance(self, basecaller: "Basecaller", fusion: "Fusion | None", command: str) -> Provenance:
        description = " ".join(part.describe() for part in (basecaller, fusion) if part)
        return Provenance(basecaller.name, description, command, self.groups, fusion.name if fusion else "")

    def signals(self) -> Iterator[SignalRead]:
        return read_signals(self.paths, self.read_ids, self.max_reads, self.chemistry)

    def counted(self, calls: Iterable[Basecall], tally: Tally) -> Iterator[Basecall]:
        """`calls`, added to `tally` and shown as progress. Raises at their end if all were skipped."""
        unseen = set(self.read_ids or ())
        for call in tqdm(calls, total=self.expected_reads, unit=" reads", disable=None, leave=False):
            tally.add(call)
            unseen.discard(call.info.read_id.lower())
            yield call
        tally.absent = 0 if tally.reads == self.max_reads else len(unseen)
        if not tally.called:
            raise InputError(f"{self.reads[0]}: no read was called. {tally.describe_reads()}")


class BasecallJob(BasecallInput):
    def __init__(
        self,
        reads: Sequence[Path],
        output: Path | None,
        reference: Path | None = None,
        summary: Path | None = None,
        read_ids: Path | None = None,
        max_reads: int | None = None,
        chemistry: str | None = None,
    ) -> None:
        output_format(output, aligned=reference is not None)
        super().__init__(reads, reference, read_ids, max_reads, chemistry, [output, summary])
        self.output, self.summary = output, summary

    def run(
        self, basecaller: "Basecaller", beam_size: int | None, command: str, fusion: "Fusion | None" = None
    ) -> Tally:
        self.check_model(basecaller.extractor)
        threads = basecaller.runtime.threads
        reference, provenance = (
            self.load_reference(threads, fusion),
            self.provenance(basecaller, fusion, command),
        )

        tally = Tally()
        with contextlib.ExitStack() as stack:
            # The calls are opened last and so finished first: a summary never stands without them.
            summarise = self.summary and stack.enter_context(
                summary_writer(self.summary, reference is not None)
            )
            write = stack.enter_context(
                basecall_writer(self.output, provenance, reference.contigs if reference else {})
            )
            stages = stack.enter_context(Stages())
            calls = self.counted(basecaller.run(stages, self.signals(), beam_size, fusion), tally)
            for call, hits in _aligned(stages, calls, reference, threads):
                if not call.skipped:
                    write(call, hits)
                if summarise:
                    summarise(call, hits)
        return tally


def _aligned(
    stages: Stages, calls: Iterator[Basecall], reference: Reference | None, threads: int
) -> Iterator[tuple[Basecall, Sequence[Hit]]]:
    if reference is None:
        return ((call, ()) for call in calls)
    return stages.map(lambda call: (call, reference.align(call.sequence)), calls, threads)
