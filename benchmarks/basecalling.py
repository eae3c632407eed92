"""Signal file to FASTQ on the CPU, beside Bonito 0.2.3's own model class with fast-ctc-decode.

python -m benchmarks.basecalling --reads READS

Both get the same POD5 file, weights and threads. The peer reads and normalises with our code, which is faster
than its own. We are timed through the command line and through the pipeline.
"""

import tempfile
import time
from pathlib import Path

import torch
from transformers import pipeline

from benchmarks.bonito_release import fetch_release, release_model
from benchmarks.command import CommandRun, time_command
from benchmarks.inputs import model_and_reads_arguments, repeated, source_signals, write_pod5
from benchmarks.table import machine, row, table
from hf_genome import QuartzNetFeatureExtractor, read_signals
from hf_genome.models.quartznet.convert import convert_bonito

SAMPLES = 1_200_000


def time_basecall(reads: Path, model: Path | str, *options: str) -> CommandRun:
    return time_command("basecall", reads, "--model", model, "-o", reads.with_suffix(".fastq"), *options)


@torch.no_grad()
def time_peer(model: torch.nn.Module, reads: Path) -> float:
    extractor, samples = QuartzNetFeatureExtractor(), 0
    start = time.perf_counter()
    with reads.with_suffix(".fasta").open("w") as output:
        for read in read_signals(reads):
            signal = torch.from_numpy(extractor.scaling(read.signal).apply(read.signal))
            sequence = model.decode(model(signal[None, None])[0].exp().contiguous().numpy())
            output.write(f">{read.read_id}\n{sequence}\n")
            samples += len(signal)
    return samples / (time.perf_counter() - start)


def measure(reads: Path | None, folder: Path) -> list[dict]:
    checkpoint, peer, signals = folder / "bonito-v2", release_model("0.2.3"), source_signals(reads)
    convert_bonito(fetch_release("0.2.3"), checkpoint)
    basecall = pipeline("basecalling", model=str(checkpoint), device="cpu")
    warm_up = write_pod5(folder / "warm_up.pod5", repeated(signals, 20_000, amplicons=True))
    time_peer(peer, warm_up)

    rows = []
    for kind in "long reads", "amplicons":
        chosen = list(repeated(signals, SAMPLES, amplicons=kind == "amplicons"))
        path = write_pod5(folder / f"{kind}.pod5", chosen)
        peer_rate = time_peer(peer, path)
        rates = {}
        for precision in "float32", "bfloat16", "int8":
            list(basecall(warm_up, precision=precision))  # Also fills Numba's cache for the command.
            run = time_basecall(path, checkpoint, "--device", "cpu", "--precision", precision)
            rates[f"command, {precision}"] = run.rate
            print(f"{len(chosen)} {kind}, {precision}: start-up {run.start_up_seconds:.1f} s")
        list(basecall(warm_up))
        start = time.perf_counter()
        list(basecall(path))
        rates["pipeline, auto"] = sum(map(len, chosen)) / (time.perf_counter() - start)
        rows += [
            row(f"{kind}: {job}", "Bonito 0.2.3", "samples/s", peer_rate, rate) for job, rate in rates.items()
        ]
    return rows


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        print(table(measure(model_and_reads_arguments(__doc__).reads, Path(scratch))))
