"""Signal file to FASTQ on a GPU, beside stock torch.nn layers in float16 with fast-ctc-decode.

python -m benchmarks.gpu_basecalling [--model bonito-v2] [--reads READS]

The baseline is generous: it joins reads into full batches with no padding or overlap, decodes on every core
while the network runs, and writes no qualities.
"""

import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.basecalling import time_basecall
from benchmarks.beam_search import peer
from benchmarks.inputs import model_and_reads_arguments, random_v2_model, repeated, source_signals, write_pod5
from benchmarks.table import machine, row, table
from hf_genome import QuartzNetFeatureExtractor, QuartzNetForCTC, read_signals

SAMPLES = {"long reads": 500_000_000, "amplicons": 150_000_000}
BASELINE_SAMPLES = 40_000_000
BATCH, CHUNK = 64, 12_288


def _batches(reads: Path) -> Iterator[np.ndarray]:
    extractor, waiting, samples = QuartzNetFeatureExtractor(), [], 0
    for read in read_signals(reads):
        waiting.append(extractor.scaling(read.signal).apply(read.signal))
        samples += len(read.signal)
        while samples >= BATCH * CHUNK:
            batch, rest = np.split(np.concatenate(waiting), [BATCH * CHUNK])
            waiting, samples = [rest], len(rest)
            yield batch.reshape(BATCH, CHUNK)


def _decode_chunks(chunks: np.ndarray) -> list[str]:
    return [peer(chunk, 5) for chunk in chunks]


@torch.no_grad()
def time_baseline(model: QuartzNetForCTC, reads: Path) -> float:
    def scored() -> Iterator[np.ndarray]:
        running = None  # The next batch is read while this one is on the GPU.
        for batch in itertools.chain(itertools.islice(_batches(reads), batches), [None]):
            finished = None if running is None else running.cpu().numpy()
            if batch is not None:
                with torch.no_grad():
                    running = model(torch.from_numpy(batch).cuda()).logits.exp().contiguous()
            if finished is not None:
                yield from np.split(finished, 8)

    batches = BASELINE_SAMPLES // (BATCH * CHUNK)
    model(torch.randn(BATCH, CHUNK, device="cuda")).logits.cpu()
    with multiprocessing.get_context("fork").Pool() as pool, reads.with_suffix(".fasta").open("w") as output:
        start = time.perf_counter()
        for sequences in pool.imap(_decode_chunks, scored()):
            output.writelines(f">chunk\n{sequence}\n" for sequence in sequences)
        return batches * BATCH * CHUNK / (time.perf_counter() - start)


def measure(model: str | None, reads: Path | None) -> list[dict]:
    rows, signals = [], source_signals(reads)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if model is None:
            model = str(folder / "random-v2")
            random_v2_model().save_pretrained(model)
            QuartzNetFeatureExtractor().save_pretrained(model)
        stock = QuartzNetForCTC.from_pretrained(model, dtype=torch.float16).cuda()
        time_basecall(write_pod5(folder / "warm_up.pod5", signals[:4]), model)  # Fills Triton's cache.
        for kind, samples in SAMPLES.items():
            path = write_pod5(
                folder / f"{kind}.pod5", repeated(signals, samples, amplicons=kind == "amplicons")
            )
            baseline, run = time_baseline(stock, path), time_basecall(path, model)
            print(f"{kind}: start-up {run.start_up_seconds:.1f} s")
            rates = baseline / 1e6, run.rate / 1e6
            rows.append(
                row(f"POD5 to FASTQ, {kind}", "torch.nn, fast-ctc-decode", "million samples/s", *rates)
            )
    return rows


if __name__ == "__main__":
    arguments = model_and_reads_arguments(__doc__)
    print(machine(), table(measure(arguments.model, arguments.reads)), sep="\n")
