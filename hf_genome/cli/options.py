"""Arguments and options that several commands share."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_BASECALLER, DEFAULT_METHYLATION_CALLER

Reads = Annotated[
    list[Path],
    typer.Argument(metavar="READS...", help="POD5, FAST5, SLOW5 or BLOW5 files, or folders of them."),
]
Json = Annotated[bool, typer.Option("--json", help="Write JSON instead of text.")]
Plots = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Also save each plot as PNG and SVG, and each table as TSV."),
]

MODEL_HELP = "A name from `hf-genome models`, a checkpoint folder or a Hub id."
Model = Annotated[str, typer.Option(help=MODEL_HELP)]
# None stands for the default, which a local folder of the same name must not replace.
BasecallModel = Annotated[str | None, typer.Option(help=f"{MODEL_HELP} [default: {DEFAULT_BASECALLER}]")]
MethylationModel = Annotated[
    str | None, typer.Option(help=f"{MODEL_HELP} [default: {DEFAULT_METHYLATION_CALLER}]")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[
    str,
    typer.Option(help="auto, float32, bfloat16, float16 or, to basecall, int8. auto goes by the hardware."),
]
Threads = Annotated[int | None, typer.Option(min=1, help="CPU threads. [default: one for each core]")]
BeamSize = Annotated[
    int | None, typer.Option(min=1, max=256, help="1 is greedy decoding. [default: 5, or 32 with --lm run]")
]
Lm = Annotated[
    str | None,
    typer.Option(
        metavar="run|DIR",
        help="Decode with a language model: one counted from the run's other reads, or a stored one. "
        "For clonal samples: it pulls rare alleles towards the majority.",
    ),
]
LmAlpha = Annotated[float | None, typer.Option(help="The language model's weight. [default: its own]")]
LmBonus = Annotated[float | None, typer.Option(help="Each base scores (bonus x P)^alpha. [default: its own]")]
LmBeta = Annotated[
    float | None, typer.Option(help="Score length^beta in place of the bonus, as the paper does.")
]
LmMemory = Annotated[
    float | None, typer.Option(help="Gigabytes that the table of --lm run may grow to. [default: 8]")
]
BatchSize = Annotated[
    int | None,
    typer.Option(min=1, help="Signal in a batch, in units of 4,096 samples. [default: from memory]"),
]

MaxReads = Annotated[int | None, typer.Option(min=1, help="Stop after this many reads.")]
ReadIds = Annotated[
    Path | None,
    typer.Option(help="Use only these reads: one id on each line, or a table with a read_id column."),
]
Chemistry = Annotated[
    str | None, typer.Option(help="The reads' chemistry, such as r9.4.1. Overrides what the files say.")
]
Shard = Annotated[
    str | None,
    typer.Option(
        metavar="I/N", help="Call only part I of N, counted from 1. `hf-genome merge` joins the parts."
    ),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with an unfinished run to the same output, if there is one.")
]


def command_line() -> str:
    """As the user typed it, for output headers."""
    return shlex.join(["hf-genome", *sys.argv[1:]])
