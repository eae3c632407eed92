"""Fits the simulator to real reads whose bases are known, and traces those reads for training.

    python recipes/fit_simulator.py recipes/configs/fit-r9.4.1.yaml

It writes profile.npz, train.npz and validation.npz. See docs/simulation.md.
"""

import dataclasses
from pathlib import Path

from hf_genome.data.genomes import HeldOut, read_codes
from hf_genome.data.known_reads import KnownSample, fit_known_reads
from hf_genome.data.traces import save_traces
from hf_genome.errors import InputError
from hf_genome.io.kmer_tables import read_kmer_table
from hf_genome.io.output import atomic_folder
from hf_genome.training.launch import option, run_recipe


@dataclasses.dataclass
class FitArguments:
    output_dir: str = option("A new folder for the results.")
    kmer_table: str = option("Levels to start the alignment from.")
    reads: list[str] = option("Signal files or folders, one for each sample.")
    sequences: list[str] = option("For each sample, a FASTA of each read's true bases, named by read id.")
    modified: list[str] = option("For each sample, motifs that may be modified: 'GaTC,CcWGG', or ''.", [])
    exclude: list[str] = option("FASTA files of sequence that training must not see.", [])
    chemistry: str | None = option("The reads' chemistry. Overrides what the files say.", None)
    validation_share: float = option("The share of each sample to hold out, as whole loci.", 0.08)


ARGUMENTS = (FitArguments,)


def main(arguments: FitArguments) -> None:
    motifs = arguments.modified or [""] * len(arguments.reads)
    if not len(arguments.reads) == len(arguments.sequences) == len(motifs):
        raise InputError("--reads, --sequences and --modified each need one value for each sample.")
    samples = [
        KnownSample(Path(reads), Path(sequences), modified.replace(",", " ").split())
        for reads, sequences, modified in zip(arguments.reads, arguments.sequences, motifs, strict=True)
    ]
    table = read_kmer_table(Path(arguments.kmer_table))
    excluded = HeldOut(read_codes(map(Path, arguments.exclude)))
    with atomic_folder(Path(arguments.output_dir)) as folder:
        fit = fit_known_reads(samples, table, arguments.chemistry, excluded, arguments.validation_share)
        fit.profile.save(folder / "profile.npz")
        for name, traces in ("train", fit.training), ("validation", fit.validation):
            if traces:
                save_traces(folder / f"{name}.npz", traces)
            print(f"{name}: {sum(map(len, traces)):,} of the {fit.bases:,} bases in {fit.reads:,} reads")


if __name__ == "__main__":
    run_recipe(main, *ARGUMENTS)
