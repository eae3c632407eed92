"""From callers' modBAMs and the truth to the report of `hf-genome evaluate methylation`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from hf_genome.analysis.methylation.calls import OTHER_BARCODE, CallReader
from hf_genome.analysis.methylation.comparison import Comparison, Filters, count_coverage, coverage_histogram
from hf_genome.analysis.methylation.store import WINDOW, CallStore
from hf_genome.analysis.methylation.tables import comparison_tables
from hf_genome.analysis.methylation.windows import Methylation, WindowSites, windows_of
from hf_genome.analysis.pileup.records import RecordCounts
from hf_genome.errors import InputError
from hf_genome.inference.evaluation_input import Annotations, Samples
from hf_genome.inference.pileup_job import Workers
from hf_genome.inference.pileup_report import PileupReport
from hf_genome.io.contigs import absent_contig
from hf_genome.io.genome import Genome
from hf_genome.io.methylation_truth import MethylationTruth
from hf_genome.io.modbam import AlignedModBam
from hf_genome.io.scratch_database import scratch_database
from hf_genome.io.sorting import sorted_copy

PAPER_PERCENTILES = 0.05, 0.95


@dataclasses.dataclass(frozen=True)
class EvaluationOptions:
    filters: Filters = dataclasses.field(default_factory=Filters)
    paper_filters: bool = False
    combine_strands: bool = False
    contigs: Sequence[str] = ()  # Empty for all.
    barcode: str | None = None
    pool_barcodes: bool = False
    threads: int = 1


class MethylationEvaluation:
    """Making one checks the headers and reads the annotations. `run` checks the truth first."""

    def __init__(
        self, samples: Samples, reference: Path, annotations: Annotations, options: EvaluationOptions
    ) -> None:
        if options.paper_filters and samples.truth is None:
            raise InputError("--paper-filters limits the coverage of --truth, which controls do not have.")
        self._samples, self._options = samples, options
        self._modbams = [list(map(AlignedModBam, paths)) for _, paths in samples.each]
        self._genome = genome = Genome(reference)
        for modbams in self._modbams:
            for modbam in modbams:
                modbam.check_genome(genome)
        if absent := [name for name in options.contigs if name not in genome.lengths]:
            raise absent_contig(absent[0], genome.lengths, "--contigs")
        chosen = set(options.contigs or genome.lengths)
        self._contigs = {name: number for number, name in enumerate(genome.lengths) if name in chosen}
        mirror = not options.combine_strands
        self._truth = MethylationTruth(samples.truth, genome, 1, mirror=mirror) if samples.truth else None
        self._breakdowns, self._profiles = annotations.read(genome.lengths)

    def run(self) -> dict[str, Any]:
        with scratch_database("The calls", "5 bytes free for each call") as database:
            store = CallStore(database)
            filters, truth = self._store_truth(store)
            counts = [
                [self._store_calls(store, sample, caller, modbam) for caller, modbam in enumerate(modbams)]
                for sample, modbams in enumerate(self._modbams)
            ]
            store.sort_calls()
            comparison = Comparison(self._samples.callers, filters, self._breakdowns, self._profiles)
            for sites in self._windows("Comparing"):
                for sample, (control, _) in enumerate(self._samples.each):
                    known = control or self._true_counts(store, sites)
                    comparison.add(sites, known, store.calls(sample, sites.window))
        self._refuse_empty(comparison)
        return {
            "reference": str(self._genome.path),
            **truth,
            "strands": "combined" if self._options.combine_strands else "separate",
            "min_coverage": filters.min_coverage,
            "threshold": filters.threshold,
            "shared_calls_only": filters.shared,
            "warnings": list(self._warnings(comparison)),
            "inputs": list(self._describe_inputs(counts)),
            "calls_at_cpgs": list(_describe_calls(comparison)),
            **comparison_tables(comparison),
        }

    def _windows(self, step: str) -> Iterator[WindowSites]:
        total = sum(-(-self._genome.lengths[name] // WINDOW) for name in self._contigs)
        windows = windows_of(self._genome, self._contigs, self._options.combine_strands)
        return iter(tqdm(windows, step, total, unit=" windows", disable=None, leave=False))

    def _true_counts(self, store: CallStore, sites: WindowSites) -> Methylation:
        assert self._truth is not None
        return sites.true_counts(store.truth(sites.window), self._truth)

    def _store_truth(self, store: CallStore) -> tuple[Filters, dict[str, Any]]:
        """Gives the filters, with any bounds that depend on the truth's coverage, and a description."""
        filters, truth = self._options.filters, self._truth
        if truth is None:
            return filters, {"truth": " and ".join(str(control) for control, _ in self._samples.each)}
        with tqdm(desc="Reading the truth", unit=" sites", unit_scale=True, disable=None, leave=False) as bar:
            for true_sites in truth:
                if true_sites.contig in self._contigs:
                    store.add_truth(self._contigs[true_sites.contig], true_sites)
                bar.update(len(true_sites.position))
        histogram = coverage_histogram()
        for sites in self._windows("Checking the truth"):
            count_coverage(histogram, self._true_counts(store, sites))
        histogram[0] = 0
        if self._options.paper_filters:
            low, high = histogram.cumsum().searchsorted(np.multiply(PAPER_PERCENTILES, histogram.sum()))
            lowest = max(int(low), filters.min_truth_coverage)
            filters = dataclasses.replace(filters, min_truth_coverage=lowest, max_truth_coverage=int(high))
        if not (kept := int(histogram[filters.min_truth_coverage :].sum())):
            remedy = "Lower --min-truth-coverage" if histogram.any() else "Check the table and any --contigs"
            raise InputError(
                f"{truth.table.path}: none of its {histogram.sum():,} CpG sites has a coverage of "
                f"{filters.min_truth_coverage}. {remedy}."
            )
        return filters, {
            "truth": str(truth.table.path),
            "truth_format": truth.table.format,
            "truth_header_lines": len(truth.table.title),
            "truth_rows": truth.rows,
            "truth_rows_removed": dict(+truth.removed),
            "truth_cpg_sites": int(histogram.sum()),
            "truth_sites_covered_enough": kept,
            "min_truth_coverage": filters.min_truth_coverage,
            "max_truth_coverage": filters.max_truth_coverage,
        }

    def _store_calls(self, store: CallStore, sample: int, caller: int, modbam: AlignedModBam) -> RecordCounts:
        options, counts, calls_found = self._options, RecordCounts(), 0
        reader = CallReader(modbam, self._genome, options.barcode)
        contigs = np.array([self._contigs.get(name, -1) for name, _ in modbam.contigs])
        with contextlib.ExitStack() as stack:
            bam = modbam.path
            if not modbam.is_blocked_bam:
                bam = stack.enter_context(sorted_copy(bam, options.threads))
            workers = stack.enter_context(Workers(options.threads))
            bar = stack.enter_context(tqdm(desc=modbam.path.name, unit=" records", disable=None, leave=False))
            for calls in workers.share(reader.read, modbam.batches(bam, workers.share)):
                counts += calls.counts
                if len(counts.barcodes) > 1 and not options.pool_barcodes:
                    first, second, *_ = sorted(counts.barcodes)
                    raise InputError(
                        f"{modbam.path}: has several barcodes, such as {first!r} and {second!r}. "
                        "Choose one with --barcode, or pass --pool-barcodes."
                    )
                store.add_calls(sample, caller, contigs, calls)
                calls_found += int((contigs[calls.records["contig"]][calls.owner] >= 0).sum())
                bar.update(calls.counts.counted + calls.counts.skipped.total())
        if not calls_found:
            raise InputError(f"{modbam.path}: has no 5mC call to evaluate. {_explain_no_calls(counts)}")
        if counts.duplex and counts.duplex_parents:
            store.remove_duplex_parents(sample, caller)
            counts.skipped["duplex parent"] += counts.duplex_parents
            counts.counted -= counts.duplex_parents
        return counts

    def _refuse_empty(self, comparison: Comparison) -> None:
        filters, files = comparison.filters, ", ".join(str(own.path) for own in self._modbams[0])
        if not comparison.calls.all():
            raise InputError(f"{files}: a caller has no call that passes --threshold {filters.threshold}.")
        if filters.shared and not comparison.shared_calls.any():
            raise InputError(
                f"{files}: no read has a call at the same site in all of them. If they are different "
                "reads of one sample, pass --all-calls."
            )
        if not comparison.reads.any() and not comparison.sums.any():
            raise InputError(
                f"{self._samples.truth}: has no site to judge {files} by. A site needs a coverage of "
                f"{filters.min_truth_coverage} in it, and {filters.min_coverage} calls if partly methylated."
            )

    def _warnings(self, comparison: Comparison) -> Iterator[str]:
        filters = comparison.filters
        if filters.shared and 2 * comparison.shared_calls.min() < comparison.calls.max():
            yield "Under half of a caller's calls are shared. To judge all of them, add --all-calls."
        if not comparison.sites.any() and not comparison.sums.any():
            yield f"No site with a truth has {filters.min_coverage} calls. Lower --min-coverage."
        if not self._options.pool_barcodes:
            for modbam in (own for modbams in self._modbams for own in modbams):
                if (samples := len(modbam.read_groups.samples)) > 1:
                    yield f"{modbam.path}: its header names {samples} samples, which were counted together."

    def _describe_inputs(self, counts: list[list[RecordCounts]]) -> Iterator[dict[str, Any]]:
        for (_, paths), own_counts in zip(self._samples.each, counts, strict=True):
            for caller, path, own in zip(self._samples.callers, paths, own_counts, strict=True):
                records = {"records_counted": own.counted, "records_skipped": dict(own.skipped.most_common())}
                yield {"caller": caller, "file": str(path), **records}


def _describe_calls(comparison: Comparison) -> Iterator[dict[str, Any]]:
    counts = np.stack([comparison.calls, comparison.shared_calls, comparison.uncertain_calls], axis=1)
    for caller, own in zip(comparison.callers, counts.tolist(), strict=True):
        yield {"caller": caller} | dict(zip(["calls", "shared", "under_threshold"], own, strict=True))


def _explain_no_calls(counts: RecordCounts) -> str:
    report = PileupReport(counts)
    if counts.counted:
        return f"{report.describe_records()} No call is at a CpG of the reference, on a chosen contig."
    if counts.skipped[OTHER_BARCODE]:
        return f"{report.describe_records()} Check --barcode."
    return report.explain_no_rows(only_cpg=True)
