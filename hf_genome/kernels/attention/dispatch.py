"""The entry point, which chooses among the Triton kernel, the Numba kernel and SDPA."""

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from hf_genome.kernels.attention.packing import Packing
from hf_genome.kernels.attention.reference import attention_one_by_one, reference_attention
from hf_genome.kernels.attention.tiling import Tilings, choose_tilings
from hf_genome.kernels.selection import use_triton

HEAD_SIZES = range(8, 65, 8)
# The dtypes that the kernel takes, and the error that rounding explains, relative to the largest value.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}

# Cautious limits, not measured ones. A small batch cannot repay the cost of a Triton launch.
_FEWEST_PADDED_SCORES = 2**24
_FULLEST_PADDED_BATCH = 0.75
_FEW_KEYS = 256
_MOST_SDPA_SEQUENCES = 65_535  # Its CUDA kernels give the batch a grid axis that is no longer.
_MOST_NUMBA_KEYS = 512  # Measured up to here: twice SDPA's speed with AVX-512, and level with AVX2.


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    queries: Packing,
    keys: Packing | None = None,
    *,
    scale: float | None = None,
    dropout: float = 0.0,
    shapes_vary: bool = False,
) -> Tensor:
    """Let each sequence of queries attend to the whole of its own sequence of keys.

    Args:
        query: [queries.rows, heads, head_size]. Padding rows get an output like any other.
        key, value: [keys.rows, heads, head_size]. Padding rows are ignored, but must be finite.
        keys: the same as `queries` unless given.
        scale: multiplies the scores; head_size ** -0.5 unless given.
        dropout: the probability of dropping an attention weight.
        shapes_vary: whether nearly every call brings a new number of sequences. The kernel then takes even
            what suits SDPA, whose cuDNN backend builds a plan for each new shape.

    Returns:
        [queries.rows, heads, head_size], contiguous.
    """
    keys = keys or queries
    _check_inputs(query, key, value, queries, keys)
    _, heads, head_size = query.shape
    scale = head_size**-0.5 if scale is None else float(scale)
    with_gradients = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (query, key, value))

    covered = not dropout and _is_covered(query, key, value)
    if covered and (shapes_vary or not _suits_sdpa(queries, keys, heads)):
        tilings = choose_tilings(query.dtype, head_size, queries.rows / queries.count)
        variant = query.dtype, head_size, tilings, with_gradients
        if use_triton("attention", _self_check, query.device, *variant):
            from hf_genome.kernels.attention.triton_launch import Plan, triton_attention

            return triton_attention(query, key, value, Plan(queries, keys, scale, tilings), with_gradients)
    if covered and query.is_cpu and not with_gradients and scale > 0 and _suits_numba(query, keys):
        from hf_genome.kernels.attention.cpu import cpu_attention
        from hf_genome.kernels.attention.cpu_bfloat16 import bfloat16_attention, suits_pairs

        kernel = bfloat16_attention if suits_pairs(query) else cpu_attention
        return kernel(query, key, value, queries, keys, scale)
    if query.is_cpu and not (dropout or keys.is_rectangular) and keys.width > _FEW_KEYS:
        return attention_one_by_one(query, key, value, queries, keys, scale)
    return reference_attention(query, key, value, queries, keys, scale, dropout)


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, queries: Packing, keys: Packing) -> None:
    """The kernel would read past the end of a tensor that does not match its packing."""
    if queries.count != keys.count:
        raise ValueError(f"there are {queries.count} sequences of queries but {keys.count} of keys")
    head_shape = query.shape[1:]
    for name, tensor, packing in ("query", query, queries), ("key", key, keys), ("value", value, keys):
        if tensor.ndim != 3 or tensor.shape != (packing.rows, *head_shape):
            raise ValueError(
                f"{name} has shape {list(tensor.shape)}, but must be [{packing.rows} rows, heads, head_size] "
                "with the query's heads and head size"
            )
        if not tensor.device == packing.device == query.device:
            raise ValueError(
                f"{name} is on {tensor.device} and its packing on {packing.device}, but they must share one"
            )


def _is_covered(query: Tensor, key: Tensor, value: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False  # A trace would not record the launch.
    dtype, device_type = query.dtype, query.device.type
    is_autocast = torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)
    if is_autocast and dtype != torch.get_autocast_dtype(device_type):
        return False  # SDPA casts its inputs.
    return query.shape[2] in HEAD_SIZES and dtype in TOLERANCES and dtype == key.dtype == value.dtype


def _suits_sdpa(queries: Packing, keys: Packing, heads: int) -> bool:
    """Whether SDPA can take the batch as it lies, and the kernel has too little padding to skip."""
    if not (queries.is_rectangular and keys.is_rectangular) or queries.count > _MOST_SDPA_SEQUENCES:
        return False
    scores = queries.rows * keys.width * heads
    return scores < _FEWEST_PADDED_SCORES or keys.mean_length > _FULLEST_PADDED_BATCH * keys.width


def _suits_numba(query: Tensor, keys: Packing) -> bool:
    """The Numba kernels use one core and no matrix units, which SDPA does where there are some."""
    has_amx = query.dtype == torch.bfloat16 and torch.cpu._is_amx_tile_supported()
    most_keys = _FEW_KEYS if has_amx else _MOST_NUMBA_KEYS
    fits_registers = query.dtype != torch.float16 and query.shape[1] * query.shape[2] % 16 == 0
    return fits_registers and keys.width <= most_keys and torch.get_num_threads() == 1


def _self_check(
    device: torch.device, dtype: torch.dtype, head_size: int, tilings: Tilings, with_gradients: bool
) -> None:
    from hf_genome.kernels.attention.triton_launch import Plan, triton_attention

    # First use may come inside inference mode or a gradient checkpoint, and must leave the seed alone.
    with torch.inference_mode(False), torch.enable_grad(), saved_tensors_hooks(Tensor.detach, Tensor.detach):
        generator = torch.Generator().manual_seed(0)
        # One row, and a little more than one tile.
        queries = Packing([1, max(tiling.queries for tiling in tilings) + 3], device)
        keys = Packing([max(tiling.keys for tiling in tilings) + 5, 2], device)
        *inputs, output_grad = (
            torch.randn(packing.rows, 2, head_size, generator=generator, device="cpu").to(device, dtype)
            for packing in (queries, keys, keys, queries)
        )
        query, key, value = (tensor.requires_grad_(with_gradients) for tensor in inputs)
        plan = Plan(queries, keys, head_size**-0.5, tilings)
        actual = [triton_attention(query, key, value, plan, with_gradients)]
        expected = [
            reference_attention(query.double(), key.double(), value.double(), queries, keys, plan.scale)
        ]
        if with_gradients:
            actual += torch.autograd.grad(actual[0], inputs, output_grad)
            expected += torch.autograd.grad(expected[0], inputs, output_grad.double())
        for result, exact in zip(actual, expected, strict=True):
            tolerance = TOLERANCES[dtype] * exact.abs().max().item()
            torch.testing.assert_close(result, exact, atol=tolerance, rtol=0, check_dtype=False)
