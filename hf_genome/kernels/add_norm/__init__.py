"""The step between two sublayers of a pre-norm transformer."""

import torch
from torch import Tensor

from hf_genome.kernels.add_norm import reference
from hf_genome.kernels.selection import use_triton


def add_norm(stream: Tensor, update: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """Add `update` to the float32 `stream` in place, and return its layer norm in the type of `update`.

    Both are contiguous [rows, width], and `weight` and `bias` are float32. No gradients flow through this.
    """
    if use_triton("layer norm", _self_check, stream.device, update.dtype, len(weight)):
        from hf_genome.kernels.add_norm import gpu

        return gpu.add_norm(stream, update, weight, bias, eps)
    if stream.is_cpu and update.dtype != torch.float16 and len(weight) % 16 == 0:
        from hf_genome.kernels.add_norm import cpu

        return cpu.add_norm(stream, update, weight, bias, eps)
    return reference.add_norm(stream, update, weight, bias, eps)


def _self_check(device: torch.device, dtype: torch.dtype, width: int) -> None:
    from hf_genome.kernels.add_norm import gpu

    values = torch.randn(4, 19, width, generator=torch.Generator().manual_seed(0)).to(device)
    streams, arguments = (
        (values[0].clone(), values[0].clone()),
        (values[1].to(dtype), values[2, 0], values[3, 0], 1e-5),
    )
    actual, expected = gpu.add_norm(streams[0], *arguments), reference.add_norm(streams[1], *arguments)
    torch.testing.assert_close((actual, streams[0]), (expected, streams[1]))
