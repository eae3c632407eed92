"""The speed of pre-training beside stock transformers, in CPU time on one thread.

python -m benchmarks.dnabert_pretraining [--jobs masking small base] [--steps N]

Masking: from strings of 512 tokens to masked tensors. The stock tokenizer gets its spaced k-mers for free.
Steps: ours is the recipe at its defaults, with reading, masking, logged figures and Muon. The baseline is a
bare float32 loop with fused AdamW, the same sizes and dropout, and the same batches ready beforehand.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import (
    BertConfig,
    BertForPreTraining,
    BertTokenizerFast,
    DataCollatorForLanguageModeling,
    PrinterCallback,
    TrainerCallback,
)

from benchmarks.table import machine, row, table
from hf_genome import DnaBertConfig
from hf_genome.data.batches import POOL_BATCHES, Batch
from hf_genome.data.demonstration_genome import write_demonstration_genome
from hf_genome.data.masking import IGNORED, Masking, pair_bases
from hf_genome.dna import decode, encode
from hf_genome.models.dnabert.tokenization import kmer_tokenizer
from hf_genome.training.launch import parse_arguments
from hf_genome.training.pretraining_arguments import PretrainingArguments
from recipes import pretrain_dnabert

STEPS = {"small": 2 * POOL_BATCHES, "base": 2}


def seconds_a_call(work: Callable[[], object]) -> float:
    work()
    start, calls = time.process_time(), 0
    while (spent := time.process_time() - start) < 0.5:
        work()
        calls += 1
    return spent / calls


def compare_masking(k: int, tokens: int = 512) -> dict:
    random, bases, defaults = np.random.default_rng(0), pair_bases(tokens, k), PretrainingArguments
    rows = defaults.per_device_train_batch_size
    pairs = [
        [decode(half) for half in np.array_split(own, 2)] for own in random.integers(4, size=(rows, bases))
    ]
    masking = Masking(k, defaults.mask_share, defaults.span_bases)

    def ours() -> list[torch.Tensor]:
        codes = encode("".join(text for pair in pairs for text in pair)).reshape(rows, -1)
        arrays = masking(random, codes, np.array([len(first) for first, _ in pairs]))
        return list(map(torch.from_numpy, arrays.values()))

    tokenizer = BertTokenizerFast(vocab=kmer_tokenizer(k).get_vocab(), do_lower_case=False)
    collator = DataCollatorForLanguageModeling(tokenizer)
    spaced = [
        tuple(" ".join(text[at : at + k] for at in range(len(text) - k + 1)) for text in pair)
        for pair in pairs
    ]

    def stock() -> dict:
        encoded = tokenizer(spaced, return_special_tokens_mask=True)
        return collator([{name: values[at] for name, values in encoded.items()} for at in range(rows)])

    assert tokenizer(spaced)["input_ids"] == kmer_tokenizer(k)(list(map(tuple, pairs)))["input_ids"]
    rates = (rows * tokens / seconds_a_call(work) for work in (stock, ours))
    return row(f"tokenising and masking, k = {k}", "BertTokenizerFast, stock collator", "tokens/s", *rates)


class CpuClock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *args: object, **kwargs: object) -> None:
        self.times.append(time.process_time())


def stock_inputs(batch: Batch) -> Batch:
    labels, is_real = torch.full_like(batch["input_ids"], IGNORED), batch["labels"] != IGNORED
    labels.view(-1)[batch["scored_tokens"][is_real]] = batch["labels"][is_real]
    return {name: batch[name] for name in ("input_ids", "token_type_ids", "next_sentence_label")} | {
        "labels": labels
    }


def stock_seconds(config: DnaBertConfig, batches: list[Batch]) -> float:
    shared = [name for name in vars(BertConfig()) if not name.startswith("_")]
    model = BertForPreTraining(BertConfig(**{name: getattr(config, name) for name in shared}))
    optimiser, times = torch.optim.AdamW(model.train().parameters(), 1e-4, fused=True), []
    for batch in [{name: values[:1] for name, values in batches[0].items()}, *batches]:
        optimiser.zero_grad()
        model(**batch).loss.backward()
        optimiser.step()
        times.append(time.process_time())
    return times[-1] - times[0]


def compare_steps(preset: str, steps: int, folder: Path) -> dict:
    """As many steps again come first, since kernels are compiled for each shape of batch."""
    words = ["--genome", str(write_demonstration_genome(folder / "genome.fa")), "--preset", preset]
    words += ["--output_dir", str(folder / preset), "--max_steps", str(2 * steps), "--use_cpu"]
    words += ["--save_strategy", "no", "--disable_tqdm", "true"]
    trainer = pretrain_dnabert.build(*parse_arguments(pretrain_dnabert.ARGUMENTS, words))
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(clock := CpuClock())
    trainer.train()
    size = trainer.args.train_batch_size
    batches = [stock_inputs(trainer.train_dataset[step * size]) for step in range(steps, 2 * steps)]
    tokens = sum(batch["input_ids"].numel() for batch in batches)
    baseline_rate = tokens / stock_seconds(trainer.model.config, batches)
    rate = tokens / (clock.times[-1] - clock.times[steps - 1])
    return row(
        f"pre-training steps, {preset}", "BertForPreTraining, float32", "tokens/s", baseline_rate, rate
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=["masking", *STEPS], default=["masking", *STEPS])
    parser.add_argument("--steps", type=int, help=f"to time; the default is {STEPS}")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(machine())
    results = [compare_masking(k) for k in (3, 6) if "masking" in options.jobs]
    with tempfile.TemporaryDirectory() as scratch:
        presets = [name for name in STEPS if name in options.jobs]
        results += [compare_steps(name, options.steps or STEPS[name], Path(scratch)) for name in presets]
    print(table(results))
