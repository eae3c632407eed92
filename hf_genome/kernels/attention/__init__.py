"""Attention over batches of sequences that differ in length."""

from hf_genome.kernels.attention.dispatch import attention
from hf_genome.kernels.attention.packing import Packing

__all__ = ["Packing", "attention"]
