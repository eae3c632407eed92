"""`hf-genome calibrate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_BASECALLER, resolve_model
from hf_genome.cli import options
from hf_genome.errors import InputError


def calibrate(
    bam: Annotated[Path, typer.Argument(help="The model's own calls, from `basecall --reference`.")],
    model: options.BasecallModel = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a calibrated copy to this new folder.")
    ] = None,
    in_place: Annotated[bool, typer.Option("--in-place", help="Change the model's own config.json.")] = False,
    max_reads: Annotated[int, typer.Option(min=1, help="Stop after this many aligned reads.")] = 10_000,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the qualities before and after: .png, .svg, .pdf or .html.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Fit a basecaller's quality scores to aligned reads."""
    from hf_genome.cli.reports import made_by, write_report
    from hf_genome.inference.calibration_job import AlignedCalls, check_destination, store_in_place

    if in_place == (output is not None):
        raise InputError("give either -o FOLDER, for a calibrated copy, or --in-place.")
    model = resolve_model(model, DEFAULT_BASECALLER)
    check_destination(model, output)
    if plot:
        from hf_genome.analysis.report.page import check_plot_name
        from hf_genome.io.output import refuse_overwriting

        check_plot_name(plot)
        refuse_overwriting([plot], [bam])
    calls = AlignedCalls(bam)

    from hf_genome.inference.checkpoints import load_basecaller, weights_checksum
    from hf_genome.inference.publishing import Repository

    calls.check_model(model, weights_checksum(load_basecaller(model)[0]))
    counts = calls.count(max_reads)
    fitted = counts.fit()
    if output is None:
        store_in_place(Path(model), fitted)
    else:
        copy = Repository(model)
        copy.model.config.quality_scale, copy.model.config.quality_bias = fitted
        copy.save(output)
    used = {"reads": len(counts.bases), "aligned_bases": int(counts.bases.sum())}
    report = {**made_by([bam]), **used, "skipped_reads": dict(calls.skipped), **counts.report(fitted)}
    write_report(report, None, as_json)
    print(f"Stored the calibration in {output or model}.", file=sys.stderr)
    if plot:
        from hf_genome.analysis.report.accuracy_pages import calibration_page

        calibration_page(report).save(plot)
