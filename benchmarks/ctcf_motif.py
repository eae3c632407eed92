"""Whether `motifs` recovers JASPAR's CTCF motif from a model fine-tuned on a few hundred peaks.

python -m benchmarks.ctcf_motif ../shared/data/dna [--model M] [--output DIR] [RECIPE FLAGS]

The five cell lines' peaks are merged. The last fifth along the genome is the model's test set, and `motifs`
is given all of them.
"""

import argparse
import contextlib
import json
import re
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hf_genome.analysis.motifs.matrices import align, consensus
from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL
from hf_genome.cli.main import app
from hf_genome.io.genome import Genome
from hf_genome.io.intervals import read_intervals
from hf_genome.io.motif_files import MEME
from hf_genome.training.launch import run_recipe
from recipes import finetune_dnabert

SAME_SITE_BASES = 150  # Summits that follow each other so closely are one peak.
TEST_SHARE = 0.2


def read_jaspar(path: Path) -> np.ndarray:
    counts = np.array([row.split() for row in re.findall(r"\[(.*)\]", path.read_text())], float).T
    return counts / counts.sum(1, keepdims=True)


def read_meme(path: Path) -> dict[str, np.ndarray]:
    blocks = (block.strip().splitlines() for block in path.read_text().split("\nMOTIF ")[1:])
    return {lines[0].split()[0]: np.loadtxt(lines[2:]) for lines in blocks}


def merged_summits(files: Iterable[Path], genome: Genome) -> Iterator[tuple[str, int]]:
    groups: list[tuple[str, list[int]]] = []
    windows = (peak.centred(1) for path in files for peak in read_intervals(path, genome.lengths))
    for contig, summit, _ in sorted(windows):
        if not groups or groups[-1][0] != contig or summit - groups[-1][1][-1] > SAME_SITE_BASES:
            groups.append((contig, []))
        groups[-1][1].append(summit)
    return ((contig, statistics.median_low(summits)) for contig, summits in groups)


def measure(data: Path, model: str, folder: Path, flags: list[str]) -> None:
    fasta = data / "hg38/genome.fa.gz"
    summits = list(merged_summits((data / "hg38/peaks").glob("CTCF.*.narrowPeak"), Genome(fasta)))
    trained = round(len(summits) * (1 - TEST_SHARE))
    for name, own in {"train": summits[:trained], "test": summits[trained:], "all": summits}.items():
        (folder / f"{name}.bed").write_text("".join(f"{contig}\t{at}\t{at + 1}\n" for contig, at in own))
    words = [
        "--model_name_or_path",
        model,
        "--task",
        "peaks",
        "--genome",
        fasta,
        "--output_dir",
        folder / "model",
    ]
    words += ["--train_file", folder / "train.bed", "--test_file", folder / "test.bed"]
    words += ["--save_strategy", "no", "--disable_tqdm", "true", *flags]
    with contextlib.redirect_stdout(sys.stderr):
        run_recipe(finetune_dnabert.main, *finetune_dnabert.ARGUMENTS, words=list(map(str, words)))
    config = json.loads((folder / "model/config.json").read_text())
    words = ["motifs", folder / "all.bed", "--genome", fasta, "--peak-bases", config["trained_bases"]]
    app(list(map(str, [*words, "--model", folder / "model", "-o", folder / "motifs"])), standalone_mode=False)

    jaspar, found = read_jaspar(data / "motifs/MA0139.1.jaspar"), read_meme(folder / "motifs" / MEME)
    print(
        f"{len(summits)} peaks; the model has {config['accuracy']}. JASPAR's MA0139.1 is {consensus(jaspar)}."
    )
    if not found:
        sys.exit("No motif was found.")
    print("| motif | consensus, on JASPAR's strand | columns aligned | correlation |\n|---|---|--:|--:|")
    for name, shares in found.items():
        best = align(jaspar, shares)
        letters = consensus(shares[::-1, ::-1] if best.is_reverse else shares)
        print(f"| {name} | {letters} | {best.overlap} of {len(jaspar)} | {best.correlation:.3f} |")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="holds hg38/ and motifs/")
    parser.add_argument("--model", default=DEFAULT_SEQUENCE_MODEL)
    parser.add_argument("--output", type=Path, help="a new folder in which to keep the model and the logos")
    arguments, flags = parser.parse_known_args(words)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.output or Path(scratch)).mkdir(parents=True, exist_ok=True)
        measure(arguments.data, arguments.model, folder, flags)


if __name__ == "__main__":
    main()
