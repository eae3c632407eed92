import numpy as np
import pytest

from hf_genome.data.peak_windows import MARGIN_BASES, PeakWindows, gc_share
from hf_genome.data.sequence_sets import CONTIG_STRIDE, SequenceSet
from hf_genome.data.task_batches import Augmentation, TaskBatches
from hf_genome.dna import encode, reverse_complement
from hf_genome.io.genome import Genome
from hf_genome.io.intervals import read_intervals
from hf_genome.models.dnabert.kmers import FIRST_KMER, MASK, kmer_codes
from hf_genome.models.dnabert.tiling import tile_starts
from hf_genome.models.dnabert.tokenization import kmer_tokenizer
from tests.models.dnabert.networks import random_dna

WINDOW = 80
SEQUENCES = [random_dna(bases, bases) for bases in (6, 31, 200, 79, 80, 81)] + ["ACGTNNACGTACGT"]


@pytest.mark.parametrize("k", [3, 6])
@pytest.mark.parametrize("reverse", [0, 1])
def test_batches_hold_the_tokenizer_s_ids_of_every_tile(k, reverse):
    batches = TaskBatches(SequenceSet("", SEQUENCES, np.arange(7)), k, WINDOW)
    examples, tokenizer = np.array([6, 2, 0, 5, 1, 3]), kmer_tokenizer(k)
    batch = batches.batch(examples, Augmentation(reverse), np.random.default_rng(0))
    owners, tiles = zip(
        *(
            (place, SEQUENCES[row][start : start + WINDOW])
            for place, row in enumerate(examples)
            for start in tile_starts(len(SEQUENCES[row]), WINDOW)
        ),
        strict=True,
    )
    expected = tokenizer([reverse_complement(tile) if reverse else tile for tile in tiles], padding=True)
    assert batch["input_ids"].tolist() == expected["input_ids"]
    assert batch["attention_mask"].int().tolist() == expected["attention_mask"]
    assert (batch["owners"].tolist(), batch["labels"].tolist()) == (list(owners), examples.tolist())


def test_turned_rows_are_marked_only_if_the_strand_matters():
    batches, examples = TaskBatches(SequenceSet("", SEQUENCES, np.arange(7)), 3, WINDOW), np.arange(7)
    plain, unmarked, marked = (
        batches.batch(examples, own, np.random.default_rng(0))
        for own in (Augmentation(), Augmentation(0.5), Augmentation(0.5, is_stranded=True))
    )
    is_turned = (marked["input_ids"] != plain["input_ids"]).any(1)
    assert 0 < is_turned.sum() < len(is_turned)
    assert (marked["token_type_ids"] == is_turned[:, None]).all()
    assert "token_type_ids" not in plain | unmarked


@pytest.mark.parametrize("reverse", [0, 1])
def test_each_base_is_scored_once_by_the_kmer_centred_on_it(reverse):
    sequences = SEQUENCES[:6]
    tracks = np.array([encode(bases).astype(np.int16) for bases in sequences], object)
    batches = TaskBatches(SequenceSet("", sequences, tracks), 5, WINDOW)
    batch = batches.batch(np.arange(len(batches)), Augmentation(reverse), np.random.default_rng(0))
    labels, ids = batch["labels"].numpy(), batch["input_ids"].gather(1, batch["tokens"]).numpy()
    assert np.bincount(labels[labels >= 0]).tolist() == np.bincount(np.concatenate(tracks)).tolist()
    centres = kmer_codes(5)[ids[labels >= 0] - FIRST_KMER, 2]
    wrong = (3 - centres if reverse else centres) != labels[labels >= 0]
    assert wrong.sum() <= 4 * len(sequences)  # Two bases at each end have no k-mer centred on them.


def test_a_pool_covers_an_epoch_with_little_padding():
    sequences = [random_dna(20 + 2 * row % 60, row) for row in range(128)]
    batches = TaskBatches(SequenceSet("", sequences, np.arange(128)), 3, WINDOW)
    pool = batches.pool(8, Augmentation(), 0, 0, np.random.default_rng(0))
    assert sorted(label for batch in pool for label in batch["labels"].tolist()) == list(range(128))
    assert {batch["input_ids"].shape[1] for batch in pool} == {32, 64, 78}


def test_bases_are_changed_and_hidden_at_their_shares():
    batches = TaskBatches(SequenceSet("", [random_dna(20_000)], np.arange(1)), 3, 20_000)
    plain, changed, hidden = (
        batches.batch(np.arange(1), own, np.random.default_rng(0))["input_ids"]
        for own in (Augmentation(), Augmentation(mutate=0.05), Augmentation(mask=0.05))
    )
    for is_touched in changed != plain, hidden == MASK:
        assert is_touched.float().mean() == pytest.approx(1 - 0.95**3, abs=0.015)
    assert (hidden == plain)[hidden != MASK].all()


def test_holding_out_keeps_both_strands_on_one_side_and_the_classes_even():
    sequences = [random_dna(30, row) for row in range(100)]
    rows = SequenceSet("", [*sequences, *map(reverse_complement, sequences)], np.arange(200) % 100 // 90)
    train, held = rows.split(0.1)
    assert (len(train), np.bincount(held.targets).tolist()) == (180, [18, 2])
    assert not {*map(reverse_complement, held.sequences), *held.sequences} & set(train.sequences)


def test_held_out_intervals_share_no_base_with_training():
    starts = np.random.default_rng(0).permutation(1000) * 10
    spans = np.stack([starts, starts + 30], 1)
    train, held = SequenceSet("", [random_dna(30, row) for row in starts], starts % 2, spans).split(0.1)
    covered = [{base for span in rows.spans for base in range(*span)} for rows in (train, held)]
    assert len(held) == 100 and len(train) >= 880 and not covered[0] & covered[1]


def test_background_matches_real_peaks_in_gc_and_avoids_them(shared):
    genome = Genome(shared / "data/dna/hg38/genome.fa.gz")
    peaks = list(
        read_intervals(shared / "data/dna/hg38/peaks/ATF3.H1.ENCFF207AVV.narrowPeak", genome.lengths)
    )
    rows = PeakWindows(genome, peaks, 101, 2).labelled("", peaks)
    background, centred = (rows.take(rows.targets == label) for label in (0, 1))
    assert centred.sequences == [genome.fetch(own.contig, own.summit - 50, own.summit + 51) for own in peaks]
    assert len(set(background.spans[:, 0])) == 2 * len(peaks) and "N" not in "".join(background.sequences)
    assert gc_share(background.sequences) == pytest.approx(gc_share(centred.sequences), abs=0.015)
    for (number, start), bases in zip(
        (divmod(int(start), CONTIG_STRIDE) for start in background.spans[:, 0]),
        background.sequences,
        strict=True,
    ):
        contig = list(genome.lengths)[number]
        assert bases == genome.fetch(contig, start, start + 101)
        gaps = (max(own.start - start - 101, start - own.stop) for own in peaks if own.contig == contig)
        assert min(gaps) >= MARGIN_BASES
