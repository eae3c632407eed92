"""Times every GPU kernel and job beside its baseline, and writes gpu-check.md. It needs no network.

python -m benchmarks.gpu_check [--model bonito-v2 --reads READS]
"""

from pathlib import Path

import torch

from benchmarks import attention, beam_search, gpu_basecalling, separable_conv
from benchmarks.inputs import model_and_reads_arguments
from benchmarks.table import machine, table

if __name__ == "__main__":
    arguments = model_and_reads_arguments(__doc__)
    if not torch.cuda.is_available():
        raise SystemExit(f"torch {torch.__version__} sees no CUDA device.")
    rows = [
        *separable_conv.measure(),
        *beam_search.measure(
            beam_search.posteriors(arguments.model, arguments.reads), "cuda", arguments.reference
        ),
        *attention.measure(),
        *gpu_basecalling.measure(arguments.model, arguments.reads),
    ]
    weights = arguments.model or "random, in Bonito v2's shape, with simulated posteriors for the beam search"
    report = f"{machine()}\n\nWeights: {weights}. Reads: {arguments.reads or 'simulated'}.\n\n{table(rows)}\n"
    Path("gpu-check.md").write_text(report)
    print(report)
