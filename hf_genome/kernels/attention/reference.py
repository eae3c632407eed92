"""The kernel's twin: PyTorch's own attention on the padded batch."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from hf_genome.kernels.attention.packing import Packing


def reference_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    queries: Packing,
    keys: Packing,
    scale: float,
    dropout: float = 0.0,
) -> Tensor:
    output = scaled_dot_product_attention(
        queries.pad(query).transpose(1, 2),
        keys.pad(key).transpose(1, 2),
        keys.pad(value).transpose(1, 2),
        attn_mask=None if keys.is_uniform else keys.mask[:, None, None, :],
        dropout_p=dropout,
        scale=scale,
    )
    return queries.pack(output.transpose(1, 2)).contiguous()


def attention_one_by_one(
    query: Tensor, key: Tensor, value: Tensor, queries: Packing, keys: Packing, scale: float
) -> Tensor:
    """For long sequences laid end to end on the CPU, where a call for each costs less than padding."""
    query_rows, key_rows = queries.offsets.diff().tolist(), keys.lengths.tolist()
    outputs = []
    for own in zip(query.split(query_rows), key.split(key_rows), value.split(key_rows), strict=True):
        own_query, own_key, own_value = (rows.transpose(0, 1)[None] for rows in own)
        output = scaled_dot_product_attention(own_query, own_key, own_value, scale=scale)
        outputs.append(output[0].transpose(0, 1))
    return torch.cat(outputs).contiguous()
