"""`hf-genome evaluate`."""

import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hf_genome.cli import options
from hf_genome.cli.evaluate_methylation import methylation
from hf_genome.cli.evaluation_output import EvaluationOutput, ReportFiles
from hf_genome.errors import InputError

if TYPE_CHECKING:
    from hf_genome.io.reference import Reference
    from hf_genome.io.sequences import SequenceRecord

logger = logging.getLogger(__name__)
app = typer.Typer(no_args_is_help=True, help="Measure calls against the truth.")

Calls = Annotated[
    list[Path], typer.Argument(help="FASTQ, FASTA, SAM or BAM, from any basecaller. All are pooled.")
]
Truth = Annotated[Path, typer.Option(help="The true sequence: FASTA or a .mmi index.")]


@app.command()
def basecalls(
    calls: Calls,
    reference: Truth,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(help="Other calls of the same reads to compare with, such as an earlier model's."),
    ] = None,
    outputs: ReportFiles = None,
    as_json: options.Json = False,
    plots: options.Plots = None,
    threads: options.Threads = None,
) -> None:
    """Report identity, error types, homopolymers, repeats and quality calibration."""
    from tqdm import tqdm

    from hf_genome.analysis.basecall_accuracy import AccuracyCounts, assess_read, compare_reports
    from hf_genome.inference.stages import Stages

    def measure(records: Iterator["SequenceRecord"], truth: "Reference", threads: int) -> dict[str, Any]:
        counts = AccuracyCounts()
        with Stages() as stages:
            assessed = stages.map(lambda record: assess_read(record, truth), records, threads)
            for read_counts in tqdm(assessed, unit=" reads", disable=None, leave=False):
                counts += read_counts
        return counts.report()

    output = EvaluationOutput(outputs, as_json, plots, [*calls, *(baseline or ())], [reference])
    report, *earlier = _reports_on_calls(measure, list(filter(None, [calls, baseline])), reference, threads)
    if earlier:
        report["comparison"] = compare_reports(earlier[0], report)
    output.write(report, "basecalls")
    if earlier and earlier[0]["reads"] != report["reads"]:
        logger.warning("The baseline has another number of reads, which may explain some of the changes.")


@app.command()
def consensus(
    calls: Calls,
    reference: Truth,
    outputs: ReportFiles = None,
    coverage: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N,N,...",
            help="Reads to polish each window with. A row for all is added. [default: 1,3,5,10,20,30,50]",
        ),
    ] = None,
    same_windows: Annotated[
        bool, typer.Option("--same-windows", help="Use only the windows that reach the highest coverage.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Decides which reads are drawn.")] = 0,
    as_json: options.Json = False,
    plots: options.Plots = None,
    threads: options.Threads = None,
) -> None:
    """Report the identity of the reads' polished consensus, by coverage."""
    from hf_genome.analysis.consensus import (
        DEFAULT_COVERAGES,
        UNEQUAL_WINDOWS,
        check_coverages,
        consensus_accuracy,
    )

    coverages = _parse_coverages(",".join(coverage)) if coverage else DEFAULT_COVERAGES
    check_coverages(coverages)

    def measure(records: Iterator["SequenceRecord"], truth: "Reference", threads: int) -> dict[str, Any]:
        return consensus_accuracy(
            records, truth, coverages, same_windows=same_windows, seed=seed, threads=threads, progress=True
        )

    output = EvaluationOutput(outputs, as_json, plots, calls, [reference])
    [report] = _reports_on_calls(measure, [calls], reference, threads)
    output.write(report, "consensus")
    if not report["same_windows"]:
        logger.warning(UNEQUAL_WINDOWS)


app.command()(methylation)


def _parse_coverages(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in text.split(",") if word.strip() != "all")
    except ValueError:
        raise InputError(f"--coverage {text!r}: give whole numbers with commas, such as 5,10,30.") from None


def _reports_on_calls(
    measure: Callable[[Iterator["SequenceRecord"], "Reference", int], dict[str, Any]],
    call_sets: list[list[Path]],
    reference: Path,
    threads: int | None,
) -> Iterator[dict[str, Any]]:
    """One for each set of files."""
    from hf_genome.analysis.basecall_accuracy import UnmappedError
    from hf_genome.io.reference import Reference
    from hf_genome.io.sequences import read_sequences
    from hf_genome.io.signal_files.workers import usable_cores

    if missing := next((path for calls in call_sets for path in calls if not path.exists()), None):
        raise InputError(f"{missing}: no such file.")
    threads = threads or usable_cores()
    truth = Reference(reference, threads)
    for calls in call_sets:
        try:
            yield measure(itertools.chain.from_iterable(map(read_sequences, calls)), truth, threads)
        except UnmappedError as error:
            raise InputError(f"{calls[0]}: {UnmappedError(error.reads, reference)}") from error
