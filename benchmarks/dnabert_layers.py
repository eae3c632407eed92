"""Proximal and distal loss for 2 to 7 layers, from short runs of the pre-training recipe.

python -m benchmarks.dnabert_layers --genome FASTA... [--max_steps N] [--plot OUT.png]

Flags that are not listed here go to the recipe. Every depth sees the same batches.
"""

import argparse
import json
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from transformers import PrinterCallback

from benchmarks.figures import FIGURES, save
from hf_genome.training.launch import parse_arguments
from hf_genome.training.pretraining import FIGURES as MEASURES
from recipes import pretrain_dnabert

POINTS = 10  # On each training curve.


def run(layers: int, steps: int, words: list[str]) -> tuple[list[dict], dict]:
    """The log's lines, and the held-out figures at the end."""
    with tempfile.TemporaryDirectory() as folder:
        own = {"output_dir": folder, "max_steps": steps, "logging_steps": max(steps // POINTS, 1)}
        own |= {"save_strategy": "no", "disable_tqdm": True}
        flags = [word for name, value in own.items() for word in (f"--{name}", str(value))]
        (arguments,) = parse_arguments(pretrain_dnabert.ARGUMENTS, [*words, *flags])
        arguments.config = json.dumps(arguments.settings("config") | {"num_hidden_layers": layers})
        trainer = pretrain_dnabert.build(arguments)
        trainer.remove_callback(PrinterCallback)
        trainer.train()
        return [line for line in trainer.state.log_history if "loss" in line], trainer.evaluate()


def plot(runs: dict[int, tuple[list[dict], dict]]) -> Figure:
    figure = Figure((9, 5.5), layout="constrained")
    for (curves, finals), name in zip(figure.subplots(2, 2).T, ("proximal", "distal"), strict=True):
        for layers, (lines, _) in runs.items():
            curves.plot(
                [line["step"] for line in lines], [line[f"{name}_loss"] for line in lines], label=layers
            )
        curves.set(xlabel="step", ylabel=f"{name} loss, training")
        finals.plot(list(runs), [final[f"eval_{name}_loss"] for _, final in runs.values()], "ko-")
        finals.set(xlabel="layers", ylabel=f"{name} loss, held out", xticks=list(runs))
    figure.axes[0].legend(title="layers", ncols=2)
    return figure


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--genome", nargs="+", required=True)
    parser.add_argument("--layers", nargs="+", type=int, default=range(2, 8))
    parser.add_argument("--max_steps", type=int, default=1500)
    parser.add_argument("--plot", type=Path, default=FIGURES / "dnabert-layers.png")
    options, others = parser.parse_known_args(words)
    print(f"| layers | {' | '.join(MEASURES).replace('_', ' ')} |\n|--:|{'--:|' * len(MEASURES)}")
    runs = {}
    for layers in options.layers:
        runs[layers] = run(layers, options.max_steps, ["--genome", *options.genome, *others])
        values = (runs[layers][1].get(f"eval_{name}", float("nan")) for name in MEASURES)
        print(f"| {layers} | {' | '.join(f'{value:.4f}' for value in values)} |", flush=True)
    save(plot(runs), options.plot)


if __name__ == "__main__":
    main()
