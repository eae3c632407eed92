"""Times every command, pipeline and recipe on simulated input, at one size and at ten times that.

python -m benchmarks.growth FOLDER [JOB ...]

Each job is a new process with one thread, so start-up counts. FOLDER keeps the inputs, and the results that
later jobs read, so after one whole run any job can be named alone. Numba compiles on first use: run it twice.
"""

import argparse
import os
import shlex
import shutil
from pathlib import Path

import yaml

from benchmarks.command import cost
from benchmarks.growth_inputs import write_inputs
from hf_genome.io.alignments import read_records

SCALES = 1, 10
ROOT = Path(__file__).resolve().parents[1]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
JOBS = yaml.safe_load(Path(__file__).with_name("growth_jobs.yaml").read_text())
PIPELINE = """import csv, hf_genome
from hf_genome.models.dnabert.tokenization import hide_base
from transformers import pipeline
rows = (row["sequence"] for row in csv.DictReader(open("rows.csv")))
for _ in {}: pass"""


def python_arguments(line: str) -> list[str | Path]:
    if line.startswith("pipeline("):
        return ["-c", PIPELINE.format(line)]
    program, *words = shlex.split(line)
    return ["-m", "hf_genome", *words] if program == "hf-genome" else [ROOT / program, *words]


def measure(name: str, folder: Path, scale: int) -> tuple[float, float]:
    """CPU seconds, and peak megabytes."""
    out = name.replace(" ", "-")
    shutil.rmtree(folder / out, ignore_errors=True)
    (folder / out).mkdir()
    fields = {
        "out": out,
        "read": next(read_records(folder / "many/truth.bam")).query_name,
        "training": f"--max_steps {4 * scale} --max_eval_samples 8 --output_dir {out}/model",
        "explained": 200 * scale,
    }
    lines = (python_arguments(line.format(**fields)) for line in JOBS[name][1:])
    runs = [cost(*line, cwd=folder, env=os.environ | ONE_THREAD) for line in lines]
    return sum(run.cpu_seconds for run in runs), max(run.peak_megabytes for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", help="default: all")
    arguments = parser.parse_args()
    folders = {scale: arguments.folder / f"{scale}x" for scale in SCALES}
    for scale, folder in folders.items():
        if not (folder / "bert").exists():
            folder.mkdir(parents=True)
            write_inputs(folder, scale)
    print("| job | usual input | CPU s | at 10x | peak MB | at 10x |\n|---|---|--:|--:|--:|--:|")
    for name in arguments.jobs or JOBS:
        seconds, peaks = zip(
            *(measure(name, folder, scale) for scale, folder in folders.items()), strict=True
        )
        cells = *(f"{own:.1f}" for own in seconds), *(f"{own:,.0f}" for own in peaks)
        print(f"| {name} | {JOBS[name][0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
