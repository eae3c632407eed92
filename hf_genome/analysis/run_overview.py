"""What a set of signal files holds, found within seconds however large it is."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_genome.checkpoints import DEFAULT_BASECALLER, DEFAULT_METHYLATION_CALLER, STRONGER_WEIGHTS
from hf_genome.io.signal_files import SignalFile, read_signals
from hf_genome.signals.chemistry import detect_chemistry
from hf_genome.signals.read import RunInfo

SURVEY_SECONDS = 4
READING_SECONDS = 2

# For one core, from the rates in docs/benchmarks.md.
SAMPLES_PER_SECOND = {"palamut-small": 475_000}
CPGS_PER_SECOND = {"rockfish-small": 430, "rockfish-tiny": 3700}
TIMED_ON = "an AMD EPYC with bfloat16; other CPUs may be slower. Divide by your cores"
BASES_PER_SAMPLE, HUMAN_CPGS_PER_BASE = 450 / 4000, 0.01


def overview(files: Sequence[SignalFile], cpgs_per_base: float | None = None) -> dict[str, Any]:
    """Where time ran out, counts are scaled up from what was seen, and marked as estimates."""
    spread = [files[index] for index in np.random.default_rng(0).permutation(len(files))]
    reads_by_run, barcodes = Counter[RunInfo](), {file.barcode for file in files} - {""}
    sizes, surveyed, exact = [file.path.stat().st_size for file in spread], 0, True
    deadline = time.monotonic() + SURVEY_SECONDS
    while surveyed < len(files) and (surveyed == 0 or time.monotonic() < deadline):
        contents = spread[surveyed].survey()
        reads_by_run.update(contents.reads)
        surveyed, exact = surveyed + 1, exact and contents.exact
    scale = sum(sizes) / sum(sizes[:surveyed])
    reads = round(reads_by_run.total() * scale)

    lengths, problems, read_all = [], Counter[str](), True
    deadline = time.monotonic() + READING_SECONDS
    for read in read_signals([file.path for file in spread]):
        if read.problem:
            problems[read.problem] += 1
        else:
            lengths.append(len(read.signal))
        if time.monotonic() > deadline:
            read_all = False
            break
    samples = sum(lengths) if read_all else round(sum(lengths) / (len(lengths) + problems.total()) * reads)
    suited = sum(count for run, count in reads_by_run.items() if _suits_shipped(run))
    return {
        "files": dict(Counter(file.format for file in files)),
        "files_surveyed": surveyed,
        "bytes": sum(sizes),
        "reads": reads,
        "reads_are_estimated": not (exact and surveyed == len(files)),
        "samples": samples,
        "samples_are_estimated": not read_all,
        "median_samples": math.floor(np.median(lengths)) if lengths else 0,
        "unusable_reads_seen": dict(problems),
        "barcodes": sorted(barcodes),
        "runs": [_describe_run(run, round(count * scale)) for run, count in reads_by_run.most_common()],
        **(_expected_time(samples * suited / reads_by_run.total(), cpgs_per_base) if suited else {}),
    }


def _expected_time(samples: float, cpgs_per_base: float | None) -> dict[str, Any]:
    cpgs = samples * BASES_PER_SAMPLE * (HUMAN_CPGS_PER_BASE if cpgs_per_base is None else cpgs_per_base)
    basis = f"{cpgs:,.0f} CpGs" + (", if human" if cpgs_per_base is None else "")
    steps = [(SAMPLES_PER_SECOND, samples, f"{samples:,.0f} samples"), (CPGS_PER_SECOND, cpgs, basis)]
    return {
        "core_hours_are_for": TIMED_ON,
        "expected_time": [
            {"model": model, "work": work, "core_hours": amount / rate / 3600}
            for rates, amount, work in steps
            for model, rate in rates.items()
        ],
    }


def _suits_shipped(run: RunInfo) -> bool:
    return run.sample_rate == 4000 and detect_chemistry(run) in ("r9.4.1", None)


def _describe_run(run: RunInfo, reads: int) -> dict[str, Any]:
    return {
        "run_id": run.run_id,
        "reads": reads,
        "sample_id": run.sample_id,
        "started": run.start_time.isoformat(timespec="seconds") if run.start_time else "",
        "flow_cell": run.flow_cell_product,
        "kit": run.kit,
        "sample_rate": run.sample_rate,
        "chemistry": detect_chemistry(run),
        "model": _suggest_basecaller(run),
        "methylation_model": _suggest_methylation_caller(run),
    }


def _suggest_basecaller(run: RunInfo) -> str:
    return _suggest_shipped(DEFAULT_BASECALLER, "quartznet", run) or (
        "no published QuartzNet fits. Use Oxford Nanopore's basecaller for this chemistry, or your own model"
    )


def _suggest_methylation_caller(run: RunInfo) -> str:
    if (detect_chemistry(run), run.sample_rate) == ("r10.4.1", 5000):
        return "the Rockfish authors' rf_5kHz.ckpt, after `hf-genome convert`, on Dorado's basecalls"
    return _suggest_shipped(DEFAULT_METHYLATION_CALLER, "rockfish", run) or (
        "no published Rockfish fits. Train your own"
    )


def _suggest_shipped(name: str, model_type: str, run: RunInfo) -> str | None:
    if not _suits_shipped(run):
        return None
    doubt = "unknown, as 4 kHz can be R9 or R10. With --chemistry r9.4.1, if it is that: "
    doubt = "" if detect_chemistry(run) else doubt
    return f"{doubt}{name} (the default). Stronger: {STRONGER_WEIGHTS[model_type]}"
