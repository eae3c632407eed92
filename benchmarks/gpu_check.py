"""Runs the GPU tests, times every kernel and job beside its baseline, and writes gpu-check.md.

python -m benchmarks.gpu_check [--model bonito-v2 --reads READS --reference GENOME.fa]

It needs no network. Whatever fails is listed under the table, and the rest still runs.
"""

import importlib.util
import logging
import multiprocessing
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

from benchmarks import attention, beam_search, gpu_basecalling, gpu_layers, gpu_methylation
from benchmarks.inputs import model_and_reads_parser
from benchmarks.table import machine, table
from hf_genome.checkpoints import DEFAULT_BASECALLER
from hf_genome.kernels import selection

Step = tuple[str, Callable[[], list[dict]]]  # A name, and a function that gives rows of the table.

TESTS = "tests/kernels", "tests/models", "tests/inference"


def run_tests(*paths: str) -> list[dict]:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu or triton", *paths]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(result.stdout, flush=True)
    if result.returncode:
        raise RuntimeError("\n".join(result.stdout.splitlines()[-15:]))
    return []


def timings(device: str, model: str | None, reads: Path | None, reference: Path | None) -> Iterator[Step]:
    """On the CPU every size is tiny: that only shows that the steps work."""
    for width in gpu_layers.WIDTHS:
        yield f"separable layer, width {width}", partial(gpu_layers.separable_layer, device, width)
    yield "residual and layer norm", partial(gpu_layers.residual_and_norm, device)
    for width in beam_search.WIDTHS:
        step = partial(beam_search.against_every_core, device, width, model, reads, reference)
        yield f"beam search, width {width}", step
    for job in attention.jobs(device):
        yield job.name, partial(attention.measure, device, job)
    for name, kind in (model, "long reads"), (model, "amplicons"), (DEFAULT_BASECALLER, "long reads"):
        yield gpu_basecalling.title(name, kind), partial(gpu_basecalling.measure, device, name, kind, reads)
    for size in gpu_methylation.SITES:
        yield f"Rockfish {size}", partial(gpu_methylation.measure, device, size)
    yield "hf-genome run", partial(gpu_methylation.whole_run, device, reads, reference)


def refuse_fallbacks() -> None:
    """A twin's time must not be reported as its kernel's."""

    def refuse(record: logging.LogRecord) -> bool:
        raise RuntimeError(record.getMessage())

    selection.logger.addFilter(refuse)


def own_process() -> Executor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), refuse_fallbacks)


def run_steps(
    steps: list[Step], heading: str, report: Path, new_worker: Callable[[], Executor] = own_process
) -> bool:
    """Whether all of them worked. The report is saved after each."""
    rows, failures, worker, start = [], [], new_worker(), time.perf_counter()
    try:
        for number, (name, step) in enumerate(steps, 1):
            print(f"{time.perf_counter() - start:.0f} s: {name}", flush=True)
            try:
                rows += worker.submit(step).result()
            except Exception as error:
                traceback.print_exc()
                failures.append(f"Failed: {name}\n\n```\n{type(error).__name__}: {str(error)[-2000:]}\n```")
                worker.shutdown()  # After a fault on the card, a process can no longer use it.
                worker = new_worker()
            seconds = time.perf_counter() - start
            closing = f"{number} of {len(steps)} steps ran in {seconds:.0f} s, and {len(failures)} failed."
            report.write_text("\n\n".join([heading, table(rows), *failures, closing]) + "\n")
    finally:
        worker.shutdown(cancel_futures=True)
    return not failures


def main(arguments: list[str] | None = None, new_worker: Callable[[], Executor] = own_process) -> int:
    parser = model_and_reads_parser(__doc__)
    parser.add_argument("--rehearse", action="store_true", help="try the timings at a tiny size on the CPU")
    options, report = parser.parse_args(arguments), Path("gpu-check.md")
    if not options.rehearse and not (torch.cuda.is_available() and importlib.util.find_spec("triton")):
        parser.exit(1, f"This needs Triton, and a CUDA device that torch {torch.__version__} can see.\n")
    device, model = "cpu" if options.rehearse else "cuda", options.model
    heading = (
        f"{machine()}\n\nThe reads to basecall: {options.reads or 'simulated'}. "
        f"The posteriors to decode: {model or DEFAULT_BASECALLER}'s."
        + "\n\nA rehearsal on the CPU: these figures mean nothing."
        * options.rehearse
    )
    tests = [] if options.rehearse else [("the tests", partial(run_tests, *TESTS))]
    steps = [*tests, *timings(device, model, options.reads, options.reference)]
    passed = run_steps(steps, heading, report, new_worker)
    print(report.read_text())
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
