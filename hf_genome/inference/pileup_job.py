"""From a modBAM to bedMethyl files."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from hf_genome.analysis.pileup.projection import CERTAIN, TILE
from hf_genome.analysis.pileup.records import Projected, Projector, RecordCounts
from hf_genome.analysis.pileup.tiles import Place, Share, Tile, complete_tiles, split_into_tiles
from hf_genome.dna import BASES
from hf_genome.errors import InputError
from hf_genome.inference.pileup_report import PileupReport
from hf_genome.inference.stages import Item, Result, Stages
from hf_genome.io.bam_bytes import RecordBytes, index_records
from hf_genome.io.bedmethyl import BedMethylFiles, Part, bedmethyl_files, format_rows
from hf_genome.io.genome import Genome
from hf_genome.io.modbam import AlignedModBam
from hf_genome.io.output import is_stream, refuse_overwriting
from hf_genome.io.sorting import sorted_copy


@dataclass(frozen=True)
class PileupOptions:
    cpg: bool = False
    combine_strands: bool = False  # Implies `cpg`.
    threshold: float | None = None
    percentile: float | None = None
    by_haplotype: bool = False
    pool_barcodes: bool = False
    threads: int = 1
    barcodes: frozenset[str] = frozenset()  # These get a file even if none of their reads counts.


class _Unsorted(Exception):
    pass


class _HasDuplexAndParents(Exception):
    pass


class Workers(Stages):
    def __init__(self, threads: int) -> None:
        super().__init__(cores=threads)
        self._threads = threads

    def share(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return self.map(function, items, self._threads) if self._threads > 1 else map(function, items)


class PileupJob:
    """Making one checks its inputs."""

    def __init__(
        self, modbam: Path, output: Path | None, reference: Path | None, options: PileupOptions
    ) -> None:
        self.modbam, self.output, self.reference, self.options = modbam, output, reference, options
        self.only_cpg = options.cpg or options.combine_strands
        self._check_options()
        self._input = AlignedModBam(modbam)
        self.contigs, self.read_groups = self._input.contigs, self._input.read_groups
        self.genome = None if reference is None else Genome(reference)
        if self.genome:
            self._input.check_genome(self.genome)

    def _check_options(self) -> None:
        options = self.options
        if options.threshold is not None and options.percentile is not None:
            raise InputError("Give --threshold or --percentile, not both.")
        if self.only_cpg and self.reference is None:
            raise InputError("--cpg and --combine-strands need --reference, to find the CpGs.")
        if options.by_haplotype and is_stream(self.output):
            raise InputError("--by-haplotype writes several files. Give -o a file name.")
        refuse_overwriting([self.output], [self.modbam, self.reference])

    def run(self) -> PileupReport:
        """Only the records show whether they are sorted, or have duplex calls. Either may mean a restart."""
        report, bam, must_sort, skip_parents = (
            PileupReport(),
            self.modbam,
            not self._input.is_blocked_bam,
            False,
        )
        with contextlib.ExitStack() as stack:
            while True:
                if must_sort and bam == self.modbam:
                    bam = stack.enter_context(sorted_copy(self.modbam, self.options.threads))
                try:
                    self._pile_up(bam, skip_parents, report)
                    return report
                except _HasDuplexAndParents:
                    skip_parents = True
                except _Unsorted:
                    must_sort = True
                    report.notes.append("The records were not in order, so a temporary copy was sorted.")
                report = PileupReport(notes=report.notes, started=report.started)

    def _pile_up(self, bam: Path, skip_parents: bool, report: PileupReport) -> None:
        options = self.options
        with bedmethyl_files(self.output) as files:
            thresholds = self._choose_thresholds(bam, skip_parents, report)
            projector = self._projector(thresholds, skip_parents)
            with Workers(options.threads) as workers:
                tiles = complete_tiles(self._read(bam, projector, workers, report.counts))
                for texts in workers.share(functools.partial(self._format, projector, files), tiles):
                    for part, rows, text in texts:
                        files.append(part, text)
                        report.rows[part] += rows
            if not report.rows:
                raise InputError(
                    f"{self.modbam}: nothing to pile up. {report.explain_no_rows(self.only_cpg)}"
                )

            counts = report.counts
            haplotypes = [*sorted((counts.haplotypes | {1, 2}) - {0}), 0] if options.by_haplotype else []
            barcodes = sorted(counts.barcodes | options.barcodes)
            parts = [Part(name, haplotype) for name in barcodes for haplotype in [None, *haplotypes]]
            report.files = files.publish(parts, [self.modbam, self.reference])
            report.notes += self._notes(counts)

    def _choose_thresholds(self, bam: Path, skip_parents: bool, report: PileupReport) -> np.ndarray:
        fixed, percentile = self.options.threshold, self.options.percentile
        thresholds = np.full(len(BASES), math.ceil((fixed or 0) * CERTAIN))
        if percentile is None:
            report.threshold = "none" if fixed is None else str(fixed)
            return thresholds
        counts = RecordCounts()
        with Workers(self.options.threads) as workers:
            for _ in self._read(bam, self._projector(thresholds, skip_parents), workers, counts):
                pass
        cumulative = counts.confidences.cumsum(axis=1)
        ranks = np.floor((cumulative[:, -1:] - 1) * percentile / 100)
        thresholds = (cumulative > ranks).argmax(axis=1)
        chosen = [
            f"{level / CERTAIN} for {base}" for base, level in zip(BASES, thresholds, strict=True) if level
        ]
        report.threshold = f"{', '.join(chosen) or 'none'} (percentile {percentile:g})"
        return thresholds

    def _projector(self, thresholds: np.ndarray, skip_parents: bool) -> Projector:
        options, lengths = self.options, self._input.lengths
        groups = None if options.pool_barcodes else self.read_groups
        return Projector(
            lengths, groups, thresholds, options.by_haplotype, options.combine_strands, skip_parents
        )

    def _read(
        self, bam: Path, projector: Projector, workers: Workers, counts: RecordCounts
    ) -> Iterator[tuple[tuple[int, int], list[tuple[Place, Share]]]]:
        """Each batch's shares of tiles, with the contig and position of its last read. Adds to `counts`."""

        def project(batch: RecordBytes) -> tuple[Projected, list[tuple[Place, Share]]]:
            projected = projector.project(batch.data, index_records(batch, self.modbam))
            return projected, split_into_tiles(projected)

        last = 0
        with tqdm(unit=" records", disable=None, leave=False) as progress:
            for projected, shares in workers.share(project, self._input.batches(bam, workers.share)):
                places = np.append(last, projected.records["contig"] << 32 | projected.records["start"])
                if (np.diff(places) < 0).any():
                    raise _Unsorted
                last = int(places[-1])
                counts += projected.counts
                self._check_counts(counts)
                progress.update(projected.counts.counted + projected.counts.skipped.total())
                yield divmod(last, 1 << 32), shares

    def _check_counts(self, counts: RecordCounts) -> None:
        # Where duplex records have no calls, as after `call-methylation`, the parents stand in for them.
        if counts.duplex and counts.duplex_parents:
            raise _HasDuplexAndParents
        if len(counts.barcodes) > 1 and is_stream(self.output):
            raise InputError(
                f"{self.modbam}: has several barcodes, and each gets a file. "
                "Give -o a file name, or --pool-barcodes."
            )

    def _format(
        self, projector: Projector, files: BedMethylFiles, tiles: list[tuple[Place, Tile]]
    ) -> list[tuple[Part, int, bytes]]:
        options, legend, texts = self.options, projector.labels.legend, []
        for place, tile in tiles:
            contig, length = self.contigs[place.contig]
            context = None
            if self.genome:
                self.genome.check_contigs({contig: length}, self.modbam)
                if self.only_cpg:
                    padding = "N" * (place.start == 0)
                    context = padding + self.genome.fetch(contig, place.start - 1, place.start + TILE + 1)
            for haplotype, rows in tile.rows(
                place.start, legend, context, options.combine_strands, options.by_haplotype
            ):
                if len(rows):
                    text = files.encode(format_rows(contig, legend.codes, rows))
                    texts.append((Part(place.barcode, haplotype), len(rows), text))
        return texts

    def _notes(self, counts: RecordCounts) -> Iterator[str]:
        samples = self.read_groups.samples
        if len(counts.barcodes) > 1:
            yield f"Each of {len(counts.barcodes)} barcodes has its own pileup; --pool-barcodes joins them."
            if self.output and self.output.exists():
                yield f"{self.output} is from an earlier run, and was left as it is."
        if len(samples) > 1 and not self.options.pool_barcodes:
            yield f"The header names {len(samples)} samples, but only barcodes are counted apart."
        if self.options.by_haplotype and counts.haplotypes == {0}:
            yield "No read has an HP tag, so all are unphased. Tag them with WhatsHap or LongPhase."
