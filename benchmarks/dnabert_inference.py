"""`predict` and `embed`, from FASTA to file, beside stock BERT of the same size. Weights are random.

python -m benchmarks.dnabert_inference [--presets small base] [--scale 1] [--cpu-time]

Stock BERT lacks the small preset's convolutions, and is given its k-mers already spaced. It runs through the
batched stock pipeline in float32, and as the network alone on length-sorted batches that are tokenised
beforehand, in bfloat16 if the machine has that. Ours includes reading and writing. Loading and first-use
compiling are never timed.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizerFast, pipeline

from benchmarks.table import machine, row, table
from hf_genome import DnaBertConfig, DnaBertForSequenceClassification, SequenceScorer
from hf_genome.dna import decode
from hf_genome.inference.runtime import Runtime
from hf_genome.inference.sequence_job import SequenceInput, embed_to_file, predict_to_file
from hf_genome.models.dnabert.convert import KEPT_SETTINGS
from hf_genome.models.dnabert.tokenization import backend_tokenizer

BASES = {"cpu": {"small": 400_000, "base": 16_000}, "cuda": {"small": 8_000_000, "base": 2_000_000}}
LENGTHS = {"101 bases": (101, 101), "500 bases": (500, 500), "50 to 500 bases": (50, 500)}
STOCK_BATCH_SIZES = {"cpu": 8, "cuda": 128}

Run = Callable[[], object]


class Stock:
    def __init__(self, config: DnaBertConfig, device: torch.device, precision: str) -> None:
        self.k, self.device, self.batch_size = config.kmer_size, device, STOCK_BATCH_SIZES[device.type]
        self.tokenizer = BertTokenizerFast(vocab=backend_tokenizer(self.k).get_vocab(), do_lower_case=False)
        settings = BertConfig(**{name: getattr(config, name) for name in KEPT_SETTINGS})
        self.model = BertForSequenceClassification(settings).to(device).eval()
        self.bare = copy.deepcopy(self.model).to(getattr(torch, precision))

    def spaced(self, sequences: list[str]) -> list[str]:
        k = self.k
        return [" ".join(bases[at : at + k] for at in range(len(bases) - k + 1)) for bases in sequences]

    def through_pipeline(self, job: str, sequences: list[str]) -> Run:
        texts, parts = self.spaced(sequences), {"tokenizer": self.tokenizer, "device": self.device}
        if job == "predict":
            run = pipeline("text-classification", self.model, **parts)
        else:  # Without `return_tensors`, making lists would slow it further.
            run = pipeline("feature-extraction", self.model.bert, return_tensors=True, **parts)
        run(texts[0][: 20 * (self.k + 1)])
        return lambda: run(texts, batch_size=self.batch_size)

    def sorted_batches(self, job: str, sequences: list[str]) -> Run:
        texts, size = sorted(self.spaced(sequences), key=len), self.batch_size
        batches = [
            self.tokenizer(texts[at : at + size], padding=True, return_tensors="pt").to(self.device)
            for at in range(0, len(texts), size)
        ]

        @torch.inference_mode()
        def run() -> object:
            if job == "predict":
                return torch.cat([self.bare(**batch).logits for batch in batches]).cpu()
            return torch.cat([self.bare.bert(**batch)[0].mean(1) for batch in batches]).cpu()

        run()
        return run


def ours(job: str, sequences: list[str], scorer: SequenceScorer, folder: Path) -> Run:
    fasta = folder / "sequences.fa"
    fasta.write_text("".join(f">{number}\n{bases}\n" for number, bases in enumerate(sequences)))

    def run() -> object:
        source = SequenceInput(fasta, None, None, None)
        if job == "predict":
            return predict_to_file(source, scorer, folder / "out.tsv", both_strands=False)
        return embed_to_file(source, scorer, folder / "out.npz", "mean", per_base=False, both_strands=False)

    run()
    return run


def random_sequences(bases: float, shortest: int, longest: int) -> list[str]:
    generator, count = np.random.default_rng(0), max(2, round(2 * bases / (shortest + longest)))
    lengths = generator.permutation(np.linspace(shortest, longest, count).round().astype(int))
    return [decode(generator.integers(4, size=length)) for length in lengths]


def measure(
    presets: list[str], scale: float = 1, clock: Callable[[], float] = time.perf_counter
) -> list[dict]:
    def seconds(run: Run) -> float:
        start = clock()
        run()
        return clock() - start

    runtime, rows = Runtime.choose(), []
    precision = "float32" if runtime.precision == "float32" else "bfloat16"
    for preset in presets:
        torch.manual_seed(0)
        config = DnaBertConfig.preset(preset)
        stock = Stock(config, runtime.device, precision)
        scorer = SequenceScorer(DnaBertForSequenceClassification(config), runtime)
        baselines = {"float32 pipeline": stock.through_pipeline, f"{precision}, sorted": stock.sorted_batches}
        for lengths, limits in LENGTHS.items():
            sequences = random_sequences(scale * BASES[runtime.device.type][preset], *limits)
            for job in "predict", "embed":
                with tempfile.TemporaryDirectory() as scratch:
                    rate = len(sequences) / seconds(ours(job, sequences, scorer, Path(scratch)))
                for name, prepare in baselines.items():
                    stock_rate = len(sequences) / seconds(prepare(job, sequences))
                    rows.append(row(f"{job}, {preset}, {lengths}", name, "sequences/s", stock_rate, rate))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presets", nargs="+", choices=list(BASES["cpu"]), default=list(BASES["cpu"]))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of sequences")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a busy machine")
    arguments = parser.parse_args()
    print(f"{machine()}; ours in {Runtime.choose().precision}")
    chosen_clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(table(measure(arguments.presets, arguments.scale, chosen_clock)))
