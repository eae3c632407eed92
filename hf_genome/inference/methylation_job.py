"""Methylation calling from files to files."""

import array
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pysam
from tqdm import tqdm

from hf_genome import __version__
from hf_genome.errors import InputError, UnusableReadError
from hf_genome.inference.job_record import JobRecord, input_settings, model_settings
from hf_genome.inference.methylation_input import MethylationInput, ReadToCall
from hf_genome.inference.results import FileResults
from hf_genome.inference.scale_out import carry_out
from hf_genome.inference.shards import Plan, Shard
from hf_genome.inference.stages import Stages
from hf_genome.inference.tally import MethylationTally
from hf_genome.inference.work import Work
from hf_genome.io.alignments import header_text, open_alignments
from hf_genome.io.bam_stretches import stretch_records
from hf_genome.io.dorado_tags import header_line
from hf_genome.io.fingerprints import file_fingerprint
from hf_genome.io.modification_writer import Modification, set_groups
from hf_genome.io.move_tags import not_callable
from hf_genome.io.read_groups import header_fields
from hf_genome.io.record_writer import record_kind, record_writer
from hf_genome.io.site_table import site_table_writer
from hf_genome.signals.sites import NOWHERE, Sites

if TYPE_CHECKING:
    from hf_genome.inference.methylation import MethylationCaller

BAM_END_BYTES = 2**24
FEWEST_CUT_BYTES = 2**26
MOST_READING_THREADS = 8


def methylation_results(output: Path | None, tsv: Path | None, plan: Plan) -> FileResults:
    results = FileResults(output, record_kind(output), tsv, MethylationTally)
    results.check(plan)
    return results


def refuse_existing_calls(source: MethylationInput, base: str, code: str) -> None:
    if any(map(Modification(base, code).is_called_in, source.first_records)):
        raise InputError(
            f"{source.bam}: already has modification calls on {base}. Pass `--existing-tags replace` "
            "to replace them, or `--existing-tags keep` to call only the reads that have none."
        )


def call_to_files(
    source: MethylationInput,
    caller: "MethylationCaller",
    results: FileResults,
    plan: Plan,
    replace: bool,
    command: str,
) -> str:
    """Gives the closing lines. Without `replace`, a record with calls on the model's base keeps them."""
    modification = Modification(caller.extractor.base, caller.extractor.modification_code)
    header = with_program(source.header, caller.describe(), command)

    def call(work: Work) -> None:
        tally = work.resumed(MethylationTally())
        records = _records_of(source, work.record.shard, min(caller.runtime.threads, MOST_READING_THREADS))
        groups = source.groups(caller.group_samples, itertools.islice(records, work.record.done, None))
        with Stages() as stages:
            items = caller.run(
                stages, (_make_room(group, modification, replace) for group in groups), source.span
            )
            writer = functools.partial(_writer, header, modification, tally)
            work.write(tqdm(items, unit=" records", disable=None, leave=False), writer, tally)

    reference = source.genome.path if source.genome else None
    settings = {
        **input_settings(
            "call-methylation", source.files, reference, source.read_ids, source.max_reads, source.chemistry
        ),
        **model_settings("methylation", caller),
        "--bam": f"checksum {file_fingerprint(source.bam, BAM_END_BYTES)}",
        "--region": source.region
        and f"{source.region.contig}:{source.region.start + 1}-{source.region.stop}",
        "--existing-tags": "replace" if replace else "keep or refuse",
    }
    return carry_out(JobRecord(settings, {"input": str(source.bam), "command": command}), plan, results, call)


def _records_of(source: MethylationInput, shard: Shard, threads: int) -> Iterator[pysam.AlignedSegment]:
    """A large BAM is cut by its bytes. Anything else takes a pass, to weigh the records that are selected."""
    if shard.is_whole:
        return source.records(threads)
    is_selection = not (source.region is source.read_ids is source.max_reads is None)
    with open_alignments(source.bam) as alignments:
        is_blocked_bam = alignments.is_bam and alignments.compression == "BGZF"
    if is_blocked_bam and not is_selection and source.bam.stat().st_size >= FEWEST_CUT_BYTES:
        return stretch_records(source.bam, *shard, threads)
    sizes = (1 + (0 if not_callable(record) else record.query_length) for record in source.records(threads))
    numbers = shard.stretch(array.array("q", itertools.accumulate(sizes)))
    return itertools.islice(source.records(threads), numbers.start, numbers.stop)


@contextlib.contextmanager
def _writer(
    header: pysam.AlignmentHeader,
    modification: Modification,
    tally: MethylationTally,
    output: Path,
    tsv: Path | None = None,
) -> Iterator[Callable[[ReadToCall], None]]:
    with contextlib.ExitStack() as stack:
        tabulate = tsv and stack.enter_context(site_table_writer(tsv))
        write_record = stack.enter_context(record_writer(output, header))

        def write(item: ReadToCall) -> None:
            record, read, sites = item.record, item.read, item.outcome
            assert record is not None
            tally.add(sites)
            tally.emptied += item.lost_calls and not isinstance(sites, Sites)
            add_calls(item, modification)
            if tabulate and isinstance(sites, Sites) and read is not None:
                tabulate(item.read_id, read.alignment, sites)
            if item.file and item.file.barcode and not (record.has_tag("BC") or record.has_tag("SM")):
                record.set_tag("BC", item.file.barcode, "Z")
            write_record(record)

        yield write


def add_calls(item: ReadToCall, modification: Modification) -> None:
    """Tag the record of a read that was called. A site with no base in the read cannot be expressed."""
    record, read, sites = item.record, item.read, item.outcome
    if record is not None and read is not None and isinstance(sites, Sites):
        in_read = sites.read_pos != NOWHERE
        positions = sites.read_pos[in_read] - read.clipped[0]
        calls = modification.group(read.sequence, positions, sites.probability[in_read])
        set_groups(record, [*modification.other_groups(record), calls])


def _make_room(group: list[ReadToCall], modification: Modification, replace: bool) -> list[ReadToCall]:
    """Remove the calls to be replaced, from every record, or mark the reads whose tags cannot be added to."""
    for item in group:
        assert item.record is not None
        is_taken = modification.is_called_in(item.record)
        try:
            if is_taken and not replace:
                raise UnusableReadError("already has calls")
            others = modification.other_groups(item.record)
        except UnusableReadError as error:
            if not replace:
                item.outcome = error.with_traceback(None) if item.outcome is None else item.outcome
                continue
            is_taken, others = True, []
        if is_taken:
            set_groups(item.record, others)
            item.lost_calls = True
    return group


def with_program(header: pysam.AlignmentHeader, description: str, command: str) -> pysam.AlignmentHeader:
    taken = [program["ID"] for program in header_fields(str(header), "@PG") if "ID" in program]
    names = (f"hf-genome.{number}" if number else "hf-genome" for number in itertools.count())
    fields = {
        "ID": next(name for name in names if name not in taken),
        "PN": "hf-genome",
        "PP": "".join(taken[-1:]),
    }
    line = header_line("PG", fields | {"VN": __version__, "DS": description, "CL": command})
    return pysam.AlignmentHeader.from_text(header_text(header) + line)
