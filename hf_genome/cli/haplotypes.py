"""`hf-genome haplotypes`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def haplotypes(
    modbam: Annotated[Path, typer.Argument(help="Aligned BAM with MM, ML, HP and PS tags, best indexed.")],
    regions: Annotated[Path, typer.Option(help="BED of the regions to test.")],
    reference: Annotated[Path, typer.Option(help="The FASTA that the reads are aligned to.")],
    vcf: Annotated[
        Path | None, typer.Option(help="The sample's variants. CpGs that they alter are listed and left out.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A table, or .json. [default: standard output]")
    ] = None,
    min_reads: Annotated[int, typer.Option(min=1, help="Reads of each haplotype that a test needs.")] = 5,
) -> None:
    """Test regions for a difference in methylation between haplotypes."""
    from hf_genome.analysis.haplotypes import compare_haplotypes
    from hf_genome.analysis.report.cells import tsv
    from hf_genome.cli.reports import made_by, write_report
    from hf_genome.io.output import refuse_overwriting, text_writer

    refuse_overwriting([output], [modbam, regions, reference, vcf])
    rows = compare_haplotypes(modbam, regions, reference, vcf, min_reads)
    if output and output.suffix.lower() == ".json":
        write_report(made_by([modbam]) | {"min_reads": min_reads, "regions": rows}, output, as_json=True)
    else:
        with text_writer(output) as write:
            write(tsv(rows))
    tested = sum(row["p_value"] is not None for row in rows)
    print(f"{len(rows):,} rows. {tested:,} have {min_reads} reads of each haplotype.", file=sys.stderr)
    if vcf is None:
        print("Without --vcf, a variant in a CpG can pass for a difference.", file=sys.stderr)
