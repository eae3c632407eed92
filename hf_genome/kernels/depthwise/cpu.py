"""The depthwise convolution and its two gradients on one CPU core. Sums are in float32."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_genome.kernels.cpu.buffers import as_array
from hf_genome.kernels.cpu.filtering import FILTER_FRAMES, by_register, filter_frames
from hf_genome.kernels.cpu.simd import LANES, aligned_zeros, load, multiply_add, splat, store

TAPS = 8  # Sums that are kept in registers at once.

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


def cpu_depthwise_conv(x: Tensor, taps: Tensor) -> Tensor:
    channels = len(taps)
    if spare := -channels % LANES:
        x, taps = functional.pad(x, (0, spare)), functional.pad(taps, (0, 0, 0, spare))
    out = _DepthwiseConv.apply(x.contiguous(), taps.float())
    return out[..., :channels] if spare else out


class _DepthwiseConv(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, taps: Tensor) -> Tensor:
        context.save_for_backward(x, taps)
        return _convolve(x, taps)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (x, taps), gradient = context.saved_tensors, gradient.contiguous()
        channels, width = taps.shape
        sums = np.zeros((channels // LANES, -(-width // TAPS) * TAPS, LANES), np.float32)
        _correlate(as_array(x.detach()), as_array(gradient), width // 2, sums)
        return _convolve(gradient, taps.flip(1)), torch.from_numpy(sums).mT.flatten(0, 1)[:, :width]


def _convolve(x: Tensor, taps: Tensor) -> Tensor:
    return convolve_rows(x.flatten(0, 1), taps, np.arange(len(x) + 1) * x.shape[1]).view(x.shape)


def convolve_rows(x: Tensor, taps: Tensor, offsets: np.ndarray) -> Tensor:
    """x: [rows, channels]. offsets: each sequence's first row, and then the number of rows."""
    out = x.new_empty(len(x) + FILTER_FRAMES, x.shape[1])
    _filter_each(as_array(x.detach()), offsets, by_register(taps.detach()), as_array(out))
    return out[: len(x)]


@_compiled
def _filter_each(x: np.ndarray, offsets: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """The filter writes whole tiles, so each sequence runs over into rows that the next one then takes."""
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        filter_frames(x[start:stop], taps, 0, out[start:stop], 0)


@_compiled
def _correlate(x: np.ndarray, gradient: np.ndarray, reach: int, sums: np.ndarray) -> None:
    """Add gradient[frame] * x[frame + tap - reach], over all frames, to sums[:, tap]."""
    sequences, frames, channels = x.shape
    groups, width, _ = sums.shape
    inputs, factors = aligned_zeros(frames + width, LANES), aligned_zeros(frames, LANES)
    for sequence in range(sequences):
        for group in range(groups):
            for frame in range(frames):
                at = (sequence * frames + frame) * channels + group * LANES
                store(inputs, (frame + reach) * LANES, load(x, at))
                store(factors, frame * LANES, load(gradient, at))
            for tap in range(0, width, TAPS):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
                for frame in range(frames):
                    factor, at = load(factors, frame * LANES), (frame + tap) * LANES
                    s0 = multiply_add(factor, load(inputs, at), s0)
                    s1 = multiply_add(factor, load(inputs, at + LANES), s1)
                    s2 = multiply_add(factor, load(inputs, at + 2 * LANES), s2)
                    s3 = multiply_add(factor, load(inputs, at + 3 * LANES), s3)
                    s4 = multiply_add(factor, load(inputs, at + 4 * LANES), s4)
                    s5 = multiply_add(factor, load(inputs, at + 5 * LANES), s5)
                    s6 = multiply_add(factor, load(inputs, at + 6 * LANES), s6)
                    s7 = multiply_add(factor, load(inputs, at + 7 * LANES), s7)
                for offset, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    at = (group * width + tap + offset) * LANES
                    store(sums, at, multiply_add(total, splat(1), load(sums, at)))
