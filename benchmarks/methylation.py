"""Signal and BAM to modBAM, beside stock torch.nn transformer layers of the same size. Weights are random.

python -m benchmarks.methylation [--reads READS --bam BAM]

The baseline is the network alone, on length-sorted batches that are ready beforehand: in float32 on a CPU,
and under float16 autocast on a GPU. Ours includes reading and writing.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from transformers import pipeline

from benchmarks.command import time_command
from benchmarks.moved_reads import Pair, real_reads, simulated_read, with_sites, write_run
from benchmarks.table import machine, row, table
from hf_genome import RockfishConfig, RockfishFeatureExtractor, RockfishModel
from hf_genome.inference.runtime import Runtime

# For each size: the sites that we are timed on, those that the baseline is, and its batch size.
WORK = {
    "cpu": {"r9-small": (25_000, 2048, 32), "r10": (4000, 512, 32)},
    "cuda": {"r9-small": (1_000_000, 65_536, 4096), "r10": (400_000, 32_768, 4096)},
}


class StockRockfish(nn.Module):
    def __init__(self, config: RockfishConfig) -> None:
        super().__init__()
        width, heads, layers = config.hidden_size, config.num_attention_heads, config.num_hidden_layers
        self.signal, self.bases, self.head = (
            nn.Linear(config.block_size, width),
            nn.Embedding(6, width),
            nn.Linear(width, 1),
        )
        options = {"activation": "gelu", "batch_first": True, "norm_first": True}
        encoder = nn.TransformerEncoderLayer(width, heads, config.intermediate_size, **options)
        decoder = nn.TransformerDecoderLayer(width, heads, config.intermediate_size, **options)
        self.encoder = nn.TransformerEncoder(encoder, layers, nn.LayerNorm(width), enable_nested_tensor=False)
        self.decoder = nn.TransformerDecoder(decoder, layers, nn.LayerNorm(width))

    def forward(self, signal: torch.Tensor, bases: torch.Tensor, is_padding: torch.Tensor) -> torch.Tensor:
        memory = self.encoder(self.signal(signal), src_key_padding_mask=is_padding)
        return self.head(self.decoder(self.bases(bases), memory, memory_key_padding_mask=is_padding)[:, 15])


@torch.no_grad()
def time_baseline(config: RockfishConfig, features: dict, batch_size: int, device: str) -> float:
    stock, lengths, batches = StockRockfish(config).to(device).eval(), features["attention_mask"].sum(1), []
    for rows in lengths.argsort().split(batch_size):
        longest = lengths[rows].max()
        parts = (
            features["signal_blocks"][rows, :longest],
            features["bases"][rows],
            features["attention_mask"][rows, :longest] == 0,
        )
        batches.append([part.to(device) for part in parts])
    with torch.autocast("cuda", torch.float16, enabled=device == "cuda"):
        for batch in batches if device == "cuda" else batches[:2]:  # cuDNN plans each new shape.
            stock(*batch).cpu()
        start = time.perf_counter()
        torch.cat([stock(*batch) for batch in batches]).cpu()
    return len(lengths) / (time.perf_counter() - start)


def compare_precisions(checkpoint: Path, pairs: list[Pair]) -> str:
    call = pipeline("methylation-calling", model=str(checkpoint))
    reads = [{"signal": signal, **vars(read)} for signal, read in pairs]

    def probabilities(precision: str) -> np.ndarray:
        return np.concatenate([result["probability"] for result in call(reads, precision=precision)])

    exact = probabilities("float32")
    centre = np.median(exact)  # Random weights call nearly everything one way, which would hide flips.
    rounded = probabilities("auto")
    return (
        f"auto against float32 on {len(exact):,} sites, {(exact > 0.5).mean():.0%} of them above 0.5: "
        f"mean difference {np.abs(exact - rounded).mean():.4f}; "
        f"{((exact > 0.5) != (rounded > 0.5)).mean():.2%} flip at 0.5, "
        f"and {((exact > centre) != (rounded > centre)).mean():.2%} at the median"
    )


def measure(pairs: list[Pair] | None = None) -> list[dict]:
    pairs = pairs or [simulated_read(8000, seed) for seed in range(40)]
    runtime, rows, baselines = Runtime.choose(), [], {}
    device, stride = runtime.device.type, pairs[0][1].stride
    extractor = RockfishFeatureExtractor(block_size=stride, min_blocks=3, max_blocks=248)
    with tempfile.TemporaryDirectory() as scratch:
        for size, (sites, baseline_sites, batch_size) in WORK[device].items():
            torch.manual_seed(0)
            config, folder = RockfishConfig.preset(size, block_size=stride), Path(scratch, size)
            for part in RockfishModel(config), extractor:
                part.save_pretrained(folder)
            # This also fills the kernels' caches for the command.
            print(f"{size}: {compare_precisions(folder, list(with_sites(pairs, 1600)))}")
            features = extractor(
                [extractor.windows(*pair)[1] for pair in with_sites(pairs, baseline_sites)], "pt"
            )
            baselines[size] = time_baseline(config, features, batch_size, device)
            reads, bam = write_run(folder, with_sites(pairs, sites))
            run = time_command(
                "call-methylation", reads, "--bam", bam, "--model", folder, "-o", folder / "out.bam"
            )
            print(f"{size}: start-up {run.start_up_seconds:.1f} s")
            baseline = "torch.nn, " + ("float32" if runtime.is_cpu else "float16 autocast")
            rows.append(
                row(f"Rockfish {size}, file to modBAM", baseline, "CpGs/s", baselines[size], run.rate)
            )
    if runtime.is_cpu:
        start = time.perf_counter()
        sites = sum(len(extractor.windows(*pair)[0]) for pair in with_sites(pairs, 100_000))
        rate = sites / (time.perf_counter() - start)
        rows.append(
            row("extraction, one core", "torch.nn at r9-small's size", "CpGs/s", baselines["r9-small"], rate)
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reads", type=Path, help="signal files (default: simulated reads)")
    parser.add_argument("--bam", type=Path, help="their basecalls, with moves")
    arguments = parser.parse_args()
    print(machine())
    print(table(measure(real_reads(arguments.reads, arguments.bam) if arguments.reads else None)))
