"""A depthwise convolution and a pointwise product, fused with bias, residual, activation and padding mask."""

import dataclasses

import torch

from hf_genome.kernels.precision import ACTIVATION_DTYPES
from hf_genome.kernels.selection import use_triton
from hf_genome.kernels.separable_conv.layer import (
    CHANNEL_MULTIPLE,
    FUSED_ACTIVATIONS,
    SeparableConv,
    SeparableLayer,
)
from hf_genome.kernels.separable_conv.reference import ACTIVATIONS, ReferenceSeparableConv

__all__ = ["ACTIVATIONS", "CHANNEL_MULTIPLE", "SeparableConv", "SeparableLayer", "separable_conv"]


def separable_conv(layer: SeparableLayer, device: torch.device, precision: str) -> SeparableConv:
    """The fastest implementation of `layer` on `device`. For inference: no gradients flow through it."""
    if layer.activation not in FUSED_ACTIVATIONS:
        linear = separable_conv(dataclasses.replace(layer, activation="identity"), device, precision)
        activation = ACTIVATIONS[layer.activation]
        return lambda x, keep, residual=None: activation(linear(x, keep, residual))

    dtype = ACTIVATION_DTYPES[precision]
    if precision in ("float16", "bfloat16") and _triton_is_right(layer, device, dtype):
        from hf_genome.kernels.separable_conv.gpu import TritonSeparableConv

        return TritonSeparableConv(layer, device, dtype)
    if device.type == "cpu" and precision != "float16":
        from hf_genome.kernels.separable_conv.cpu import CpuSeparableConv

        return CpuSeparableConv(layer, precision)
    return ReferenceSeparableConv(layer, device, dtype)


def _triton_is_right(layer: SeparableLayer, device: torch.device, dtype: torch.dtype) -> bool:
    """The pointwise kernel is compiled for each activation, and the depthwise one by width."""
    widths = [None] if layer.taps is None else [None, layer.taps.shape[1]]
    return all(
        use_triton("convolution", _self_check, device, dtype, width, layer.activation) for width in widths
    )


def _self_check(device: torch.device, dtype: torch.dtype, width: int | None, activation: str) -> None:
    from hf_genome.kernels.separable_conv.gpu import TritonSeparableConv

    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator)

    # Channels in, of the residual and out. Many fill the pointwise kernel's pipeline and more than one tile.
    shapes = [(272, 0, 144), (80, 272, 16)] if width is None else [(16, 0, 16)]
    for inputs, residual_channels, outputs in shapes:
        taps, columns = (
            None if width is None else random(inputs, width) / width**0.5,
            inputs + residual_channels,
        )
        layer = SeparableLayer(taps, random(outputs, columns) / columns**0.5, random(outputs), activation)
        x, keep = random(inputs, 400).to(dtype), random(400) > -1
        residual = random(residual_channels, 400).to(dtype) if residual_channels else None
        twin = ReferenceSeparableConv(layer, torch.device("cpu"), torch.float32)
        expected = twin(x.float(), keep, None if residual is None else residual.float())
        kernel = TritonSeparableConv(layer, device, dtype)
        actual = kernel(x.to(device), keep.to(device), None if residual is None else residual.to(device))
        tolerance = 8 * torch.finfo(dtype).eps
        torch.testing.assert_close(actual.float().cpu(), expected, atol=tolerance, rtol=tolerance)
