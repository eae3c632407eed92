"""The separable convolution on one CPU core: Numba loops before and after a oneDNN matrix product.

Activations are stored frame by frame and worked through in tiles that stay in cache. Everything slow
releases the GIL, so threads can each take a stretch of signal.
"""

import functools
from collections.abc import Callable

import numba
import numpy as np
import torch
from torch import Tensor

from hf_genome.kernels.cpu.buffers import as_array, recycled_tensor
from hf_genome.kernels.cpu.simd import LANES, aligned_zeros, load, multiply_add, prefetch, splat, store
from hf_genome.kernels.linear import linear
from hf_genome.kernels.precision import ACTIVATION_DTYPES
from hf_genome.kernels.separable_conv.layer import FUSED_ACTIVATIONS, SeparableLayer

TILE_FRAMES = 1024
TILE_STEP = 128  # oneDNN compiles a kernel for each shape, so a last tile is rounded up to this.
FILTER_FRAMES = 64  # With its margins, this many frames of one register fit the L1 cache.
SMALLEST_INT8_LAYER = 128  # Narrower layers cost little and are the most sensitive to quantisation.

_RELU, _SWISH = FUSED_ACTIVATIONS.index("relu"), FUSED_ACTIVATIONS.index("swish")

_compiled = numba.njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")


class CpuSeparableConv:
    def __init__(self, layer: SeparableLayer, precision: str) -> None:
        self.dtype = ACTIVATION_DTYPES[precision]
        self.taps = None if layer.taps is None else _by_register(layer.taps)
        self.bias = layer.bias.numpy()
        self.activation = FUSED_ACTIVATIONS.index(layer.activation)
        self.tile_channels = layer.weight.shape[1]
        self.tile_dtype = torch.float32 if precision == "int8" else self.dtype
        self.quantised = precision == "int8" and min(layer.weight.shape) >= SMALLEST_INT8_LAYER
        if self.quantised:
            scales = layer.weight.abs().amax(1).clamp_min(1e-30) / 127
            weight = (layer.weight / scales[:, None]).round().to(torch.int8).T.contiguous()
            self.multiply: Callable[[Tensor], Tensor] = lambda tile: torch._int_mm(tile, weight)
            self.channel_scales = scales.numpy()
        else:
            self.multiply = linear(layer.weight.to(self.tile_dtype))
            self.channel_scales = np.ones_like(self.bias)

    def __call__(self, x: Tensor, keep: Tensor, residual: Tensor | None = None) -> Tensor:
        frames = x.shape[1]
        sources = [(as_array(x.T.contiguous()), self.taps)]
        if residual is not None:
            sources.append((as_array(residual.T.contiguous()), None))
        out = recycled_tensor(frames, len(self.bias), self.dtype)
        tile = recycled_tensor(TILE_FRAMES, self.tile_channels, self.tile_dtype)
        operand = recycled_tensor(TILE_FRAMES, self.tile_channels, torch.int8) if self.quantised else tile
        frame_scales = np.ones(TILE_FRAMES, np.float32)
        out_array, tile_array, keep_array = as_array(out), as_array(tile), keep.contiguous().numpy()

        for start in range(0, frames, TILE_FRAMES):
            rows = min(TILE_FRAMES, -((start - frames) // TILE_STEP) * TILE_STEP)
            column = 0
            for source, taps in sources:
                taps = _unit_taps(source.shape[1]) if taps is None else taps
                _filter(source, taps, start, tile_array[:rows], column)
                column += source.shape[1]
            if self.quantised:
                _quantise(tile_array[:rows], operand.numpy(), frame_scales)
            product = as_array(self.multiply(operand[:rows]))
            scales = frame_scales, self.channel_scales
            stop = start + rows
            _finish(
                product, *scales, self.bias, self.activation, keep_array[start:stop], out_array[start:stop]
            )
        return out.T


def _by_register(taps: Tensor) -> np.ndarray:
    """[channels, width] to [channels / LANES, width, LANES], the order in which `_filter` reads them."""
    return taps.reshape(-1, LANES, taps.shape[1]).mT.contiguous().numpy()


@functools.cache
def _unit_taps(channels: int) -> np.ndarray:
    return _by_register(torch.ones(channels, 1))


@_compiled
def _filter(x: np.ndarray, taps: np.ndarray, start: int, tile: np.ndarray, column: int) -> None:
    """Write the depthwise convolution of `x` from frame `start` on into `tile[:, column:]`."""
    frames, channels = x.shape
    width, pitch = taps.shape[1], tile.shape[1]
    span = FILTER_FRAMES + width
    window = aligned_zeros(span, LANES)
    for first_row in range(0, len(tile), FILTER_FRAMES):
        first_frame = start + first_row - width // 2
        # Reading down columns defeats the hardware prefetcher, so the next rows are asked for in order.
        upcoming = (first_frame + span) * channels
        for group in range(channels // LANES):
            for row in range(span):
                frame = first_frame + row
                inside = 0 <= frame < frames
                store(window, row * LANES, load(x, frame * channels + group * LANES) if inside else splat(0))
            for row in range(0, FILTER_FRAMES, 8):
                at = row * LANES
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
                for tap in range(width):
                    weight = load(taps, (group * width + tap) * LANES)
                    s0 = multiply_add(weight, load(window, at), s0)
                    s1 = multiply_add(weight, load(window, at + LANES), s1)
                    s2 = multiply_add(weight, load(window, at + 2 * LANES), s2)
                    s3 = multiply_add(weight, load(window, at + 3 * LANES), s3)
                    s4 = multiply_add(weight, load(window, at + 4 * LANES), s4)
                    s5 = multiply_add(weight, load(window, at + 5 * LANES), s5)
                    s6 = multiply_add(weight, load(window, at + 6 * LANES), s6)
                    s7 = multiply_add(weight, load(window, at + 7 * LANES), s7)
                    at += LANES
                target = (first_row + row) * pitch + column + group * LANES
                for offset, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(tile, target + offset * pitch, total)
                for line in range(0, 8 * LANES, 64 // x.itemsize):
                    prefetch(x, upcoming + line)
                upcoming += 8 * LANES


@_compiled
def _quantise(tile: np.ndarray, quantised: np.ndarray, frame_scales: np.ndarray) -> None:
    """Give each frame its own int8 scale, so that no frame's result depends on another."""
    bits = tile.view(np.int32)
    for frame in range(len(tile)):
        largest = np.int32(1 << 23)  # Magnitudes order as their bits do, and an integer maximum vectorises.
        for channel in range(tile.shape[1]):
            largest = max(largest, np.int32(bits[frame, channel] & 0x7FFFFFFF))
        frame_scales[frame] = max(np.int32(largest).view(np.float32) / np.float32(127), np.float32(1e-30))
        inverse = np.float32(1) / frame_scales[frame]
        for channel in range(tile.shape[1]):
            quantised[frame, channel] = np.int32(np.rint(tile[frame, channel] * inverse))


@_compiled
def _swish(x: np.float32) -> np.float32:
    """Within 1e-5 of x * sigmoid(x). A call to exp would stop the loop from being vectorised."""
    one = np.float32(1)
    u = min(max(x, np.float32(-24)), np.float32(24)) * np.float32(-1 / 32)
    series = np.float32(1 / 24) + u * np.float32(1 / 120)
    series = one + u * (one + u * (np.float32(1 / 2) + u * (np.float32(1 / 6) + u * series)))
    for _ in range(5):
        series *= series
    return x / (one + series)


@_compiled
def _finish(
    product: np.ndarray,
    frame_scales: np.ndarray,
    channel_scales: np.ndarray,
    bias: np.ndarray,
    activation: int,
    keep: np.ndarray,
    out: np.ndarray,
) -> None:
    """Rescale the product, add the bias, activate, and store it or, for a masked frame, zeros."""
    channels = out.shape[1]
    row = np.empty(channels, np.float32)
    for frame in range(len(out)):
        if not keep[frame]:
            out[frame] = 0
            continue
        for channel in range(channels):
            if product.itemsize == 2:
                value = np.uint32(np.uint32(product[frame, channel]) << 16).view(np.float32)
            else:
                value = np.float32(product[frame, channel])
            value = value * frame_scales[frame] * channel_scales[channel] + bias[channel]
            if activation == _SWISH:
                value = _swish(value)
            elif activation == _RELU:
                value = max(value, np.float32(0))
            row[channel] = value
        for channel in range(0, channels, LANES):
            store(out, frame * channels + channel, load(row, channel))
