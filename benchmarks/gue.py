"""MCC x 100 on GUE tasks after fine-tuning with the recipe's defaults, with and without pre-training.

python -m benchmarks.gue ../shared/data/dna/gue [--model M] [--tasks NAME ...] [--test] [RECIPE FLAGS]

The test splits are read only with --test, so that tuning never sees them. The dev split also chooses the
weights to keep, so its figure is a little high.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL
from hf_genome.training.launch import run_recipe
from recipes import finetune_dnabert

STARTS = {"pretrained": [], "scratch": ["--from_scratch"]}
SPLITS = {"dev": "eval", "test": "test"}


def fine_tune(task: Path, splits: list[str], flags: list[str]) -> list[float]:
    """Each split's MCC, and the seconds taken."""
    files = {"train": "--train_file", "dev": "--validation_file", "test": "--test_file"}
    words = ["--save_strategy", "no", "--disable_tqdm", "true"]
    for split in "train", *splits:
        if (path := next(task.glob(f"{split}.csv*"), None)) is None:
            sys.exit(f"error: {task} has no {split}.csv.")
        words += [files[split], str(path)]
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        words += [*flags, "--output_dir", folder]
        run_recipe(finetune_dnabert.main, *finetune_dnabert.ARGUMENTS, words=words)
        results = {
            own: json.loads(Path(folder, f"{own}_results.json").read_text())
            for own in map(SPLITS.get, splits)
        }
    return [*(100 * figures[f"{own}_mcc"] for own, figures in results.items()), time.perf_counter() - start]


def print_row(*cells: str | float) -> None:
    print(
        "|", " | ".join(cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells), "|", flush=True
    )


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="holds a folder of train, dev and test.csv for each task")
    parser.add_argument("--model", default=DEFAULT_SEQUENCE_MODEL)
    parser.add_argument("--tasks", nargs="+", help="default: all in the folder")
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--test", action="store_true", help="score the test splits too")
    arguments, flags = parser.parse_known_args(words)
    tasks = arguments.tasks or sorted(path.parent.name for path in arguments.folder.glob("*/train.csv*"))
    if not tasks:
        parser.error(f"{arguments.folder} holds no tasks")
    splits = ["dev", "test"] if arguments.test else ["dev"]
    print_row("start", "task", *(f"{split} MCC" for split in splits), "seconds")
    print("|---|---|" + "--:|" * (len(splits) + 1))
    for start in arguments.starts:
        rows, own = [], ["--model_name_or_path", arguments.model, *STARTS[start], *flags]
        for task in tasks:
            rows.append(fine_tune(arguments.folder / task, splits, own))
            print_row(start, task, *rows[-1])
        print_row(start, "mean", *map(statistics.mean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
