"""The jobs that call methylation, through their commands."""

import tempfile
from pathlib import Path

import torch

from benchmarks.command import time_command
from benchmarks.gpu_timing import sized
from benchmarks.inputs import repeated, source_signals, write_genome, write_pod5
from benchmarks.methylation import WORK, time_baseline
from benchmarks.moved_reads import simulated_read, with_sites, write_run
from benchmarks.table import row
from hf_genome import RockfishConfig, RockfishFeatureExtractor, RockfishModel
from hf_genome.inference.checkpoints import load_model
from hf_genome.inference.runtime import Runtime
from hf_genome.models.rockfish.packed import PackedRockfish

SITES = WORK["cuda"]


def measure(device: str, size: str) -> list[dict]:
    """Random weights, beside stock layers on length-sorted batches that are on the device beforehand."""
    sites, baseline_sites, batch_size = sized(device, SITES[size], (5, 5, 4))
    pairs = [simulated_read(sized(device, 8000, 400), seed) for seed in range(40)]
    config = RockfishConfig.preset(size, block_size=5, **sized(device, {}, {"num_hidden_layers": 1}))
    extractor = RockfishFeatureExtractor(min_blocks=3, max_blocks=248)
    features = extractor([extractor.windows(*pair)[1] for pair in with_sites(pairs, baseline_sites)], "pt")
    baseline = time_baseline(config, features, batch_size, device)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for part in RockfishModel(config), extractor:
            part.save_pretrained(folder)
        _compile_kernels(scratch, device)
        reads, bam = write_run(folder, with_sites(pairs, sites))
        options = "--bam", bam, "--model", folder, "--device", device, "-o", folder / "out.bam"
        rate = time_command("call-methylation", reads, *options).rate
    return [row(f"Rockfish {size}, file to modBAM", "torch.nn, float16 autocast", "CpGs/s", baseline, rate)]


def whole_run(device: str, reads: Path | None, reference: Path | None) -> list[dict]:
    """The shipped models, with alignment and pileup if the genome is known, beside the same on the CPU."""
    signals, rates = source_signals(reads, sized(device, None, 1)), []
    _compile_kernels("rockfish-small", device)
    with tempfile.TemporaryDirectory() as scratch:
        genome = reference if reads else write_genome(Path(scratch, "genome.fa"))
        runs = ("cpu", sized(device, 3_000_000, 1)), (device, sized(device, 100_000_000, 1))
        for number, (chosen, samples) in enumerate(runs):
            path = write_pod5(Path(scratch, f"{number}.pod5"), repeated(signals, samples))
            options = [
                "--device",
                chosen,
                "-o",
                path.with_suffix(""),
                *["--reference", genome] * bool(genome),
            ]
            rates.append(time_command("run", path, *options).rate / 1e6)
    return [row("hf-genome run, shipped models", "the same on the CPU", "million samples/s", *rates)]


def _compile_kernels(model: str, device: str) -> None:
    """The command would compile them on its first batch, on the clock. It also needs the card's memory."""
    runtime, windows = Runtime.choose(device), RockfishFeatureExtractor().windows(*simulated_read(400, 0))[1]
    PackedRockfish(load_model(model, RockfishModel), runtime.device, runtime.precision)(windows).cpu()
    torch.cuda.empty_cache()
