"""Launches the Triton kernels and joins them to autograd."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from hf_genome.kernels.attention import triton_kernels
from hf_genome.kernels.attention.packing import Packing
from hf_genome.kernels.attention.tiling import Tiling, Tilings, tile_width

_VECTOR = triton_kernels.VECTOR.value


class Plan(NamedTuple):
    queries: Packing
    keys: Packing
    scale: float
    tilings: Tilings


def triton_attention(query: Tensor, key: Tensor, value: Tensor, plan: Plan, with_gradients: bool) -> Tensor:
    inputs = _addressable(query, plan.queries), _addressable(key, plan.keys), _addressable(value, plan.keys)
    return _Attention.apply(*inputs, plan) if with_gradients else _forward(*inputs, plan)[0]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, plan: Plan) -> Tensor:
        output, log_sums = _forward(query, key, value, plan)
        ctx.save_for_backward(query, key, value, output, log_sums)
        ctx.plan = plan
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        *inputs, output, log_sums = ctx.saved_tensors
        plan = ctx.plan
        query_grad, key_grad, value_grad = grads = [tensor.new_empty(tensor.shape) for tensor in inputs]
        output_grad = _addressable(output_grad.contiguous(), plan.queries)
        tensors = *inputs, output, log_sums, output_grad, torch.empty_like(log_sums), *grads
        _launch(triton_kernels.backward, tensors, plan, plan.tilings.query_backward, BY_KEYS=False)
        _launch(triton_kernels.backward, tensors, plan, plan.tilings.key_value_backward, BY_KEYS=True)
        return query_grad, key_grad, value_grad, None


def _forward(query: Tensor, key: Tensor, value: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
    """The output, and the logarithm of each softmax's denominator."""
    output = query.new_empty(query.shape)
    log_sums = query.new_empty(query.shape[:2].numel(), dtype=torch.float32)
    _launch(triton_kernels.forward, (query, key, value, output, log_sums), plan, plan.tilings.forward)
    return output, log_sums


def _addressable(tensor: Tensor, packing: Packing) -> Tensor:
    """The tensor itself if the kernels can read it in aligned vectors with 32-bit offsets, or else a copy."""
    row_stride, head_stride, column_stride = tensor.stride()
    aligned = row_stride % _VECTOR == head_stride % _VECTOR == tensor.data_ptr() % 16 == 0
    if aligned and column_stride == 1 and row_stride * packing.width < 2**31:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _launch(kernel: Any, tensors: tuple, plan: Plan, tiling: Tiling, **switches: bool) -> None:
    """`tensors` starts with the query, key and value. Each tile of a mean sequence gets a program."""
    tiles = plan.keys.rows / tiling.keys if switches.get("BY_KEYS") else plan.queries.rows / tiling.queries
    splits = math.ceil(tiles / plan.queries.count)
    _, heads, head_size = tensors[0].shape
    strides = [stride // _VECTOR for tensor in tensors[:3] for stride in tensor.stride()[:2]]
    with torch.cuda.device_of(tensors[0]):
        kernel[(plan.queries.count * splits * heads,)](
            *tensors,
            *strides,
            *(plan.queries.offsets, plan.keys.offsets, plan.keys.lengths, heads, splits, plan.scale),
            HEAD=head_size,
            COLUMNS=tile_width(head_size),
            QUERY_TILE=tiling.queries,
            KEY_TILE=tiling.keys,
            **switches,
            num_warps=tiling.warps,
            num_stages=tiling.stages,
        )
