"""Signal file to FASTQ on a GPU, beside stock torch.nn layers in float16 with fast-ctc-decode.

The baseline is generous: it joins reads into full batches with no padding or overlap, decodes on every core
while the network runs, and writes no qualities.

Random weights take as long as trained ones, but their posteriors keep other numbers of prefixes alive, and
fast-ctc-decode's time depends on that. So after copying them back, the baseline decodes as many frames of the
shipped model's in their place. Our search does the same work on any frame, and decodes the network's own.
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
from benchmarks.beam_search import peer, posteriors, usable_cores
from benchmarks.gpu_timing import sized
from benchmarks.inputs import random_v2_model, repeated, source_signals, write_pod5
from benchmarks.table import row
from hf_genome import QuartzNetFeatureExtractor, read_signals
from hf_genome.inference.checkpoints import load_basecaller

SAMPLES = {"long reads": 500_000_000, "amplicons": 150_000_000}
BASELINE_BATCHES = 50
BATCH_SHAPE = 64, 12_288


def _batches(
    reads: Path, extractor: QuartzNetFeatureExtractor, shape: tuple[int, int]
) -> Iterator[np.ndarray]:
    waiting, samples, size = [], 0, shape[0] * shape[1]
    for read in read_signals(reads):
        waiting.append(extractor.scaling(read.signal).apply(read.signal))
        samples += len(read.signal)
        while samples >= size:
            batch, rest = np.split(np.concatenate(waiting), [size])
            waiting, samples = [rest], len(rest)
            yield batch.reshape(shape)


def _decode_chunks(chunks: np.ndarray) -> list[str]:
    return [peer(chunk, 5) for chunk in chunks]


def time_baseline(name: str, reads: Path, device: str, stand_ins: list[np.ndarray] | None) -> float:
    @torch.no_grad()
    def score(batch: np.ndarray) -> torch.Tensor:
        return model(torch.from_numpy(batch).to(device)).logits.exp().contiguous()

    def scored() -> Iterator[np.ndarray]:
        running = None  # The next batch is read while this one is on the GPU.
        for batch in itertools.chain(itertools.islice(_batches(reads, extractor, shape), batches), [None]):
            finished = None if running is None else running.cpu().numpy()
            if batch is not None:
                running = score(batch)
            if finished is not None:
                yield from np.array_split(finished if stand_in is None else stand_in, 8)

    batches, shape = sized(device, (BASELINE_BATCHES, BATCH_SHAPE), (2, (1, 48)))
    model, extractor = load_basecaller(name)
    model.to(device, torch.float16)
    warm_up = score(np.zeros(shape, np.float32)).cpu()
    stand_in = None if stand_ins is None else np.resize(np.concatenate(stand_ins), warm_up.shape)
    pool = multiprocessing.get_context("fork").Pool(usable_cores())
    with pool, reads.with_suffix(".fasta").open("w") as output:
        start = time.perf_counter()
        for sequences in pool.imap(_decode_chunks, scored()):
            output.writelines(f">chunk\n{sequence}\n" for sequence in sequences)
        return batches * shape[0] * shape[1] / (time.perf_counter() - start)


def title(model: str | None, kind: str) -> str:
    return f"POD5 to FASTQ, {model or 'random weights at the size of Bonito v2'}, {kind}"


def measure(device: str, model: str | None, kind: str, reads: Path | None) -> list[dict]:
    count, name, stand_ins = sized(device, None, 1), model, None
    with tempfile.TemporaryDirectory() as scratch:
        if name is None:
            name, stand_ins = scratch, posteriors(None, reads, device, count)
            for part in random_v2_model(), QuartzNetFeatureExtractor():
                part.save_pretrained(name)
        signals = repeated(source_signals(reads, count), sized(device, SAMPLES[kind], 1), kind == "amplicons")
        path = write_pod5(Path(scratch, "reads.pod5"), signals)
        baseline = time_baseline(name, path, device, stand_ins)
        torch.cuda.empty_cache()  # The command sizes its batches from what is free.
        rate = time_basecall(path, name, "--device", device).rate
    rates = baseline / 1e6, rate / 1e6
    return [row(title(model, kind), "torch.nn, fast-ctc-decode", "million samples/s", *rates)]
