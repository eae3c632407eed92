"""Times `attention` beside the fastest SDPA backend, in float16, on simulated lengths and random inputs."""

import statistics
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from hf_genome.kernels.attention import Packing, attention

DEVICE = "cuda"
BACKENDS = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION
ROCKFISH_HEAD_SIZES = {"small": 16, "R10": 32, "base": 48}
ROCKFISH_BATCH = 4096
BASES = 31


class Job(NamedTuple):
    name: str
    unit: str
    items: int
    calls: list[tuple[Packing, Packing]]
    heads: int
    head_size: int
    backward: bool = False


def window_lengths(count: int) -> np.ndarray:
    """Signal blocks under 31 bases: a median of 61 and 1% above 124, as on real 4 kHz R10 reads."""
    random = np.random.default_rng(0)
    stalls = np.where(random.random(count) < 0.04, random.exponential(0.5, count), 0)
    return np.clip(61 * np.exp(random.normal(0, 0.2, count) + stalls), 16, 248).astype(int)


def rockfish_jobs() -> Iterator[Job]:
    """The three attentions of one encoder and one decoder layer, packed."""
    pool = window_lengths(16 * ROCKFISH_BATCH)
    bases = Packing([BASES] * ROCKFISH_BATCH, DEVICE)
    for order, lengths in ("random", pool), ("length-sorted", np.sort(pool)):
        # Every fourth batch. That leaves out the longest sorted one, where padding costs SDPA the most.
        signals = [Packing(batch, DEVICE) for batch in lengths.reshape(16, -1)[2::4]]
        calls = [call for signal in signals for call in ((signal, signal), (bases, bases), (bases, signal))]
        for model, head_size in ROCKFISH_HEAD_SIZES.items():
            name = f"Attention, Rockfish {model}, {order}"
            job = Job(name, "windows/s", len(signals) * ROCKFISH_BATCH, calls, 8, head_size)
            yield job
            if model == "R10":
                yield job._replace(name=f"{name}, with backward", backward=True)


def dnabert_jobs() -> Iterator[Job]:
    """One layer's attention, padded as transformers passes it."""
    batches = {
        "101 tokens": [101] * 1024,
        "512 tokens": [512] * 256,
        "64 to 512 tokens": np.random.default_rng(0).integers(64, 513, 256).tolist(),
    }
    for description, lengths in batches.items():
        packing = Packing(lengths, DEVICE, padded_to=max(lengths))
        for head_size in 32, 64:
            name = f"Attention, DNABERT head size {head_size}, {description}"
            yield Job(name, "sequences/s", len(lengths), [(packing, packing)], 12, head_size)


def seconds(function: Callable[..., Tensor], inputs: Sequence[Tensor], backward: bool) -> float:
    """The time for one call, launching included: the median of five runs of five calls."""
    inputs = [tensor.detach().requires_grad_(backward) for tensor in inputs]
    output_grad = torch.randn_like(function(*inputs))
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times = []
    for _ in range(6):
        start.record()
        for _ in range(5):
            output = function(*inputs)
            if backward:
                torch.autograd.grad(output, inputs, output_grad)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 5 / 1000)
    return statistics.median(times[1:])


def time_call(job: Job, queries: Packing, keys: Packing) -> tuple[float, float]:
    """Seconds for the fastest backend, whose padding and mask are made beforehand, and for `attention`."""
    packings = queries, keys, keys
    inputs = [
        torch.randn(packing.rows, job.heads, job.head_size, device=DEVICE, dtype=torch.float16)
        for packing in packings
    ]
    padded = [packing.pad(tensor).transpose(1, 2) for packing, tensor in zip(packings, inputs, strict=True)]
    mask = None if keys.is_uniform else keys.mask[:, None, None, :]
    sdpa = partial(scaled_dot_product_attention, attn_mask=mask)
    baselines = []
    for backend in BACKENDS:
        # A backend that cannot take these inputs warns, then raises.
        with sdpa_kernel(backend), warnings.catch_warnings(action="ignore"), suppress(RuntimeError):
            baselines.append(seconds(sdpa, padded, job.backward))
    return min(baselines), seconds(partial(attention, queries=queries, keys=keys), inputs, job.backward)


def measure() -> list[dict]:
    rows = []
    for job in (*rockfish_jobs(), *dnabert_jobs()):
        baseline, ours = np.sum([time_call(job, *call) for call in job.calls], axis=0).tolist()
        rows.append(
            {
                "job": job.name,
                "baseline": "fastest SDPA backend, padded",
                "unit": job.unit,
                "baseline_rate": job.items / baseline,
                "rate": job.items / ours,
            }
        )
    return rows


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for row in measure():
        rates = f"{row['rate']:,.0f} {row['unit']} against {row['baseline_rate']:,.0f}"
        print(f"{row['job']}: {rates} ({row['rate'] / row['baseline_rate']:.2f}x)")
