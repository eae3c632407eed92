"""The separable convolution in Triton, for 16-bit activations stored channel by channel.

Both halves run on tensor cores. For the depthwise half, a channel's frames are cut into overlapping rows,
and the rows are multiplied by a banded (Toeplitz) matrix of its taps.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

from hf_genome.kernels.separable_conv.layer import FUSED_ACTIVATIONS, SeparableLayer

DEPTHWISE_LAUNCH = {"ROWS": 128, "COLUMNS": 64, "STEP": 32, "num_warps": 4, "num_stages": 3}
POINTWISE_LAUNCH = {"OUTPUTS": 128, "FRAMES": 128, "STEP": 64, "num_warps": 8, "num_stages": 3}

_RELU = tl.constexpr(FUSED_ACTIVATIONS.index("relu"))
_SWISH = tl.constexpr(FUSED_ACTIVATIONS.index("swish"))
# An overflow to infinity would meet the band's zeros, become NaN and spread into the neighbouring read.
_LARGEST = tl.constexpr(torch.finfo(torch.float16).max)


class TritonSeparableConv:
    def __init__(self, layer: SeparableLayer, device: torch.device, dtype: torch.dtype) -> None:
        self.bands = None if layer.taps is None else _bands(layer.taps.to(device, dtype))
        self.weight = layer.weight.to(device, dtype).contiguous()
        self.bias = layer.bias.to(device)
        self.activation = FUSED_ACTIVATIONS.index(layer.activation)

    def __call__(self, x: Tensor, keep: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.contiguous()
        with torch.cuda.device_of(x):
            return self.pointwise(x if self.bands is None else self.depthwise(x, self.bands), keep, residual)

    @staticmethod
    def depthwise(x: Tensor, bands: Tensor) -> Tensor:
        channels, frames = x.shape
        out = torch.empty_like(x)
        blocks = triton.cdiv(frames, DEPTHWISE_LAUNCH["ROWS"] * DEPTHWISE_LAUNCH["COLUMNS"])
        _depthwise[blocks, channels](x, bands, out, frames, SPAN=bands.shape[1], **DEPTHWISE_LAUNCH)
        return out

    def pointwise(self, x: Tensor, keep: Tensor, residual: Tensor | None) -> Tensor:
        (inputs, frames), (outputs, columns) = x.shape, self.weight.shape
        out = x.new_empty(outputs, frames)
        blocks = triton.cdiv(outputs, POINTWISE_LAUNCH["OUTPUTS"]) * triton.cdiv(
            frames, POINTWISE_LAUNCH["FRAMES"]
        )
        _pointwise[(blocks,)](
            *(x, x if residual is None else residual.contiguous(), self.weight, self.bias),
            *(keep.contiguous().view(torch.uint8), out, inputs, columns, outputs, frames),
            HAS_RESIDUAL=residual is not None,
            ACTIVATION=self.activation,
            **POINTWISE_LAUNCH,
        )
        return out


def _bands(taps: Tensor) -> Tensor:
    """[channels, span, columns]: what each frame of a row and its margins adds to each output frame."""
    columns, step, reach = DEPTHWISE_LAUNCH["COLUMNS"], DEPTHWISE_LAUNCH["STEP"], taps.shape[1] // 2
    margin = triton.cdiv(2 * reach, step) * step // 2
    padding = columns - 1 + margin - reach
    return functional.pad(taps, (padding, padding)).unfold(1, columns, 1).flip(2).contiguous()


@triton.jit
def _depthwise(  # type: ignore[no-untyped-def]
    x, bands, out, frames, SPAN: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr
):
    channel = tl.program_id(1).to(tl.int64)
    row_starts = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * COLUMNS
    steps, columns = tl.arange(0, STEP), tl.arange(0, COLUMNS)[None, :]
    x += channel * frames
    bands += channel * SPAN * COLUMNS + steps[:, None] * COLUMNS + columns
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(SPAN // STEP):
        source = row_starts + (step * STEP - (SPAN - COLUMNS) // 2) + steps[None, :]
        rows = tl.load(x + source, (source >= 0) & (source < frames), 0.0)
        total = tl.dot(rows, tl.load(bands + step * STEP * COLUMNS), total)
    target = row_starts + columns
    tl.store(out + channel * frames + target, tl.clamp(total, -_LARGEST, _LARGEST), target < frames)


@triton.jit
def _accumulate(  # type: ignore[no-untyped-def]
    total, weight_rows, has_output, x_columns, has_frame, channels, frames, STEP: tl.constexpr
):
    steps = tl.arange(0, STEP)
    weights = weight_rows + steps[None, :]
    values = x_columns + steps[:, None].to(tl.int64) * frames
    for done in range(0, channels, STEP):
        left = tl.load(weights, has_output & (steps[None, :] < channels - done), 0.0)
        right = tl.load(values, has_frame & (steps[:, None] < channels - done), 0.0)
        total = tl.dot(left, right, total)
        weights += STEP
        values += STEP * tl.cast(frames, tl.int64)
    return total


@triton.jit
def _pointwise(  # type: ignore[no-untyped-def]
    x, residual, weight, bias, keep, out, inputs, columns, outputs, frames,
    HAS_RESIDUAL: tl.constexpr, ACTIVATION: tl.constexpr,
    OUTPUTS: tl.constexpr, FRAMES: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    # Neighbouring programs share their frames, so `x` comes from memory once and then from the cache.
    output_blocks = tl.cdiv(outputs, OUTPUTS)
    output = (tl.program_id(0) % output_blocks * OUTPUTS + tl.arange(0, OUTPUTS))[:, None]
    frame = (tl.program_id(0) // output_blocks * FRAMES + tl.arange(0, FRAMES))[None, :]
    has_output, has_frame = output < outputs, frame < frames
    weight += output * columns
    total = tl.zeros((OUTPUTS, FRAMES), tl.float32)
    total = _accumulate(total, weight, has_output, x + frame, has_frame, inputs, frames, STEP)
    if HAS_RESIDUAL:
        total = _accumulate(
            total, weight + inputs, has_output, residual + frame, has_frame, columns - inputs, frames, STEP
        )
    total += tl.load(bias + output, has_output, 0.0)
    if ACTIVATION == _RELU:
        total = tl.maximum(total, 0.0)
    elif ACTIVATION == _SWISH:
        total = tl.fdiv(total, 1 + tl.exp(-total))
    total = tl.where(tl.load(keep + frame, has_frame, 0) != 0, tl.clamp(total, -_LARGEST, _LARGEST), 0.0)
    tl.store(out + output.to(tl.int64) * frames + frame, total, has_output & has_frame)
