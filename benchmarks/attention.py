"""Times `attention` beside the fastest SDPA backend, in float16, on simulated lengths and random inputs."""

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

from benchmarks.gpu_timing import seconds_per_call, sized
from benchmarks.table import machine, row, table
from hf_genome.kernels.attention import Packing, attention

BACKENDS = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION
ROCKFISH_HEAD_SIZES = {"small": 16, "R10": 32, "base": 48}
ROCKFISH_BATCH = 4096
BASES = 31


class Job(NamedTuple):
    """`calls` has the lengths of the queries and of the keys. Rockfish's are packed, and DNABERT's padded."""

    name: str
    unit: str
    items: int
    calls: list[tuple[list[int], list[int]]]
    heads: int
    head_size: int
    is_packed: bool
    backward: bool = False


def window_lengths(count: int) -> np.ndarray:
    """Signal blocks under 31 bases: a median of 61 and 1% above 124, as on real 4 kHz R10 reads."""
    random = np.random.default_rng(0)
    stalls = np.where(random.random(count) < 0.04, random.exponential(0.5, count), 0)
    return np.clip(61 * np.exp(random.normal(0, 0.2, count) + stalls), 16, 248).astype(int)


def rockfish_jobs(batch_size: int) -> Iterator[Job]:
    """The three attentions of one encoder and one decoder layer."""
    pool, bases = window_lengths(16 * batch_size), [BASES] * batch_size
    for order, lengths in ("random", pool), ("length-sorted", np.sort(pool)):
        # Every fourth batch. That leaves out the longest sorted one, where padding costs SDPA the most.
        signals = lengths.reshape(16, -1)[2::4].tolist()
        calls = [call for signal in signals for call in ((signal, signal), (bases, bases), (bases, signal))]
        for model, head_size in ROCKFISH_HEAD_SIZES.items():
            name = f"Attention, Rockfish {model}, {order}"
            job = Job(name, "windows/s", len(signals) * batch_size, calls, 8, head_size, is_packed=True)
            yield job
            if model == "R10":
                yield job._replace(name=f"{name}, with backward", backward=True)


def dnabert_jobs(batch_size: int) -> Iterator[Job]:
    """One layer's attention, as transformers passes it."""
    batches = {
        "101 tokens": [101] * 4 * batch_size,
        "512 tokens": [512] * batch_size,
        "64 to 512 tokens": np.random.default_rng(0).integers(64, 513, batch_size).tolist(),
    }
    for description, lengths in batches.items():
        for head_size in 32, 64:
            name = f"Attention, DNABERT head size {head_size}, {description}"
            yield Job(name, "sequences/s", len(lengths), [(lengths, lengths)], 12, head_size, is_packed=False)


def jobs(device: str) -> list[Job]:
    every = *rockfish_jobs(sized(device, ROCKFISH_BATCH, 2)), *dnabert_jobs(sized(device, 256, 1))
    return [sized(device, job, job._replace(heads=1, calls=job.calls[:3])) for job in every]


def seconds(function: Callable[..., Tensor], inputs: Sequence[Tensor], backward: bool) -> float:
    inputs = [tensor.detach().requires_grad_(backward) for tensor in inputs]
    output_grad = torch.randn_like(function(*inputs))

    def call() -> None:
        output = function(*inputs)
        if backward:
            torch.autograd.grad(output, inputs, output_grad)

    return seconds_per_call(call, output_grad.device.type)


def time_call(device: str, job: Job, lengths: tuple[list[int], list[int]]) -> tuple[float, float]:
    """Seconds for the fastest backend, whose padding and mask are made beforehand, and for `attention`."""
    queries, keys = (Packing(own, device, None if job.is_packed else max(own)) for own in lengths)
    packings = queries, keys, keys
    inputs = [
        torch.randn(packing.rows, job.heads, job.head_size, device=device, dtype=torch.float16)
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
    ours = partial(attention, queries=queries, keys=keys, shapes_vary=job.is_packed)
    return min(baselines), seconds(ours, inputs, job.backward)


def measure(device: str, job: Job) -> list[dict]:
    times = np.sum([time_call(device, job, lengths) for lengths in job.calls], axis=0)
    return [row(job.name, "fastest SDPA backend, padded", job.unit, *(job.items / times).tolist())]


if __name__ == "__main__":
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA device.")
    print(machine(), table(entry for job in jobs("cuda") for entry in measure("cuda", job)), sep="\n")
