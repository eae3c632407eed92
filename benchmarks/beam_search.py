"""Beam search alone, beside fast-ctc-decode: on one thread, and on a GPU against every core.

python -m benchmarks.beam_search --model bonito-v2 --reads READS --reference GENOME.fa
"""

import multiprocessing
import os
import time
from collections.abc import Callable
from pathlib import Path

import fast_ctc_decode
import numpy as np
import torch

from benchmarks.inputs import model_and_reads_arguments, simulated_probabilities, source_signals
from benchmarks.table import machine, row, table
from hf_genome.dna import CTC_LABELS
from hf_genome.inference.checkpoints import load_basecaller
from hf_genome.inference.runtime import Runtime
from hf_genome.kernels.beam_search import DEFAULT_CUT, beam_search
from hf_genome.models.quartznet.folded import FoldedQuartzNet

WIDTHS = 5, 32
GPU_FRAMES = 4_000_000

_forked_reads: list[np.ndarray] = []  # Workers inherit these, so that the peer pays for no copying.


def posteriors(model: str | None, reads: Path | None) -> list[np.ndarray]:
    """The model's probabilities for each read, or simulated ones if there is no model."""
    signals = source_signals(reads)
    if model is None:
        return [simulated_probabilities(len(signal) // 3, seed) for seed, signal in enumerate(signals)]
    runtime, (weights, extractor) = Runtime.choose(), load_basecaller(model)
    network = FoldedQuartzNet(weights, runtime.device, runtime.precision)
    results = []
    for signal in signals:
        [(start, stop)], length = network.geometry.lay_out([len(signal)])
        packed = torch.full((length,), torch.nan)
        packed[start:stop] = torch.from_numpy(extractor.scaling(signal).apply(signal))
        scores = network(packed.to(runtime.device))[
            start // weights.config.stride : -(-stop // weights.config.stride)
        ]
        results.append(scores.exp().contiguous().cpu().numpy())
    return results


def peer(probabilities: np.ndarray, width: int) -> str:
    return fast_ctc_decode.beam_search(probabilities, CTC_LABELS, width, DEFAULT_CUT)[0]


def ours(reads: list[np.ndarray], width: int, device: str) -> Callable[[], list[str]]:
    stops = np.cumsum([len(read) for read in reads])
    spans = np.stack([stops - [len(read) for read in reads], stops], axis=1)
    probabilities = torch.from_numpy(np.concatenate(reads)).to(device)
    letters = bytes.maketrans(bytes(range(5)), CTC_LABELS.encode())

    def decode() -> list[str]:
        emitted = beam_search(probabilities, spans, width).emitted
        return [emitted[start:stop].tobytes().translate(letters, b"\0").decode() for start, stop in spans]

    return decode


def fastest(function: Callable[[], list[str]], repeats: int = 3) -> tuple[float, list[str]]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def _peer_by_index(index: int, width: int) -> str:
    return peer(_forked_reads[index], width)


def measure(reads: list[np.ndarray], device: str, reference: Path | None = None) -> list[dict]:
    cores = 1 if device == "cpu" else len(os.sched_getaffinity(0))
    copies = 1 if device == "cpu" else -(-GPU_FRAMES // sum(map(len, reads)))
    _forked_reads[:] = sorted(reads * copies, key=len, reverse=True)
    frames, rows = sum(map(len, _forked_reads)), []
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        for width in WIDTHS:
            jobs = [(index, width) for index in range(len(_forked_reads))]
            if cores == 1:
                peer_time, theirs = fastest(lambda jobs=jobs: [_peer_by_index(*job) for job in jobs])
            else:
                peer_time, theirs = fastest(lambda jobs=jobs: pool.starmap(_peer_by_index, jobs, 1))
            our_time, calls = fastest(ours(_forked_reads, width, device))
            baseline = f"fast-ctc-decode, {cores} core{'s' * (cores > 1)}"
            rates = frames / peer_time / 1e6, frames / our_time / 1e6
            rows.append(row(f"beam search, width {width}, {device}", baseline, "million frames/s", *rates))
            same = sum(map(str.__eq__, calls, theirs))
            print(f"width {width}, {device}: {same} of {len(calls)} sequences are the same as the peer's")
            if reference is not None:
                print(f"  identity: peer {_identity(theirs, reference)}; ours {_identity(calls, reference)}")
    return rows


def _identity(calls: list[str], reference: Path) -> str:
    from hf_genome.io.reference import Reference

    genome = Reference(reference)
    values = [hit.mlen / hit.blen for call in calls for hit in genome.align(call)[:1]]
    return f"median {np.median(values):.5f}, mean {np.mean(values):.5f}"


if __name__ == "__main__":
    arguments = model_and_reads_arguments(__doc__)
    print(machine())
    scored = posteriors(arguments.model, arguments.reads)
    torch.set_num_threads(1)
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    print(table(entry for device in devices for entry in measure(scored, device, arguments.reference)))
