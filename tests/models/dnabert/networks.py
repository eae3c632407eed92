"""Small random DNABERT models."""

import numpy as np
import torch

from hf_genome import DnaBertConfig, DnaBertModel
from hf_genome.dna import decode
from hf_genome.models.dnabert.tokenization import kmer_tokenizer

TINY = {
    "kmer_size": 3,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "max_position_embeddings": 64,
    "convolution_size": 5,
    "initializer_range": 0.2,
}


def tiny_dnabert(model_class=DnaBertModel, **changes):
    torch.manual_seed(0)
    return model_class(DnaBertConfig(**TINY | changes)).eval()


def saved(model, folder):
    model.save_pretrained(folder)
    kmer_tokenizer(model.config.kmer_size, model.config.max_position_embeddings).save_pretrained(folder)
    return str(folder)


def random_dna(bases, seed=0):
    return decode(np.random.default_rng(seed).integers(4, size=bases))
