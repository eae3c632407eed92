"""Tunes a language model's weight and bonus with Optuna, on posteriors that are computed once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import edlib
import numpy as np
import optuna
from torch import Tensor
from tqdm import tqdm

from hf_genome.dna import decode, reverse_complement
from hf_genome.errors import InputError
from hf_genome.inference.basecall_job import BasecallInput
from hf_genome.inference.basecalling import Basecaller
from hf_genome.inference.fusion import stored_search
from hf_genome.inference.stages import Stages
from hf_genome.io.reference import Reference
from hf_genome.kernels.beam_search import beam_search, fused_search
from hf_genome.kernels.language import Predictor, Scoring

ENOUGH_BASES = 300_000  # They measure a change of 0.0001 in errors, and a trial on them takes about a second.
FEWEST_BASES = 2000
MOST_UNMAPPED_READS = 2000


class KnownPosteriors(NamedTuple):
    """The frames of a read's aligned part, and the reference's bases there."""

    probabilities: Tensor
    truth: str


class Tuned(NamedTuple):
    """Errors are edits for each true base, so unlike identity they cannot be lowered by aligning less."""

    scoring: Scoring
    errors: float
    plain_errors: float


def known_posteriors(source: BasecallInput, basecaller: Basecaller) -> list[KnownPosteriors]:
    source.check_model(basecaller.extractor)
    reference = source.load_reference(basecaller.runtime.threads, None)
    assert reference is not None
    known, bases, reads = list[KnownPosteriors](), 0, 0
    with Stages() as stages:
        for batch in basecaller.posteriors(stages, source.signals()):
            for start, stop in batch.frames.tolist():
                if read := _aligned_part(batch.probabilities[start:stop].cpu(), reference):
                    known.append(read)
                    bases += len(read.truth)
            reads += len(batch.calls)
            if bases >= ENOUGH_BASES or reads - len(known) > MOST_UNMAPPED_READS:
                break
    if bases < FEWEST_BASES:
        raise InputError(
            f"{source.reference}: only {bases:,} bases of {reads:,} reads map to it, and tuning needs "
            f"{FEWEST_BASES:,}. Check that it is the sample's genome."
        )
    return known


def _aligned_part(probabilities: Tensor, reference: Reference) -> KnownPosteriors | None:
    emitted = beam_search(probabilities).emitted
    starts = np.append(np.flatnonzero(emitted), len(emitted))
    for hit in reference.align(_bases(emitted))[:1]:
        truth = reference.span(hit) if hit.strand > 0 else reverse_complement(reference.span(hit))
        return KnownPosteriors(probabilities[starts[hit.q_st] : starts[hit.q_en]].clone(), truth)
    return None


def _bases(emitted: np.ndarray) -> str:
    return decode(emitted[emitted > 0] - 1)


def tune_scoring(
    known: Sequence[KnownPosteriors],
    predictor: Predictor,
    beam_size: int,
    trials: int,
    length_exponent: bool = False,
    threads: int = 1,
) -> Tuned:
    """Alpha 0 is always among the trials, so the result is never worse than plain search on these reads."""

    def errors(scoring: Scoring) -> float:
        def edits(read: KnownPosteriors) -> int:
            frames = np.array([[0, len(read.probabilities)]])
            path = fused_search(read.probabilities, frames, stored_search(beam_size, scoring), predictor)
            return edlib.align(_bases(path.emitted), read.truth)["editDistance"]

        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(edits, known)) / sum(len(read.truth) for read in known)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=8))
    for alpha in 0.2, 1.0:
        study.enqueue_trial(
            {"alpha": alpha, "beta": 2.0} if length_exponent else {"alpha": alpha, "bonus": 4.0}
        )
    results = [(errors(Scoring(0.0)), Scoring(0.0))]
    for _ in tqdm(range(trials - 1), unit=" trials", disable=None, leave=False):
        trial = study.ask()
        alpha = trial.suggest_float("alpha", 0.02, 2.5, log=True)
        if length_exponent:
            scoring = Scoring(alpha, 1.0, trial.suggest_float("beta", 0, 4))
        else:
            scoring = Scoring(alpha, trial.suggest_float("bonus", 1.5, 10, log=True))
        results.append((errors(scoring), scoring))
        study.tell(trial, results[-1][0])
    fewest, best = min(results)
    return Tuned(best, fewest, results[0][0])
