"""Basecalling from files to files."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from hf_genome.inference.interrupts import stopping_at_once
from hf_genome.inference.job_record import JobRecord, input_settings, model_settings
from hf_genome.inference.results import FileResults
from hf_genome.inference.scale_out import carry_out
from hf_genome.inference.shards import Plan
from hf_genome.inference.stages import Result, Stages
from hf_genome.inference.tally import Tally
from hf_genome.inference.work import Work
from hf_genome.io.basecall_writers import basecall_writer, output_kind
from hf_genome.io.dorado_tags import Provenance
from hf_genome.io.output import refuse_overwriting
from hf_genome.io.read_ids import read_id_list
from hf_genome.io.reference import Hit, Reference, check_reference_file
from hf_genome.io.sequencing_summary import summary_writer
from hf_genome.io.signal_files import find_signal_files, read_signals, survey_runs
from hf_genome.io.signal_files.catalogue import Catalogue
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.chemistry import parse_chemistry, with_chemistry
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
        with stopping_at_once():
            return Reference(self.reference, threads, fusion.check_genome_size if fusion else None)

    def provenance(self, basecaller: "Basecaller", fusion: "Fusion | None", command: str) -> Provenance:
        description = " ".join(part.describe() for part in (basecaller, fusion) if part)
        return Provenance(basecaller.name, description, command, self.groups, fusion.name if fusion else "")

    def signals(self) -> Iterator[SignalRead]:
        return read_signals(self.paths, self.read_ids, self.max_reads, self.chemistry)

    def signals_left(self, job: JobRecord, tally: Tally) -> tuple[Iterator[SignalRead], int]:
        """The reads of the job's shard that are not done, and about how many they are.

        Listed ids that are in no file are counted in `tally`, by the first shard alone.
        """
        if job.shard.is_whole and not job.done:
            return self._noting_absent(tally), self.expected_reads
        catalogue = Catalogue(self.files, self.read_ids, self.max_reads)
        tally.absent = catalogue.absent if job.shard.number == 1 else 0
        numbers = job.shard.stretch(catalogue.ends)[job.done :]
        return iter(with_chemistry(catalogue.take(numbers), self.chemistry)), len(numbers)

    def _noting_absent(self, tally: Tally) -> Iterator[SignalRead]:
        unseen, reads = set(self.read_ids or ()), 0
        for reads, read in enumerate(self.signals(), 1):  # noqa: B007
            unseen.discard(read.read_id.lower())
            yield read
        tally.absent = 0 if reads == self.max_reads else len(unseen)

    def settings(
        self, command: str, basecaller: "Basecaller", beam_size: int, fusion: "Fusion | None"
    ) -> dict[str, Any]:
        return {
            **input_settings(
                command, self.files, self.reference, self.read_ids, self.max_reads, self.chemistry
            ),
            **model_settings("basecalling", basecaller),
            "--lm": fusion and ", ".join(f"{name} {value}" for name, value in fusion.settings().items()),
            "--beam-size": beam_size,
        }


def is_resumable(fusion: "Fusion | None") -> bool:
    """The run model's calls depend on all the reads, so they cannot be taken up halfway."""
    return not (fusion and fusion.holds_reads_back)


def with_progress(results: Iterable[Result], reads: int) -> Iterable[Result]:
    return tqdm(results, total=reads, unit=" reads", disable=None, leave=False)


class BasecallJob(BasecallInput):
    def __init__(
        self,
        reads: Sequence[Path],
        output: Path | None,
        plan: Plan,
        reference: Path | None = None,
        summary: Path | None = None,
        read_ids: Path | None = None,
        max_reads: int | None = None,
        chemistry: str | None = None,
    ) -> None:
        self.plan = plan
        self.results = FileResults(output, output_kind(output, aligned=reference is not None), summary, Tally)
        self.results.check(plan)
        super().__init__(reads, reference, read_ids, max_reads, chemistry, [output, summary])

    def run(self, basecaller: "Basecaller", beam_size: int, command: str, fusion: "Fusion | None") -> str:
        """Gives the closing lines."""
        self.check_model(basecaller.extractor)
        threads, provenance = basecaller.runtime.threads, self.provenance(basecaller, fusion, command)

        def call(work: Work) -> None:
            reference, tally = self.load_reference(threads, fusion), work.resumed(Tally())
            reads, count = self.signals_left(work.record, tally)
            writer = functools.partial(
                calls_writer, provenance, reference.contigs if reference else {}, tally
            )
            with Stages() as stages:
                calls = _aligned(stages, basecaller.run(stages, reads, beam_size, fusion), reference, threads)
                work.write(with_progress(calls, count), writer, tally, is_resumable(fusion))

        notes = {"input": str(self.reads[0]), "command": command}
        job = JobRecord(self.settings("basecall", basecaller, beam_size, fusion), notes)
        return carry_out(job, self.plan, self.results, call)


@contextlib.contextmanager
def calls_writer(
    provenance: Provenance,
    contigs: Mapping[str, int],
    tally: Tally,
    output: Path,
    summary: Path | None = None,
) -> Iterator[Callable[[tuple[Basecall, Sequence[Hit]]], None]]:
    with contextlib.ExitStack() as stack:
        # The calls are opened last and so finished first: a summary never stands without them.
        summarise = summary and stack.enter_context(summary_writer(summary, bool(contigs)))
        write_call = stack.enter_context(basecall_writer(output, provenance, contigs))

        def write(aligned: tuple[Basecall, Sequence[Hit]]) -> None:
            tally.add(aligned[0])
            if not aligned[0].skipped:
                write_call(*aligned)
            if summarise:
                summarise(*aligned)

        yield write


def _aligned(
    stages: Stages, calls: Iterator[Basecall], reference: Reference | None, threads: int
) -> Iterator[tuple[Basecall, Sequence[Hit]]]:
    if reference is None:
        return ((call, ()) for call in calls)
    return stages.map(lambda call: (call, reference.align(call.sequence)), calls, threads)
