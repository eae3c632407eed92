"""From the pre-training recipe's files to its batches, with a report of what is used."""

import logging
import math
from pathlib import Path

from hf_genome.data.batches import Batches
from hf_genome.data.corpus import Corpus
from hf_genome.data.masking import Masking, pair_bases
from hf_genome.data.pair_batches import PairBatches, length_shares
from hf_genome.data.segment_pairs import FEWEST_PLACES, ChunkPairs, PairSource, PeakPairs, read_peaks
from hf_genome.errors import InputError
from hf_genome.models.dnabert.configuration import DnaBertConfig
from hf_genome.training.pretraining_arguments import PretrainingArguments
from hf_genome.training.trainer import numbered_batches

logger = logging.getLogger(__name__)

SMALLEST_WINDOW = 32
VALIDATION_SEED = 0  # Not --data_seed, so that runs can be compared.


def pretraining_batches(arguments: PretrainingArguments, config: DnaBertConfig) -> tuple[Batches, Batches]:
    """For training and for validation."""
    window, k = config.max_position_embeddings, config.kmer_size
    if window < SMALLEST_WINDOW or config.type_vocab_size < 2:
        raise InputError(f"--config: a pair needs {SMALLEST_WINDOW} positions or more, and 2 token types.")
    shares = length_shares(window, arguments.full_window_share)
    masking = Masking(k, arguments.mask_share, arguments.span_bases if arguments.masking == "spans" else None)
    source, held_out = _sources(arguments, pair_bases(min(shares), k))
    training = PairBatches(source, masking, shares, arguments.train_batch_size * window)
    validation = PairBatches(held_out, masking, shares, arguments.eval_batch_size * window)
    if not (training.lengths and validation.lengths):
        raise InputError(
            f"{', '.join(arguments.genome)}: too little gap-free sequence for rows of {min(shares)} tokens."
        )
    if (longest := max(training.lengths)) < window:
        logger.warning("No row is over %d tokens long, so the later positions stay untrained.", longest)
    size, processes = arguments.eval_batch_size, arguments.world_size
    count = math.ceil(arguments.max_eval_samples / size / processes) * processes
    return (
        numbered_batches(arguments, training, arguments.data_seed),
        Batches(validation, size, count, VALIDATION_SEED),
    )


def _sources(arguments: PretrainingArguments, bases: int) -> tuple[PairSource, PairSource]:
    """`bases` are in the shortest row."""
    if arguments.peaks and not Path(arguments.peaks).is_file():  # Before the scan, which may be long.
        raise InputError(f"{arguments.peaks}: no such file.")
    corpus = Corpus([Path(name) for name in arguments.genome])
    arguments.report(
        f"{corpus.training.sizes.sum():,} bases to train on, and {corpus.held_out.sizes.sum():,} held out "
        f"in regions of up to {corpus.region_bases:,}.",
    )
    if not arguments.peaks:
        return ChunkPairs(corpus.training), ChunkPairs(corpus.held_out)
    peaks, counts = read_peaks(Path(arguments.peaks), corpus)
    training, held_out = PeakPairs(corpus.training, peaks), PeakPairs(corpus.held_out, peaks)
    trained, held = training.places(bases), held_out.places(bases)
    counts["in or near a gap, an end or a held-out region's edge"] = len(peaks) - trained - held
    summary = f"{trained:,} peaks to train on, {held:,} held out"
    summary += "".join(f"; {count:,} {reason}" for reason, count in counts.items() if count)
    if trained < FEWEST_PLACES:
        raise InputError(f"{arguments.peaks}: {summary}. Give {FEWEST_PLACES} or more that lie on --genome.")
    arguments.report(f"{summary}.")
    if held < FEWEST_PLACES:
        arguments.report("Too few peaks are held out, so validation takes chunks of the held-out regions.")
        return training, ChunkPairs(corpus.held_out)
    return training, held_out
