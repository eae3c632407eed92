"""Writes the simulated inputs of `benchmarks.growth`."""

from pathlib import Path

import numpy as np
import pysam
import torch
from transformers import BertConfig, BertForMaskedLM

from benchmarks.command import cost
from hf_genome.data.profile import Profile
from hf_genome.dna import decode
from hf_genome.io.alignments import read_records
from hf_genome.models.dnabert.tokenization import kmer_tokenizer

GENOMES = {"few": 20_000, "many": 200_000, "long": 2_000_000}
LIBRARIES = {"few": (3, 2000), "many": (10, 4000)}  # Coverage, and mean length.
MOTIF = "TGACGCAT"


def write_inputs(folder: Path, scale: int) -> None:
    random = np.random.default_rng(scale)
    genomes = {
        name: decode(random.integers(0, 4, bases * scale, np.uint8)) for name, bases in GENOMES.items()
    }
    for name, bases in genomes.items():
        (folder / f"{name}.fa").write_text(f">{name}\n{bases}\n")
    for name, (coverage, length) in LIBRARIES.items():
        words = "simulate", f"{name}.fa", "-o", name, "--coverage", coverage, "--read-length", length
        cost("-m", "hf_genome", *words, cwd=folder)
        _write_truth(folder / f"{name}.cov", name, genomes[name])
    reads = (
        f">{read.query_name}\n{read.get_forward_sequence()}\n"
        for read in read_records(folder / "few/truth.bam")
    )
    (folder / "few/truth.fa").write_text("".join(reads))
    _write_phased(folder / "many/truth.bam", folder / "many/phased.bam")
    starts = range(0, len(genomes["many"]), 10_000)
    (folder / "regions.bed").write_text("".join(f"many\t{at}\t{at + 2000}\n" for at in starts))
    levels = np.ndenumerate(Profile.load().levels.levels)
    (folder / "levels.tsv").write_text(
        "".join(f"{decode(np.uint8(kmer))}\t{level}\n" for kmer, level in levels)
    )
    _write_rows(folder / "rows.csv", genomes["long"], 600 * scale, 100)
    _write_rows(folder / "short.csv", genomes["long"], 300 * scale, 20)
    _write_variants(folder / "variants.vcf", genomes["many"], 100 * scale)
    _write_bert(folder / "bert", layers=scale)


def _write_phased(source: Path, path: Path) -> None:
    with pysam.AlignmentFile(source) as records, pysam.AlignmentFile(path, "wb", template=records) as bam:
        for number, record in enumerate(records):
            record.set_tag("HP", 1 + number % 2)
            bam.write(record)
    pysam.index(str(path))


def _write_truth(path: Path, contig: str, bases: str) -> None:
    """Every other CpG is said to be methylated, so that both classes occur."""
    cpgs = (at for at in range(len(bases)) if bases.startswith("CG", at))
    rows = ((at + strand, 20 * (n % 2)) for n, at in enumerate(cpgs) for strand in (1, 2))
    path.write_text("".join(f"{contig}\t{at}\t{at}\t{5 * own}\t{own}\t{20 - own}\n" for at, own in rows))


def _write_rows(path: Path, bases: str, count: int, length: int) -> None:
    pieces = (bases[n * length : (n + 1) * length] for n in range(count))
    rows = (f"{MOTIF}{own[len(MOTIF) :]},1" if n % 2 else f"{own},0" for n, own in enumerate(pieces))
    path.write_text("\n".join(["sequence,label", *rows]))


def _write_variants(path: Path, bases: str, count: int) -> None:
    places = range(500, 500 + 1000 * count, 1000)
    rows = (f"many\t{at + 1}\t.\t{bases[at]}\t{'AC'[bases[at] == 'A']}\t.\t.\t.\n" for at in places)
    path.write_text("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n" + "".join(rows))


def _write_bert(folder: Path, layers: int) -> None:
    """Random weights, laid out as the published DNABERT's."""
    torch.manual_seed(0)
    vocabulary = kmer_tokenizer(6).get_vocab()
    BertForMaskedLM(BertConfig(vocab_size=len(vocabulary), num_hidden_layers=layers)).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)))
