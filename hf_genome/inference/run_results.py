"""From a run's calls and counts to its folder: sorting, pileups and the summary."""

import dataclasses
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_genome.errors import InputError, OutputError
from hf_genome.inference.interrupts import stopping_at_once
from hf_genome.inference.job_record import JobRecord
from hf_genome.inference.pileup_job import PileupJob, PileupOptions
from hf_genome.inference.pileup_report import PileupReport
from hf_genome.inference.results import Results, receipt_of
from hf_genome.inference.run_summary import RunTally
from hf_genome.inference.shards import Plan, Shard
from hf_genome.inference.work import Draft, SavedWork
from hf_genome.io.fingerprints import file_fingerprint
from hf_genome.io.output import text_writer
from hf_genome.io.results_folder import ResultsFolder
from hf_genome.io.sorting import sort_and_index

CALLS, PILEUP, SUMMARY, REPORT = "calls.bam", "methylation.bed", "summary.json", "report.html"
UNSORTED_CALLS = "unsorted.bam"
READY = "ready.txt"  # Among the drafts, it says that only moving them is left. It holds the closing lines.
# The summary appears last, so it marks a finished run. Only the report is drawn after it.
RESULT_PATTERNS = CALLS, f"{CALLS}.*", "methylation*.bed*", SUMMARY, REPORT


@dataclasses.dataclass
class RunReport:
    """`problem` says why there are no methylation results. The basecalls have been written even so."""

    tally: RunTally
    folder: Path
    pileup: PileupReport | None = None
    problem: str | None = None
    mixed_samples: Sequence[str] = ()

    def describe(self) -> str:
        lines = [self.tally.describe()]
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


class RunResults(Results):
    """Without `sorts`, as in a shard, the calls stay in input order and there is no pileup."""

    def __init__(self, path: Path, sorts: bool, resume: bool, threads: int = 1) -> None:
        super().__init__(path, path / ".run", [Draft(UNSORTED_CALLS if sorts else CALLS, "bam")], RunTally)
        self._sorts, self.threads = sorts, threads
        is_ending = resume and any(map(os.path.exists, [self.work_folder / READY, path / SUMMARY]))
        self._folder = ResultsFolder(path, RESULT_PATTERNS, may_hold_results=is_ending)

    def finished(self) -> JobRecord | None:
        summary = self._summary()
        return summary and JobRecord(summary["job"], shard=Shard.parse(summary["shard"]))

    def raise_problem(self) -> None:
        if (summary := self._summary()) and summary["problem"]:
            raise InputError(f"{self.path / CALLS}: has the basecalls, but {summary['problem']}")

    def publish(self, work: SavedWork, plan: Plan) -> str:
        if not (work.folder / READY).exists():
            work.tidy()
            closing = self._make_results(work, plan.is_sharded).describe()
            try:
                self._folder.refuse_if_overtaken(work.folder)
            except OutputError:
                work.give_up()
                raise
            with text_writer(work.folder / READY) as write:
                write(closing)
        self._folder.take(work.folder)
        return (work.folder / READY).read_text()

    def _summary(self) -> Any:
        try:
            summary = json.loads((self.path / SUMMARY).read_bytes())
            return {name: summary[name] for name in ("job", "shard", "problem")}
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{self.path}: already holds a {SUMMARY} that is not this job's. Choose another folder."
            ) from error

    def _make_results(self, work: SavedWork, is_shard: bool) -> RunReport:
        record, drafts = work.record, work.folder
        report = RunReport(work.resumed(RunTally()), self.path)
        if record.shard.is_whole:
            report.problem = _explain_no_sites(report.tally, record.notes["summary"]["reference"])
        if self._sorts:
            with stopping_at_once():
                sort_and_index(work.paths[0], drafts / CALLS, self.threads)
            if not report.problem:
                self._pile_up(drafts, record, report)
        if is_shard:
            files = {CALLS: file_fingerprint(drafts / CALLS)}
            dataclasses.replace(record, files=files).save(receipt_of(drafts / CALLS))
        with text_writer(drafts / SUMMARY) as write:
            write(json.dumps(_summarise(record, report), indent=2) + "\n")
        return report

    def _pile_up(self, drafts: Path, record: JobRecord, report: RunReport) -> None:
        is_pooled = record.settings["--pool-barcodes"]
        barcodes = frozenset(() if is_pooled else report.tally.barcodes)
        options = PileupOptions(pool_barcodes=is_pooled, threads=self.threads, barcodes=barcodes)
        try:
            report.pileup = PileupJob(drafts / CALLS, drafts / PILEUP, None, options).run()
            report.mixed_samples = () if is_pooled else record.notes["mixed_samples"]
        except InputError as error:
            report.problem = str(error).removeprefix(f"{drafts / CALLS}: ")


def _explain_no_sites(tally: RunTally, reference: str | None) -> str | None:
    overall = tally.overall
    if reference and not overall.mapped:
        return f"no read maps to {reference}. Check that it is the sample's genome."
    if overall.calls.sites == overall.calls.not_in_read:
        return "no site could be called in any read. They may be too short, or lack the model's motif."
    return None


def _summarise(record: JobRecord, report: RunReport) -> dict[str, Any]:
    tally, notes = report.tally, record.notes
    is_aligned, seconds = bool(notes["summary"]["reference"]), time.perf_counter() - tally.reads.started
    return {
        "version": record.settings["version"],
        "command": notes["command"],
        **notes["summary"],
        "problem": report.problem,
        "listed_ids_not_found": tally.reads.absent,
        **tally.overall.report(is_aligned, seconds),
        "pileup": report.pileup and report.pileup.summary(),
        "mixed_samples": report.mixed_samples,
        "barcodes": {name: own.report(is_aligned, seconds) for name, own in tally.barcodes.items()},
        "shard": str(record.shard),
        "shard_commands": notes.get("shard_commands", []),
        "job": record.settings,
    }
