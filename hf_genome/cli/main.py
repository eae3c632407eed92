"""The entry point: lists the commands, and turns expected failures into short messages."""

import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from hf_genome import __version__
from hf_genome.cli import (
    align,
    basecall,
    calibrate,
    call_methylation,
    convert,
    embed,
    evaluate,
    haplotypes,
    inspect,
    lm,
    merge,
    models,
    motifs,
    pileup,
    plot,
    predict,
    prepare,
    publish,
    run,
    simulate,
    variants,
)
from hf_genome.errors import InputError, OutputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command()(basecall.basecall)
app.command()(pileup.pileup)
app.command()(call_methylation.call_methylation)
app.command()(align.align)
app.command()(haplotypes.haplotypes)
app.command()(merge.merge)
app.command()(predict.predict)
app.command()(embed.embed)
app.command()(variants.variants)
app.command()(motifs.motifs)
app.command()(convert.convert)
app.command()(inspect.inspect)
app.command()(models.models)
app.command()(publish.publish)
app.command()(calibrate.calibrate)
app.command()(simulate.simulate)
app.add_typer(evaluate.app, name="evaluate")
app.add_typer(plot.app, name="plot")
app.add_typer(lm.app, name="lm")
app.add_typer(prepare.app, name="prepare")


def _print_version(requested: bool) -> None:
    if requested:
        print(f"hf-genome {__version__}")
        raise typer.Exit


@app.callback()
def describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Call bases and methylation from raw nanopore signal."""


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # torch and transformers make a million objects, which each full collection would search.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    logging.basicConfig(format="%(message)s")
    # As an exception, a scheduler's SIGTERM clears up, and keeps what --resume can use.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (InputError, OutputError) as error:
        print(f"hf-genome: {error}", file=sys.stderr)
        sys.exit(1)
