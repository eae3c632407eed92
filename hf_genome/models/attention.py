"""Offers the attention kernel to any transformers model, as `attn_implementation="hf_genome"`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import (
    bidirectional_mask_function,
    causal_mask_function,
    eager_mask,
    sdpa_mask,
)
from transformers.utils.import_utils import is_tracing

from hf_genome.kernels.attention import Packing, attention
from hf_genome.kernels.dropout import drop_out

ATTENTION_IMPLEMENTATION = "hf_genome"
CPU_TRAINING_IMPLEMENTATION = "hf_genome_cpu_training"

# Arguments that change the result, or that SDPA's adapter must warn about.
_SDPA_ARGUMENTS = ("position_bias", "softcap", "output_attentions")


def register_attention() -> None:
    AttentionInterface.register(ATTENTION_IMPLEMENTATION, _attention_forward)
    # Without a mask function of the same name, transformers drops the padding mask.
    AttentionMaskInterface.register(ATTENTION_IMPLEMENTATION, _build_mask)
    AttentionInterface.register(CPU_TRAINING_IMPLEMENTATION, _cpu_training_attention)
    AttentionMaskInterface.register(CPU_TRAINING_IMPLEMENTATION, eager_mask)


def eager_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    **_: Any,
) -> tuple[Tensor, Tensor]:
    """For masks that hide only padding."""
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    if mask is not None:  # The mask may be wider in type, which would make the whole softmax so.
        scores += mask[:, :, :1].clamp_min(torch.finfo(scores.dtype).min / 2).to(scores.dtype)
    weights = drop_out(scores.softmax(-1), dropout)
    return (weights @ value).transpose(1, 2), weights


def _cpu_training_attention(
    module: torch.nn.Module, query: Tensor, *args: Any, **kwargs: Any
) -> tuple[Tensor, Tensor | None]:
    """SDPA is the faster in float32, but several times slower in bfloat16 or with dropout."""
    suits_sdpa = query.dtype == torch.float32 and not kwargs["dropout"]
    return (sdpa_attention_forward if suits_sdpa else eager_attention)(module, query, *args, **kwargs)


def _build_mask(
    *,
    mask_function: Callable = causal_mask_function,
    attention_mask: Tensor | None = None,
    **kwargs: Any,
) -> Tensor | None:
    """SDPA's mask, with a `key_packing` attribute if all that it hides is padding on the right.

    The mask is inspected once for all layers. One that a model derives from it has no such attribute, and so
    goes to SDPA.
    """
    mask = sdpa_mask(mask_function=mask_function, attention_mask=attention_mask, **kwargs)
    if mask is None or mask_function is not bidirectional_mask_function or is_tracing(mask):
        return mask
    is_key = mask[:, 0, 0].cpu()
    lengths, width = is_key.sum(1), is_key.shape[1]
    if lengths.all() and torch.equal(is_key, torch.arange(width, device="cpu") < lengths[:, None]):
        mask.key_packing = Packing(lengths, mask.device, padded_to=width)
    return mask


def _attention_forward(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """[batch, heads, length, head_size] in, [batch, length, heads, head_size] out."""
    batch, heads, query_length, head_size = query.shape
    is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    is_plain = (
        not (dropout or is_causal or is_tracing())
        and all(kwargs.get(name) is None or kwargs[name] is False for name in _SDPA_ARGUMENTS)
        and key.shape == value.shape == (batch, heads, key.shape[2], head_size)
    )
    keys = _key_packing(key, attention_mask) if is_plain else None
    if keys is None:
        return sdpa_attention_forward(
            module, query, key, value, attention_mask, dropout, scaling, is_causal=is_causal, **kwargs
        )
    query, key, value = (tensor.transpose(1, 2).flatten(0, 1) for tensor in (query, key, value))
    queries = _uniform_packing(batch, query_length, query.device)
    return queries.pad(attention(query, key, value, queries, keys, scale=scaling)), None


def _key_packing(key: Tensor, mask: Tensor | None) -> Packing | None:
    batch, _, length, _ = key.shape
    if mask is None:
        return _uniform_packing(batch, length, key.device)
    packing = getattr(mask, "key_packing", None)
    fits = packing is not None and (packing.count, packing.width) == (batch, length)
    return packing if fits else None


@functools.lru_cache(maxsize=16)
def _uniform_packing(count: int, length: int, device: torch.device) -> Packing:
    return Packing(torch.full((count,), length, device="cpu"), device)
