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
    if precision in ("float16", "bfloat16") and use_triton("convolution", _self_check, device, dtype):
        from hf_genome.kernels.separable_conv.gpu import TritonSeparableConv

        return TritonSeparableConv(layer, device, dtype)
    if device.type == "cpu" and precision != "float16":
        from hf_genome.kernels.separable_conv.cpu import CpuSeparableConv

        return CpuSeparableConv(layer, precision)
    return ReferenceSeparableConv(layer, device, dtype)


def _self_check(device: torch.device, dtype: torch.dtype) -> None:
    from hf_genome.kernels.separable_conv.gpu import TritonSeparableConv

    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator)

    # Between them, these layers reach every branch of both kernels.
    for width, residual_channels, activation in (123, 16, "swish"), (5, 0, "relu"), (9, 0, "identity"):
        layer = SeparableLayer(
            random(16, width) / width**0.5, random(32, 16 + residual_channels) / 4, random(32), activation
        )
        x, keep = random(16, 400).to(dtype), random(400) > -1
        residual = random(residual_channels, 400).to(dtype) if residual_channels else None
        twin = ReferenceSeparableConv(layer, torch.device("cpu"), torch.float32)
        expected = twin(x.float(), keep, None if residual is None else residual.float())
        kernel = TritonSeparableConv(layer, device, dtype)
        actual = kernel(x.to(device), keep.to(device), None if residual is None else residual.to(device))
        tolerance = 8 * torch.finfo(dtype).eps
        torch.testing.assert_close(actual.float().cpu(), expected, atol=tolerance, rtol=tolerance)
