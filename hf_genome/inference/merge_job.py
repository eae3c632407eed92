"""`merge`: from the outputs of `--shard` to those of a single run."""

import os
from collections.abc import Sequence
from pathlib import Path

from hf_genome.errors import InputError
from hf_genome.inference.job_record import JobRecord
from hf_genome.inference.merging import FinishedShard, join_shards, ordered_shards
from hf_genome.inference.methylation_job import with_program
from hf_genome.inference.results import FileResults, Results, listed_files, receipt_of, table_kind
from hf_genome.inference.run_results import CALLS, RunResults
from hf_genome.inference.scale_out import is_finished, produce
from hf_genome.inference.shards import Plan, Shard
from hf_genome.inference.tally import MethylationTally, Tally
from hf_genome.inference.work import SavedWork
from hf_genome.io.alignments import open_alignments
from hf_genome.io.basecall_writers import output_kind
from hf_genome.io.output import is_stream, refuse_overwriting
from hf_genome.io.record_writer import record_writer


def merge(
    paths: Sequence[Path], output: Path, table: Path | None, resume: bool, threads: int, command: str
) -> tuple[str, Results]:
    """Gives the closing lines, and where the results are."""
    shards = _find_shards(paths)
    shards = ordered_shards(shards, Shard().split(shards[0].record.shard.total))
    first = shards[0].record
    if first.settings["command"] == "run":
        if table:
            raise InputError(f"{table}: the shards of `run` have no table. Leave out the option.")
        results: Results = RunResults(output, bool(first.settings["--reference"]), resume, threads)
    else:
        results = _file_results(shards, output, table)
    commands = {"command": command, "shard_commands": [shard.record.notes["command"] for shard in shards]}
    job = results.named_in(JobRecord(first.settings, first.notes | commands))
    if resume and is_finished(job, results):
        return f"{output} is already finished.", results

    def fill(work: SavedWork) -> None:
        header = None
        if (kind := results.drafts[0].kind) in ("bam", "sam"):
            with open_alignments(shards[0].calls) as alignments:
                merged = with_program(alignments.header, f"Merged {len(shards):,} shards.", command)
            with record_writer(header := work.folder / f"header.{kind}", merged):
                pass
        join_shards(work, shards, results, header)

    return f"Merged {len(shards):,} shards. {produce(job, results, Plan(resume=resume), fill)}", results


def _find_shards(paths: Sequence[Path]) -> list[FinishedShard]:
    """A pattern such as shard* also matches the shards' receipts and tables, which are passed over."""
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
    named = [path / CALLS if path.is_dir() else path for path in paths]
    belongings = {
        os.path.normpath(path)
        for calls in named
        if (record := JobRecord.load(receipt_of(calls)))
        for path in (receipt_of(calls), *listed_files(calls, record)[1:])
    }
    return [FinishedShard.load(calls) for calls in named if os.path.normpath(calls) not in belongings]


def _file_results(shards: Sequence[FinishedShard], output: Path, table: Path | None) -> FileResults:
    settings = shards[0].record.settings
    kind, *tables = settings["outputs"].split(" and ")
    for path in filter(None, [output, table]):
        if is_stream(path) and not path.is_dir():
            raise InputError(f"{path}: merged shards go to files, not to standard output or a pipe.")
    refuse_overwriting([output, table], [file for shard in shards for file in shard.files])
    if output_kind(output, aligned=False) != kind:
        raise InputError(f"{output}: the shards are .{kind}, so the name must end in that too.")
    if table and not tables:
        raise InputError(f"{table}: the shards were called without --summary or --tsv. Leave out the option.")
    if table and table_kind(table) != tables[0]:
        raise InputError(f"{table}: the shards' tables are .{tables[0]}, so the name must end in that too.")
    return FileResults(output, kind, table, Tally if settings["command"] == "basecall" else MethylationTally)
