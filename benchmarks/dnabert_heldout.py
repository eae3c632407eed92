"""A pre-trained DNABERT on the regions that its recipe held out, beside Markov models and GC content.

python -m benchmarks.dnabert_heldout MODEL GENOME...

Give the FASTA files that it was trained on, since they decide which regions are held out. All models score
the same hidden bases, which lie too far apart to cost one another any context. Each Markov figure is the best
of several smoothings, chosen on these very bases. The training sequence is held in memory.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.markov import MarkovModels
from hf_genome import DnaBertForPreTraining
from hf_genome.data.corpus import Corpus
from hf_genome.data.genomes import HeldOut
from hf_genome.data.masking import Masking, pair_bases
from hf_genome.data.pair_batches import length_shares
from hf_genome.data.segment_pairs import FEWEST_PLACES, ChunkPairs
from hf_genome.dna import encode
from hf_genome.errors import InputError
from hf_genome.inference.checkpoints import load_model
from hf_genome.models.dnabert.kmers import MASK, centre_kmers, input_ids
from hf_genome.training.pretraining import base_bits

SPACING = 25  # Between hidden bases.
PRIORS = 2, 8, 32, 128, 512
MOST_SHARED = 0.1  # Of a "unique" window's bases, in matches of 19 with the training sequence.
BATCH_ROWS = 32
GC_TRAINING_FACTOR = 10  # The GC classifier is fitted on this many times the pairs that it is tested on.


def model_bits(model: DnaBertForPreTraining, windows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """[windows, places], with all `places` hidden at once."""
    k, parts = model.config.kmer_size, []
    centres = centre_kmers(windows.shape[1], k)[places]
    for ids in torch.from_numpy(input_ids(windows, k)).split(BATCH_ROWS):
        scored = (torch.arange(len(ids))[:, None] * ids.shape[1] + torch.from_numpy(centres + 1)).flatten()
        labels, offsets = ids.flatten()[scored], torch.from_numpy(places - centres).repeat(len(ids))
        ids[:, (places[:, None] + 1 - np.arange(k)).ravel()] = MASK
        logits = model(ids.to(model.device), scored_tokens=scored.to(model.device)).prediction_logits
        parts.append(base_bits(logits.cpu(), labels, offsets, k).view(len(ids), -1))
    return torch.cat(parts).numpy()


def proximal_table(model: DnaBertForPreTraining, corpus: Corpus, bases: int, passes: int, order: int) -> str:
    held_out, training = (list(map(encode, side.sequences())) for side in (corpus.held_out, corpus.training))
    windows = np.array(
        [own[at : at + bases] for own in held_out for at in range(0, len(own) - bases + 1, bases)]
    )
    if not len(windows):
        raise InputError(f"no held-out stretch has {bases} bases. Lower --bases.")
    seen = HeldOut(training)
    is_unique = np.array([seen.covers(window).mean() <= MOST_SHARED for window in windows])
    margin = SPACING // 2
    phases = [np.arange(margin + n * SPACING // passes, bases - margin, SPACING) for n in range(passes)]
    ours = np.hstack([model_bits(model, windows, places) for places in phases]).mean(1)

    places, markov = np.concatenate(phases), MarkovModels(training, order)
    contexts = windows[:, places[:, None] + np.arange(-order, order + 1)].reshape(-1, 2 * order + 1)
    # [priors, orders, sides, windows]
    theirs = np.array(
        [[bits.reshape(2, len(windows), -1).mean(2) for bits in markov.bits(contexts, own)] for own in PRIORS]
    )
    columns, notes = [], []
    for name, chosen in ("All", np.ones(len(windows), bool)), ("Unique", is_unique):
        means = theirs[..., chosen].mean(3)
        columns.append(np.vstack([means.min(0), [np.nan, ours[chosen].mean()]]))
        gains = (theirs[np.unravel_index(means.argmin(), means.shape)] - ours)[chosen]
        notes.append(
            f"{name}: {len(gains) * len(places):,} bases in {len(gains):,} windows of {bases}. DNABERT saves "
            f"{gains.mean():.4f} bits on the best Markov model, +- {gains.std() / len(gains) ** 0.5:.4f}."
        )
    names = [*(f"Markov, order {own}" for own in range(order + 1)), "DNABERT"]
    lines = [
        "| bits per hidden base | left flank | both | unique: left flank | both |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, values in zip(names, np.hstack(columns), strict=True):
        lines.append(f"| {name} | {' | '.join('' if np.isnan(own) else f'{own:.4f}' for own in values)} |")
    return "\n".join([*lines, "", *notes])


def gc_features(codes: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """The segments' lengths go with them, as they say how much the two may differ by chance."""
    totals = np.isin(codes, encode("GC")).cumsum(1)
    first = totals[np.arange(len(codes)), splits - 1]
    shares = first / splits, (totals[:, -1] - first) / (codes.shape[1] - splits)
    return np.stack([*shares, abs(shares[0] - shares[1]), splits], 1)


def distal_table(model: DnaBertForPreTraining, corpus: Corpus, rows: int) -> str:
    k, random = model.config.kmer_size, np.random.default_rng(0)
    sources = ChunkPairs(corpus.training), ChunkPairs(corpus.held_out)

    def draw(source: ChunkPairs, count: int, bases: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        is_next = np.arange(count) % 2 == 0
        pairs = source.draw(random, is_next, bases)
        return source.codes(pairs), pairs.splits, is_next

    lines = [f"| distal accuracy, {rows:,} pairs | GC content | DNABERT |", "|---|--:|--:|"]
    for tokens in length_shares(model.config.max_position_embeddings, 0.5):
        bases = pair_bases(tokens, k)
        if min(source.places(bases) for source in sources) < FEWEST_PLACES:
            continue
        codes, splits, is_next = draw(sources[0], GC_TRAINING_FACTOR * rows, bases)
        classifier = HistGradientBoostingClassifier(max_depth=3, random_state=0)
        classifier.fit(gc_features(codes, splits), is_next)
        codes, splits, is_next = draw(sources[1], rows, bases)
        plain = Masking(k, 0, 1)(random, codes, splits)
        ids, types = (
            torch.from_numpy(plain[name]).to(model.device) for name in ("input_ids", "token_type_ids")
        )
        logits = [
            model(own, token_type_ids=own_types, scored_tokens=own.new_zeros(1)).seq_relationship_logits
            for own, own_types in zip(ids.split(BATCH_ROWS), types.split(BATCH_ROWS), strict=True)
        ]
        accuracy = ((torch.cat(logits).argmax(1).cpu().numpy() == 0) == is_next).mean()
        baseline = classifier.score(gc_features(codes, splits), is_next)
        lines.append(f"| {bases} bases in both segments | {baseline:.3f} | {accuracy:.3f} |")
    return "\n".join(lines)


@torch.inference_mode()
def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("genome", nargs="+", type=Path)
    parser.add_argument("--bases", type=int, default=250, help="in a window")
    parser.add_argument("--passes", type=int, default=4, help=f"each hides another base in {SPACING}")
    parser.add_argument("--order", type=int, default=11, choices=range(SPACING // 2), help="the highest")
    parser.add_argument("--pairs", type=int, default=2000, help="of each length")
    options = parser.parse_args(words)
    model = load_model(options.model, DnaBertForPreTraining).to(
        "cuda" if torch.cuda.is_available() else "cpu"
    )
    corpus, bases = Corpus(options.genome), min(options.bases, model.config.window_bases)
    print(proximal_table(model, corpus, bases, options.passes, options.order), end="\n\n", flush=True)
    print(distal_table(model, corpus, options.pairs))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
