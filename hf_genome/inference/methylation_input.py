"""Joins the records of a BAM to their signal and their reference, whatever order they are in."""

import contextlib
import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pysam

from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError, UnusableReadError
from hf_genome.io import move_tags
from hf_genome.io.alignments import open_alignments, read_records
from hf_genome.io.genome import Genome
from hf_genome.io.read_ids import lower_case_ids
from hf_genome.io.region import Region
from hf_genome.io.signal_files import Paths, SignalFile, find_signal_files, survey_runs
from hf_genome.io.signal_files.index import SignalIndex
from hf_genome.io.signal_files.records import UNDECODABLE
from hf_genome.signals.chemistry import parse_chemistry
from hf_genome.signals.moved_read import MovedRead
from hf_genome.signals.sites import Sites

if TYPE_CHECKING:
    from hf_genome.models.rockfish.features import RockfishFeatureExtractor

NO_SIGNAL = "not in the signal files"
SAMPLED_READS = 200  # This many are checked before the slow work starts...
SEARCHED_READS = 100_000  # ...and up to this many while none is usable, as the signal may be part of a run.
MOST_RECORDS_IN_A_GROUP = 500
LOWEST_AGREEMENT = 0.5  # Unrelated sequences agree at a quarter of their bases.

_REMEDIES = {
    move_tags.NO_MOVES: "Basecall with `dorado basecaller --emit-moves`, Guppy's `--moves_out` or "
    "`hf-genome basecall -o calls.bam`, and keep the mv, ts and ns tags when aligning.",
    NO_SIGNAL: "Give the signal that this BAM was called from. For a small part of a run, add --read-ids.",
    "moves disagree with the sequence": "A tool may have trimmed or split the reads but not their moves. "
    "Use the basecaller's own BAM.",
    "moves disagree with the signal": "Give the signal that this BAM was called from.",
    "unmapped": "Align the reads with `hf-genome align`, or leave out --reference.",
}


@dataclasses.dataclass(eq=False)
class ReadToCall:
    """After calling, `outcome` holds its sites. A read that cannot be called has the reason there."""

    read_id: str
    read: MovedRead | None = None
    signal: np.ndarray | None = None
    reference: str | None = None
    outcome: Sites | UnusableReadError | None = None
    record: pysam.AlignedSegment | None = None
    file: SignalFile | None = None
    lost_calls: bool = False

    @contextlib.contextmanager
    def preparing(self) -> Iterator[None]:
        """An `UnusableReadError` in the block becomes the outcome."""
        try:
            yield
        except UnusableReadError as error:
            self.signal, self.outcome = None, error.with_traceback(None)

    def take_moves(self, record: pysam.AlignedSegment, must_be_mapped: bool) -> None:
        self.read = move_tags.moved_read(record)
        if must_be_mapped and self.read.alignment is None:
            raise UnusableReadError("unmapped")

    def take_reference(self, bases: str) -> None:
        """`bases` are the contig's own, under the read's alignment."""
        assert self.read is not None and self.read.alignment is not None
        hit = self.read.alignment
        if len(bases) != hit.stop - hit.start:
            raise UnusableReadError("aligned past the end of its contig")
        self.reference = reverse_complement(bases) if hit.is_reverse else bases


def grouped(reads: Iterable[ReadToCall], samples: int) -> Iterator[list[ReadToCall]]:
    """Consecutive reads whose moves span about `samples`."""
    group, room = [], samples
    for item in reads:
        group.append(item)
        room -= len(item.read.moves) * item.read.stride if item.read else 0
        if room <= 0 or len(group) == MOST_RECORDS_IN_A_GROUP:
            yield group
            group, room = [], samples
    if group:
        yield group


class MethylationInput(contextlib.ExitStack):
    """Construction checks all that can be checked without a model, and `check_model` the rest."""

    def __init__(
        self,
        reads: Paths,
        bam: Path,
        reference: Path | None = None,
        region: str | None = None,
        read_ids: Collection[str] | None = None,
        max_reads: int | None = None,
        chemistry: str | None = None,
    ) -> None:
        super().__init__()
        self.bam, self.max_reads = bam, max_reads
        self.read_ids = lower_case_ids(read_ids)
        self.chemistry = None if chemistry is None else parse_chemistry(chemistry)
        self.files = find_signal_files(reads)
        if bam.is_fifo() or bam.is_char_device():
            raise InputError(f"{bam}: is a pipe, but the BAM is read twice. Save it to a file first.")
        with open_alignments(bam) as alignments:
            self.header = alignments.header
        self._is_guppy = move_tags.is_from_guppy(self.header)
        contigs = dict(zip(self.header.references, self.header.lengths, strict=True))
        self.region = None if region is None else Region.parse(region, contigs, bam)
        self.span = None if self.region is None else (self.region.start, self.region.stop)
        self.genome = None if reference is None else Genome(reference)
        if self.genome is not None:
            if not contigs:
                raise InputError(f"{bam}: is not aligned. {_REMEDIES['unmapped']}")
            needed = {self.region.contig: contigs[self.region.contig]} if self.region else contigs
            self.genome.check_contigs(needed, bam)
        self.first_records: list[pysam.AlignedSegment] = []
        self._runs, _ = survey_runs(self.files)
        with contextlib.ExitStack() as stack:
            self._index = stack.enter_context(SignalIndex(self.files))
            self._strides = self._check_first_reads()
            self.push(stack.pop_all())

    def check_model(self, extractor: "RockfishFeatureExtractor") -> None:
        for (run, _), path in self._runs.items():
            extractor.check_run(run, path, self.chemistry)
        for stride in self._strides:
            extractor.check_stride(stride, self.bam)

    def records(self, threads: int = 1) -> Iterator[pysam.AlignedSegment]:
        reads = 0
        for record in self.region.records(self.bam) if self.region else read_records(self.bam, threads):
            if (
                self.read_ids is None
                or {(record.query_name or "").lower(), move_tags.signal_id(record).lower()} & self.read_ids
            ):
                reads += not (record.is_secondary or record.is_supplementary)
                if self.max_reads is not None and reads > self.max_reads:
                    return
                yield record

    def groups(
        self, samples: int, records: Iterable[pysam.AlignedSegment] | None = None
    ) -> Iterator[list[ReadToCall]]:
        """Every record, or those given. A signal file is opened once for each group that needs it."""
        return map(
            self._load, grouped(map(self._parse, self.records() if records is None else records), samples)
        )

    def _parse(self, record: pysam.AlignedSegment) -> ReadToCall:
        item = ReadToCall(record.query_name or "", record=record)
        with item.preparing():
            if reason := move_tags.not_callable(record):
                raise UnusableReadError(reason)
            item.file = self._index.find(move_tags.signal_id(record))
            if item.file is None and record.has_tag("mv"):
                raise UnusableReadError(NO_SIGNAL, f"such as {move_tags.signal_id(record)}")
            item.take_moves(record, must_be_mapped=self.genome is not None)
        return item

    def _load(self, group: list[ReadToCall]) -> list[ReadToCall]:
        waiting = [
            (item, item.record, item.read)
            for item in group
            if item.record and item.read and item.outcome is None
        ]
        signals = self._index.signals(
            (move_tags.signal_id(record), item.file) for item, record, _ in waiting if item.file
        )
        for item, record, read in waiting:
            with item.preparing():
                item.signal = signals.get(move_tags.signal_id(record))
                if item.signal is None:
                    raise UnusableReadError(UNDECODABLE)
                item.read = move_tags.placed(record, read, item.signal, self._is_guppy)
                if self.genome is not None and (hit := read.alignment):
                    hit.check_unspliced()
                    item.take_reference(self.genome.fetch(hit.contig, hit.start, hit.stop))
        return group

    def _check_first_reads(self) -> set[int]:
        """The strides of the first reads. Raises if none of them can be called, or most have faulty moves."""
        reasons, examples, strides, usable = Counter[str](), dict[str, Exception](), set(), 0
        identities = []
        for record in itertools.islice(self.records(), SEARCHED_READS):
            if len(self.first_records) < SAMPLED_READS:
                self.first_records.append(record)
            if move_tags.not_callable(record):
                continue
            # Loading signal is the slow part, so only the first few usable reads are tried with theirs.
            item = self._load([self._parse(record)])[0] if usable < 5 else self._parse(record)
            if item.read and item.reference and item.outcome is None:
                identities.append(item.read.agreement(item.reference))
            if isinstance(item.outcome, UnusableReadError):
                reasons[item.outcome.reason] += 1
                examples.setdefault(item.outcome.reason, item.outcome)
            elif item.read:
                usable += 1
                strides.add(item.read.stride)
            faulty = reasons.total() - reasons[NO_SIGNAL] - reasons["unmapped"]
            if usable + faulty >= SAMPLED_READS:
                break
        if not usable + reasons.total():
            selected = "" if self.region is None and self.read_ids is None else " among those selected"
            raise InputError(f"{self.bam}: holds no simplex read to call{selected}.")
        if not usable or faulty > max(usable, SAMPLED_READS // 10):
            reason = max(reasons, key=lambda name: (name != NO_SIGNAL, reasons[name]))
            remedy = _REMEDIES.get(reason, "Use the BAM as the basecaller wrote it, or basecall again.")
            raise InputError(
                f"{self.bam}: {reasons[reason]:,} of the first {usable + reasons.total():,} reads "
                f"cannot be called: {examples[reason]}. {remedy}"
            )
        if self.genome and identities and max(identities) < LOWEST_AGREEMENT:
            raise InputError(
                f"{self.genome.path}: at most {max(identities):.0%} of a read's aligned bases match it. "
                "Give the FASTA that the reads were aligned to."
            )
        return strides
