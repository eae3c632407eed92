"""A depthwise convolution with gradients, for training on the CPU, where torch's own is ten times slower."""

import torch
from torch import Tensor
from torch.nn import functional

from hf_genome.kernels.attention import Packing


def depthwise_conv(x: Tensor, taps: Tensor) -> Tensor:
    """x: [batch, frames, channels]. taps: [channels, width], of odd width. Beyond the ends are zeros."""
    if x.is_cpu and x.dtype in (torch.float32, torch.bfloat16) and not torch.compiler.is_compiling():
        from hf_genome.kernels.depthwise.cpu import cpu_depthwise_conv

        return cpu_depthwise_conv(x, taps)
    return reference_depthwise_conv(x, taps)


def packed_depthwise_conv(x: Tensor, taps: Tensor, sequences: Packing) -> Tensor:
    """The same for inference, on float32 [rows, channels] of sequences laid end to end."""
    if x.is_cpu and len(taps) % 16 == 0:
        from hf_genome.kernels.depthwise.cpu import convolve_rows

        return convolve_rows(x, taps, sequences.offsets.numpy().astype(int))
    padded = sequences.pad(x) * sequences.mask[..., None]
    return sequences.pack(reference_depthwise_conv(padded, taps)).contiguous()


def reference_depthwise_conv(x: Tensor, taps: Tensor) -> Tensor:
    return functional.conv1d(x.mT, taps[:, None].to(x.dtype), padding=taps.shape[1] // 2, groups=len(taps)).mT
