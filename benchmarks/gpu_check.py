"""Times every GPU kernel and job beside its baseline, and writes gpu-check.md. It needs no network.

python -m benchmarks.gpu_check [--model bonito-v2 --reads READS]
"""

from pathlib import Path

import torch

from benchmarks import attention, beam_search, gpu_basecalling, methylation, separable_conv
from benchmarks.inputs import model_and_reads_arguments
from benchmarks.table import machine, table

if __name__ == "__main__":
    arguments = model_and_reads_arguments(__doc__)
    if not torch.cuda.is_available():
        raise SystemExit(f"torch {torch.__version__} sees no CUDA device.")
    model, reads = arguments.model, arguments.reads
    weights = model or "random, in Bonito v2's shape, with simulated posteriors for the beam search"
    heading, rows = f"{machine()}\n\nBasecaller weights: {weights}. Its reads: {reads or 'simulated'}.", []
    for measure in (
        separable_conv.measure,
        lambda: beam_search.measure(beam_search.posteriors(model, reads), "cuda", arguments.reference),
        attention.measure,
        lambda: gpu_basecalling.measure(model, reads),
        methylation.measure,
    ):
        rows += measure()
        torch.cuda.empty_cache()  # The commands run in processes of their own.
        Path("gpu-check.md").write_text(f"{heading}\n\n{table(rows)}\n")
    print(Path("gpu-check.md").read_text())
