"""Frequency against rank for codons and k-mers. Under Zipf's law it is a line of slope -1 on log axes.

python -m benchmarks.zipf GENOME GTF [--plot OUT.png]

Codons are read in frame from the GTF's CDS features, each once however many transcripts share it. Those that
an intron splits are left out, as are stop codons, which a GTF's CDS omits. K-mers are from both strands.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import linregress

from benchmarks.figures import FIGURES, save
from benchmarks.markov import count_kmers
from hf_genome.data.genomes import Genomes
from hf_genome.dna import reverse_complement
from hf_genome.io.genome import Genome
from hf_genome.io.text import read_lines

KMER_SIZES = 3, 4, 5, 6, 8


def count_codons(genome: Genome, gtf: Path) -> Counter[str]:
    places = set()
    for _, line in read_lines(gtf):
        cells = line.split("\t")
        if len(cells) > 7 and cells[2] == "CDS" and cells[0] in genome.lengths:
            start, stop, strand, phase = int(cells[3]) - 1, int(cells[4]), cells[6], int(cells[7])
            starts = (
                range(start + phase, stop - 2, 3) if strand == "+" else range(stop - phase - 3, start - 1, -3)
            )
            places.update((cells[0], own, strand) for own in starts)
    codons = ((genome.fetch(contig, start, start + 3), strand) for contig, start, strand in places)
    return Counter(
        own if strand == "+" else reverse_complement(own) for own, strand in codons if "N" not in own
    )


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genome", type=Path)
    parser.add_argument("gtf", type=Path)
    parser.add_argument("--plot", type=Path, default=FIGURES / "zipf.png")
    options = parser.parse_args(words)
    if not (codons := count_codons(Genome(options.genome), options.gtf)):
        parser.error(f"{options.gtf} has no CDS on the contigs of {options.genome}")
    sequences = [stretch.codes for stretch in Genomes([options.genome]).stretches]
    counts = {"codons": np.array(list(codons.values()))}
    counts |= {f"{k}-mers": count_kmers(sequences, k) for k in KMER_SIZES}

    figure = Figure((6.5, 4.5), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "rank", "ylabel": "frequency"})
    print("| words | counted | distinct | slope | R² |\n|---|--:|--:|--:|--:|")
    for name, own in counts.items():
        shares = np.sort(own[own > 0])[::-1] / own.sum()
        ranks = np.arange(1, len(shares) + 1)
        fit = linregress(np.log(ranks), np.log(shares))
        print(f"| {name} | {own.sum():,} | {len(shares):,} | {fit.slope:.2f} | {fit.rvalue**2:.2f} |")
        axes.loglog(ranks, shares, label=name)
    axes.loglog([1, 1e5], [0.1, 1e-6], "k:", label="Zipf's law")
    axes.legend()
    save(figure, options.plot)


if __name__ == "__main__":
    main()
