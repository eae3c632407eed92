import numpy as np
import torch

from hf_genome import RockfishConfig, RockfishModel
from hf_genome.signals.windows import Windows


def tiny_model(**options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    return RockfishModel(RockfishConfig(**sizes | options)).eval()


def random_windows(lengths, seed=0):
    random, rows = np.random.default_rng(seed), sum(lengths)
    blocks, indices = (
        random.normal(size=(rows, 5)).astype(np.float16),
        random.integers(0, 31, (2, rows), np.int16),
    )
    return Windows(np.array(lengths), random.integers(0, 5, (len(lengths), 31), np.uint8), blocks, *indices)
