"""Real reads' posteriors, and language models that have not seen them, for the language-model benchmarks."""

import argparse
import dataclasses
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.shipped_accuracy import command
from hf_genome import read_signals
from hf_genome.analysis.basecall_accuracy import AccuracyCounts, assess_read
from hf_genome.data.genomes import HeldOut, read_codes
from hf_genome.dna import UNKNOWN_CODE, decode
from hf_genome.inference.basecalling import Basecaller
from hf_genome.inference.checkpoints import load_basecaller
from hf_genome.inference.decoding import Posteriors, fill_calls
from hf_genome.inference.runtime import Runtime
from hf_genome.inference.stages import Stages
from hf_genome.io.reference import Reference
from hf_genome.io.sequences import SequenceRecord
from hf_genome.kernels.beam_search import beam_search

REFERENCES = {
    "r9_lambda": "nanopore/r9_lambda/reference.fa",
    "r9_ecoli_f5c": "genomes/Escherichia_coli_K12_MG1655.fa.gz",
    "r9_human_rfc1": "nanopore/r9_human_rfc1/reference.fa",
}
RECIPE = Path(__file__).parents[1] / "recipes/train_language_model.py"


def parser(description):
    own = argparse.ArgumentParser(description=description)
    own.add_argument("shared", type=Path, help="the test data's folder")
    own.add_argument("--model", required=True, help="a basecaller, such as converted Bonito v2")
    own.add_argument("--cache", type=Path, default=Path("runs/fusion"), help="keeps posteriors and models")
    return own


class ReadSet:
    def __init__(self, name, arguments):
        data = arguments.shared / "data"
        self.name, self.folder, self.fasta = name, data / "nanopore" / name, data / REFERENCES[name]
        self.reference = Reference(self.fasta)
        cached = arguments.cache / f"{Path(arguments.model).name}.{name}.pickle"
        if not cached.exists():
            cached.parent.mkdir(parents=True, exist_ok=True)
            cached.write_bytes(pickle.dumps(_posteriors(arguments.model, self.folder)))
        self.reads = pickle.loads(cached.read_bytes())

    def accuracy(self, calls):
        counts = AccuracyCounts()
        for record in records(calls):
            counts += assess_read(record, self.reference)
        return counts


def _posteriors(model, folder):
    """One batch for each read."""
    basecaller = Basecaller(*load_basecaller(model), Runtime.choose())
    with Stages() as stages:
        return [
            Posteriors(
                [call],
                batch.probabilities[start:stop].cpu().clone(),
                np.array([[0, stop - start]]),
                batch.calibration,
            )
            for batch in basecaller.posteriors(stages, read_signals(folder, chemistry="r9.4.1"))
            for call, (start, stop) in zip(
                [call for call in batch.calls if not call.skipped], batch.frames, strict=True
            )
        ]


def decoded(reads, fusion=None):
    """The calls, and the CPU seconds that decoding took."""
    fresh = [read._replace(calls=[dataclasses.replace(read.calls[0])]) for read in reads]
    start = time.process_time()
    with Stages() as stages:
        if fusion is None:
            batches = [fill_calls(read, beam_search(read.probabilities)) for read in fresh]
        else:
            batches = list(fusion.decode(stages, fresh, Runtime.choose("cpu")))
    return [call for [call] in batches], time.process_time() - start


def aligned_bases(counts):
    return counts.matches + counts.substitutions + counts.insertions


def records(calls):
    return [SequenceRecord(call.info.read_id, call.sequence, call.qualities) for call in calls]


def unrelated_models(arguments):
    """A 12-gram and a GRU of seven genera. Escherichia is left out, and what matches lambda is masked."""
    data, cache = arguments.shared / "data", arguments.cache
    fasta, ngram, gru = cache / "others.fa", cache / "12-gram", cache / "gru"
    if not fasta.exists():
        cache.mkdir(parents=True, exist_ok=True)
        phage = HeldOut(read_codes([data / REFERENCES["r9_lambda"]]))
        genomes = [path for path in sorted(data.glob("genomes/*.fa.gz")) if "Escherichia" not in path.name]
        masked = (decode(np.where(phage.covers(codes), UNKNOWN_CODE, codes)) for codes in read_codes(genomes))
        fasta.write_text("".join(f">{number}\n{bases}\n" for number, bases in enumerate(masked)))
    if not ngram.exists():
        command("lm", "build", fasta, "-o", ngram)
    if not gru.exists():
        subprocess.run(
            [sys.executable, RECIPE, "--genome", fasta, "--output_dir", gru, "--max_steps", "1000"],
            check=True,
        )
    return ngram, gru
