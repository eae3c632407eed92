"""From signal files to a folder with a modBAM, its pileups and a summary."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_genome.errors import InputError
from hf_genome.inference.basecall_job import BasecallInput, is_resumable, with_progress
from hf_genome.inference.job_record import JobRecord, model_settings
from hf_genome.inference.run_barcodes import mixed_samples, refuse_unsorted_reads
from hf_genome.inference.run_reads import Callers, OnePass
from hf_genome.inference.run_results import RunResults
from hf_genome.inference.run_summary import RunTally
from hf_genome.inference.scale_out import carry_out
from hf_genome.inference.shards import Plan
from hf_genome.inference.stages import Stages
from hf_genome.inference.work import Work

if TYPE_CHECKING:
    from hf_genome.inference.engine import Engine


class RunJob:
    """Construction checks all that can be checked without a model."""

    def __init__(
        self,
        reads: Sequence[Path],
        output: Path,
        plan: Plan,
        reference: Path | None = None,
        read_ids: Path | None = None,
        max_reads: int | None = None,
        chemistry: str | None = None,
        pool_barcodes: bool = False,
    ) -> None:
        self.plan, self.pool_barcodes = plan, pool_barcodes
        self.results = RunResults(output, reference is not None and plan.shard.is_whole, plan.resume)
        self.source = BasecallInput(reads, reference, read_ids, max_reads, chemistry)
        if not pool_barcodes:
            refuse_unsorted_reads(self.source)

    def run(self, callers: Callers, command: str) -> str:
        """Gives the closing lines."""
        self._check_models(callers)
        source, self.results.threads = self.source, callers.basecaller.runtime.threads
        settings = source.settings("run", callers.basecaller, callers.beam_size, callers.fusion)
        settings |= model_settings("methylation", callers.methylation) | {
            "--pool-barcodes": self.pool_barcodes
        }
        notes = {
            "input": str(source.reads[0]),
            "command": command,
            "summary": self._for_summary(callers),
            "mixed_samples": mixed_samples(source),
        }
        job = JobRecord(settings, notes)
        return carry_out(job, self.plan, self.results, lambda work: self._call(work, callers, command))

    def _call(self, work: Work, callers: Callers, command: str) -> None:
        """The reference is released on return, so a large genome's index makes room for sorting."""
        source, runtime = self.source, callers.basecaller.runtime
        one_pass = OnePass(source, callers, source.load_reference(runtime.threads, callers.fusion), command)
        tally = work.resumed(RunTally())
        reads, count = source.signals_left(work.record, tally.reads)
        # On a GPU the networks' workers only wait, so they must not keep a core from the aligner.
        with Stages(cores=runtime.threads if runtime.is_cpu else None) as stages:
            called = with_progress(one_pass.called_reads(stages, reads), count)
            work.write(called, functools.partial(one_pass.writer, tally), tally, is_resumable(callers.fusion))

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

    def _for_summary(self, callers: Callers) -> dict[str, Any]:
        runtime, reference = callers.basecaller.runtime, self.source.reference
        return {
            "basecall_model": _describe_model(callers.basecaller) | {"beam_size": callers.beam_size},
            "language_model": callers.fusion.settings() if callers.fusion else None,
            "methylation_model": _describe_model(callers.methylation)
            | {"anchoring": "reference" if reference and callers.can_use_reference else "read"},
            "reference": reference and str(reference),
            "device": str(runtime.device),
            "threads": runtime.threads,
            "pool_barcodes": self.pool_barcodes,
        }


def _describe_model(engine: "Engine") -> dict[str, Any]:
    return {
        "name": engine.name,
        "weights": engine.checksum,
        "origin": engine.config.origin or None,
        "accuracy": engine.config.accuracy or None,
        "precision": engine.runtime.precision,
    }
