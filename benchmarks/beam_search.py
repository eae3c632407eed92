"""Beam search alone, beside fast-ctc-decode: on one thread or, for `gpu_check`, on a GPU against every core.

python -m benchmarks.beam_search --model bonito-v2 --reads READS --reference GENOME.fa
"""

import functools
import multiprocessing
import os
import time
from collections.abc import Callable
from pathlib import Path

import fast_ctc_decode
import numpy as np
import torch

from benchmarks.gpu_timing import sized
from benchmarks.inputs import model_and_reads_arguments, source_signals
from benchmarks.table import machine, row, table
from hf_genome.checkpoints import DEFAULT_BASECALLER
from hf_genome.dna import CTC_LABELS
from hf_genome.inference.checkpoints import load_basecaller
from hf_genome.inference.runtime import Runtime
from hf_genome.kernels.beam_search import DEFAULT_CUT, beam_search
from hf_genome.models.quartznet.folded import FoldedQuartzNet

WIDTHS = 5, 32
GPU_FRAMES = 4_000_000

_forked_reads: list[np.ndarray] = []  # Workers inherit these, so that the peer pays for no copying.


@functools.cache
def posteriors(
    model: str | None, reads: Path | None, device: str, count: int | None = None
) -> list[np.ndarray]:
    """The probabilities that the model, or else the shipped one, gives each read."""
    runtime, (weights, extractor) = Runtime.choose(device), load_basecaller(model or DEFAULT_BASECALLER)
    network = FoldedQuartzNet(weights, runtime.device, runtime.precision)
    results = []
    for signal in source_signals(reads, count):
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


def measure(reads: list[np.ndarray], width: int, device: str, cores: int, reference: Path | None) -> dict:
    _forked_reads[:] = sorted(reads, key=len, reverse=True)
    jobs = [(index, width) for index in range(len(reads))]
    if cores == 1:
        peer_time, theirs = fastest(lambda: [_peer_by_index(*job) for job in jobs])
    else:
        with multiprocessing.get_context("fork").Pool(cores) as pool:
            peer_time, theirs = fastest(lambda: pool.starmap(_peer_by_index, jobs, 1))
    our_time, calls = fastest(ours(_forked_reads, width, device))
    same = sum(map(str.__eq__, calls, theirs))
    print(f"width {width}, {device}: {same} of {len(calls)} sequences are the same as the peer's")
    if reference is not None:
        print(f"  identity: peer {_identity(theirs, reference)}; ours {_identity(calls, reference)}")
    rates = (sum(map(len, reads)) / seconds / 1e6 for seconds in (peer_time, our_time))
    baseline = f"fast-ctc-decode, {cores} core{'s' * (cores > 1)}"
    return row(f"beam search, width {width}, {device}", baseline, "million frames/s", *rates)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def against_every_core(
    device: str, width: int, model: str | None, reads: Path | None, reference: Path | None
) -> list[dict]:
    scored = posteriors(model, reads, device, sized(device, None, 1))
    copies = -(-sized(device, GPU_FRAMES, 1) // sum(map(len, scored)))
    return [measure(scored * copies, width, device, usable_cores(), reference)]


def _identity(calls: list[str], reference: Path) -> str:
    from hf_genome.io.reference import Reference

    genome = Reference(reference)
    values = [hit.mlen / hit.blen for call in calls for hit in genome.align(call)[:1]]
    return f"median {np.median(values):.5f}, mean {np.mean(values):.5f}"


if __name__ == "__main__":
    arguments = model_and_reads_arguments(__doc__)
    print(machine())
    scored = posteriors(arguments.model, arguments.reads, "auto")
    torch.set_num_threads(1)
    print(table(measure(scored, width, "cpu", 1, arguments.reference) for width in WIDTHS))
