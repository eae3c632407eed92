"""From signal files to a folder with a modBAM, its pileups and a summary."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_genome import __version__
from hf_genome.errors import InputError, OutputError
from hf_genome.inference.basecall_job import BasecallInput
from hf_genome.inference.pileup_job import PileupJob, PileupOptions
from hf_genome.inference.pileup_report import PileupReport
from hf_genome.inference.run_barcodes import mixed_samples, refuse_unsorted_reads
from hf_genome.inference.run_reads import Callers, OnePass
from hf_genome.inference.run_summary import RunTally
from hf_genome.inference.stages import Stages
from hf_genome.io.output import text_writer
from hf_genome.io.record_writer import record_writer
from hf_genome.io.results_folder import ResultsFolder
from hf_genome.io.sorting import sort_and_index

if TYPE_CHECKING:
    from hf_genome.inference.engine import Engine

CALLS, PILEUP, SUMMARY = "calls.bam", "methylation.bed", "summary.json"
UNSORTED_CALLS = "unsorted.bam"
# The summary appears last, so it marks a finished run.
RESULT_PATTERNS = CALLS, f"{CALLS}.*", "methylation*.bed*", SUMMARY


@dataclass
class RunReport:
    """`problem` says why there are no methylation results. The basecalls have been written even so."""

    tally: RunTally
    folder: Path
    pileup: PileupReport | None = None
    problem: str | None = None
    mixed_samples: Sequence[str] = ()

    def describe(self) -> str:
        overall = self.tally.overall
        lines = [f"Bases: {overall.reads.describe()}", f"Methylation: {overall.calls.describe()}"]
        if self.pileup:
            rows = self.pileup.rows.total()
            lines.append(f"Pileup: {self.pileup.describe_records()} {rows:,} rows.")
            if len(self.pileup.files) > 1:
                lines.append(f"Each of {len(self.pileup.files)} barcodes has its own pileup.")
        if names := self.mixed_samples:
            lines.append(
                f"Warning: the files name {len(names):,} samples, such as {names[0]!r} and {names[1]!r}, "
                "that were counted together. If they are different samples, run each on its own."
            )
        return "\n".join([*lines, f"The results are in {self.folder}."])


class RunJob:
    """Construction checks all that can be checked without a model."""

    def __init__(
        self,
        reads: Sequence[Path],
        output: Path,
        reference: Path | None = None,
        read_ids: Path | None = None,
        max_reads: int | None = None,
        chemistry: str | None = None,
        pool_barcodes: bool = False,
    ) -> None:
        self.folder, self.pool_barcodes = ResultsFolder(output, RESULT_PATTERNS), pool_barcodes
        self.source = BasecallInput(reads, reference, read_ids, max_reads, chemistry)
        if not pool_barcodes:
            refuse_unsorted_reads(self.source)

    def run(self, callers: Callers, command: str) -> RunReport:
        self._check_models(callers)
        source, runtime = self.source, callers.basecaller.runtime
        with self.folder.drafts() as drafts:
            reference = source.load_reference(runtime.threads, callers.fusion)
            one_pass = OnePass(source, callers, reference, command)
            tally = RunTally(file.barcode for file in source.files)
            bam = drafts / (UNSORTED_CALLS if reference else CALLS)
            # On a GPU the networks' workers only wait, so they must not keep a core from the aligner.
            with (
                record_writer(bam, one_pass.header, is_draft=reference is not None) as write,
                Stages(cores=runtime.threads if runtime.is_cpu else None) as stages,
            ):
                for record in one_pass.records(stages, tally):
                    write(record)
            settings = self._settings(callers, one_pass, command)
            del one_pass, reference  # A large genome's index makes room for sorting.

            report = RunReport(tally, self.folder.path, problem=self._explain_no_sites(tally))
            try:
                if source.reference:
                    sort_and_index(bam, drafts / CALLS, runtime.threads)
                    if not report.problem:
                        self._pile_up(drafts, runtime.threads, report)
                with text_writer(drafts / SUMMARY) as write_text:
                    write_text(json.dumps(settings | self._results(report), indent=2) + "\n")
            except OutputError as error:
                kept = self.folder.set_aside([bam]) / bam.name
                raise OutputError(f"{error} The calls are kept in {kept}.") from error
        return report

    def _check_models(self, callers: Callers) -> None:
        basecaller, methylation = callers.basecaller, callers.methylation
        self.source.check_model(basecaller.extractor, f"the basecaller {basecaller.name}")
        self.source.check_model(methylation.extractor, f"the methylation model {methylation.name}")
        given, needed = basecaller.geometry.stride, methylation.extractor.move_stride
        if needed not in (None, given):
            raise InputError(
                f"{methylation.name}: takes only moves of stride {needed}, but {basecaller.name} has stride "
                f"{given}. Choose a --methylation-model that takes any stride, as the default does."
            )

    def _explain_no_sites(self, tally: RunTally) -> str | None:
        overall = tally.overall
        if self.source.reference and not overall.mapped:
            return f"no read maps to {self.source.reference}. Check that it is the sample's genome."
        if overall.calls.sites == overall.calls.not_in_read:
            return "no site could be called in any read. They may be too short, or lack the model's motif."
        return None

    def _pile_up(self, drafts: Path, threads: int, report: RunReport) -> None:
        barcodes = frozenset(() if self.pool_barcodes else report.tally.barcodes)
        options = PileupOptions(pool_barcodes=self.pool_barcodes, threads=threads, barcodes=barcodes)
        try:
            report.pileup = PileupJob(drafts / CALLS, drafts / PILEUP, None, options).run()
            report.mixed_samples = () if self.pool_barcodes else mixed_samples(self.source)
        except InputError as error:
            report.problem = str(error).removeprefix(f"{drafts / CALLS}: ")

    def _settings(self, callers: Callers, one_pass: OnePass, command: str) -> dict[str, Any]:
        runtime = callers.basecaller.runtime
        return {
            "version": __version__,
            "command": command,
            "basecall_model": _describe_model(callers.basecaller) | {"beam_size": callers.beam_size},
            "language_model": callers.fusion.settings() if callers.fusion else None,
            "methylation_model": _describe_model(callers.methylation)
            | {"anchoring": "reference" if one_pass.on_reference else "read"},
            "reference": self.source.reference and str(self.source.reference),
            "device": str(runtime.device),
            "threads": runtime.threads,
            "pool_barcodes": self.pool_barcodes,
        }

    def _results(self, report: RunReport) -> dict[str, Any]:
        tally, is_aligned = report.tally, self.source.reference is not None
        seconds = time.perf_counter() - tally.reads.started
        return {
            "problem": report.problem,
            "listed_ids_not_found": tally.reads.absent,
            **tally.overall.report(is_aligned, seconds),
            "pileup": report.pileup and _describe_pileup(report.pileup),
            "mixed_samples": report.mixed_samples,
            "barcodes": {name: own.report(is_aligned, seconds) for name, own in tally.barcodes.items()},
        }


def _describe_model(engine: "Engine") -> dict[str, Any]:
    return {
        "name": engine.name,
        "weights": engine.checksum,
        "origin": engine.config.origin or None,
        "accuracy": engine.config.accuracy or None,
        "precision": engine.runtime.precision,
    }


def _describe_pileup(pileup: PileupReport) -> dict[str, Any]:
    return {
        "records_counted": pileup.counts.counted,
        "records_skipped": dict(pileup.counts.skipped.most_common()),
        "threshold": pileup.threshold,
        "rows": {path.name: pileup.rows[part] for part, path in pileup.files.items() if path},
    }
