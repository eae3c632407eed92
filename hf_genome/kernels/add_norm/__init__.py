"""The step between two sublayers of a transformer."""

import torch
from torch import Tensor

from hf_genome.kernels.add_norm import reference
from hf_genome.kernels.selection import use_triton


def add_norm(
    stream: Tensor, update: Tensor, weight: Tensor, bias: Tensor, eps: float, post_norm: bool = False
) -> Tensor:
    """Add `update` to the float32 `stream` in place, and return its layer norm in the type of `update`.

    Both are contiguous [rows, width], and `weight` and `bias` are float32. No gradients flow through this.
    With `post_norm`, as in BERT, the stream then becomes its norm too.
    """
    if use_triton("layer norm", _self_check, stream.device, update.dtype, len(weight), post_norm):
        from hf_genome.kernels.add_norm import gpu

        return gpu.add_norm(stream, update, weight, bias, eps, post_norm)
    if stream.is_cpu and update.dtype != torch.float16 and len(weight) % 16 == 0:
        from hf_genome.kernels.add_norm import cpu

        return cpu.add_norm(stream, update, weight, bias, eps, post_norm)
    return reference.add_norm(stream, update, weight, bias, eps, post_norm)


def _self_check(device: torch.device, dtype: torch.dtype, width: int, post_norm: bool) -> None:
    from hf_genome.kernels.add_norm import gpu

    values = torch.randn(4, 19, width, generator=torch.Generator().manual_seed(0)).to(device)
    streams, arguments = (
        (values[0].clone(), values[0].clone()),
        (values[1].to(dtype), values[2, 0], values[3, 0], 1e-5, post_norm),
    )
    actual, expected = gpu.add_norm(streams[0], *arguments), reference.add_norm(streams[1], *arguments)
    torch.testing.assert_close((actual, streams[0]), (expected, streams[1]))
