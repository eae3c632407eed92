"""The kernel's twin: PyTorch's own attention on the padded batch."""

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
