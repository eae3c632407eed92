"""`hf-genome convert`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def convert(
    source: Annotated[Path, typer.Argument(help="A Bonito model folder, or an ont-bonito release archive.")],
    out_dir: Annotated[Path, typer.Argument(help="A new folder for the checkpoint.")],
    chemistry: Annotated[str, typer.Option(help="What the model was trained on.")] = "r9.4.1",
    sample_rate: Annotated[int, typer.Option(min=1, help="The rate that it was trained on, in Hz.")] = 4000,
) -> None:
    """Turn a Bonito QuartzNet model into a checkpoint."""
    from hf_genome.models.quartznet.convert import convert_bonito

    result = convert_bonito(source, out_dir, chemistry, sample_rate)
    print(
        f"Converted {result.origin}: {result.tensors} tensors used, none dropped, "
        f"{result.parameters:,} parameters.\nIts licence is in {out_dir / 'README.md'}.",
        file=sys.stderr,
    )
