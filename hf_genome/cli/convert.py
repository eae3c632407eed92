"""`hf-genome convert`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.errors import InputError


def convert(
    source: Annotated[
        Path,
        typer.Argument(help="A Bonito folder or release archive, a Rockfish .ckpt, or a DNABERT folder."),
    ],
    out_dir: Annotated[Path, typer.Argument(help="A new folder for the checkpoint.")],
    chemistry: Annotated[
        str | None, typer.Option(help="What the model was trained on. [default: that of the published ones]")
    ] = None,
    sample_rate: Annotated[
        int | None, typer.Option(min=1, help="The rate that it was trained on, in Hz.")
    ] = None,
) -> None:
    """Turn a Bonito, Rockfish or DNABERT model into a checkpoint."""
    from hf_genome.models.dnabert.convert import convert_dnabert, dnabert_folder
    from hf_genome.models.quartznet.convert import convert_bonito
    from hf_genome.models.rockfish.convert import convert_rockfish

    if not (source / "config.toml").exists() and (folder := dnabert_folder(source)):
        if chemistry or sample_rate:
            raise InputError(
                f"{source}: --chemistry and --sample-rate are for signal models. Leave them out."
            )
        result = convert_dnabert(folder, out_dir)
    elif source.is_file() and source.suffix.lower() in (".ckpt", ".pt", ".pth"):
        result = convert_rockfish(source, out_dir, chemistry, sample_rate)
    else:
        result = convert_bonito(source, out_dir, chemistry, sample_rate)
    dropped = f"{len(result.dropped)} dropped that no head uses" if result.dropped else "none dropped"
    computed = f" and {len(result.computed)} checked against their formula" if result.computed else ""
    print(
        f"Converted {result.origin}: {result.tensors} tensors used{computed}, {dropped}, "
        f"{result.parameters:,} parameters.\nIts licence is in {out_dir / 'README.md'}.",
        file=sys.stderr,
    )
