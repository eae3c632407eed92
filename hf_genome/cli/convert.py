"""`hf-genome convert`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def convert(
    source: Annotated[
        Path, typer.Argument(help="A Bonito model folder or release archive, or a Rockfish .ckpt.")
    ],
    out_dir: Annotated[Path, typer.Argument(help="A new folder for the checkpoint.")],
    chemistry: Annotated[
        str | None, typer.Option(help="What the model was trained on. [default: that of the published ones]")
    ] = None,
    sample_rate: Annotated[
        int | None, typer.Option(min=1, help="The rate that it was trained on, in Hz.")
    ] = None,
) -> None:
    """Turn a Bonito or Rockfish model into a checkpoint."""
    from hf_genome.models.quartznet.convert import convert_bonito
    from hf_genome.models.rockfish.convert import convert_rockfish

    is_rockfish = source.is_file() and source.suffix.lower() in (".ckpt", ".pt", ".pth")
    result = (convert_rockfish if is_rockfish else convert_bonito)(source, out_dir, chemistry, sample_rate)
    computed = f" and {len(result.computed)} checked against their formula" if result.computed else ""
    print(
        f"Converted {result.origin}: {result.tensors} tensors used{computed}, none dropped, "
        f"{result.parameters:,} parameters.\nIts licence is in {out_dir / 'README.md'}.",
        file=sys.stderr,
    )
