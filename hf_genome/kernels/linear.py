"""A linear layer for inference, with its weights laid out for the device and GELU fused where asked for."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

TYPICAL_ROWS = 1024  # oneDNN chooses its weight layout for this many.


def linear(weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """A function from [rows, in] to [rows, out], on the device and in the type of `weight` [out, in]."""
    if weight.is_cpu and _suits_onednn(weight.dtype):
        onednn, (operation, form) = torch.ops.mkldnn, ("gelu", "none") if gelu else ("none", "")
        packed = onednn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
        return lambda x: onednn._linear_pointwise.default(x, packed, bias, operation, [], form)
    if gelu and bias is not None and weight.is_cuda and weight.itemsize == 2:
        # cuBLAS fuses the tanh form of GELU, which differs from the exact one by less than 16-bit rounding.
        return lambda x: torch._addmm_activation(bias, x, weight.T, use_gelu=True)
    if gelu:
        return lambda x: torch.ops.aten.gelu_(functional.linear(x, weight, bias))
    return lambda x: functional.linear(x, weight, bias)


def _suits_onednn(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    if dtype == torch.float32:
        # Torch's own choice, MKL, is the faster with AVX2, but runs at half speed on AMD's AVX-512.
        return torch.backends.cpu.get_cpu_capability() != "AVX2"
    return dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
