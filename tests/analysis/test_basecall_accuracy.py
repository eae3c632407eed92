import edlib
import mappy
import numpy as np
import pytest

from hf_genome.analysis.basecall_accuracy import AccuracyCounts, assess_read, count_alignment
from hf_genome.dna import reverse_complement
from hf_genome.io.reference import Reference
from hf_genome.io.sequences import SequenceRecord, read_sequences


def test_a_worked_example():
    #  truth   C AAAA G TTT- C GGG T N A
    #  called  C -AAA G TTTT A GGG T C A
    counts, qualities = (
        AccuracyCounts(reads=2, bases=32),
        np.array([30, 5] + [30] * 6 + [10, 10] + [30] * 6, np.uint8),
    )
    count_alignment(
        counts, "CAAAGTTTTAGGGTCA", "CAAAAGTTTCGGGTNA", [[1, 0], [1, 2], [7, 0], [1, 1], [7, 0]], qualities
    )
    report = counts.report()
    assert (counts.matches, counts.substitutions, counts.insertions, counts.deletions) == (13, 1, 1, 1)
    assert (report["median_identity"], report["mapped_share"], report["aligned_share"]) == (
        13 / 16,
        0.5,
        15 / 32,
    )
    assert [tuple(row.values()) for row in report["homopolymers"]] == [("3", 2, 0.5, 0.5), ("4", 1, 0, -1)]
    calibration = [
        (row["bases"], row["predicted_quality"], row["observed_quality"])
        for row in report["quality_calibration"]
    ]
    assert calibration == [(1, pytest.approx(5), 0), (2, pytest.approx(10), 0), (13, pytest.approx(30), None)]


@pytest.mark.parametrize("is_reverse", [False, True])
def test_planted_errors_are_found_and_charged_to_their_qualities(tmp_path, is_reverse):
    genome = "".join(np.random.default_rng(1).choice(list("ACGT"), 3000))
    (tmp_path / "genome.fa").write_text(f">genome\n{genome}\n")
    bases, qualities = list(genome[500:2500]), np.full(2000, 40, np.uint8)
    for position in range(100, 1000, 100):
        bases[position], qualities[position] = reverse_complement(bases[position]), 2
    read = "".join(bases)
    record = (
        SequenceRecord("read", reverse_complement(read), qualities[::-1])
        if is_reverse
        else SequenceRecord("read", read, qualities)
    )
    counts = assess_read(record, Reference(tmp_path / "genome.fa"))
    assert counts.substitutions == edlib.align(read, genome, "HW")["editDistance"] == 9
    assert (counts.errors_by_quality[2], counts.errors_by_quality.sum()) == (9, 9)


def test_identity_equals_minimap2s_on_real_calls(shared):
    folder = shared / "data/nanopore/r9_lambda"
    reference, aligner = (
        Reference(folder / "reference.fa"),
        mappy.Aligner(str(folder / "reference.fa"), preset="map-ont"),
    )
    counts, hits = AccuracyCounts(), []
    for record in read_sequences(folder / "bonito_demo_basecalls.fastq.gz"):
        counts += assess_read(record, reference)
        hits += list(aligner.map(record.sequence))[:1]
    assert len(hits) > 40
    assert list(counts.identities) == [hit.mlen / hit.blen for hit in hits]
    assert counts.substitutions + counts.insertions + counts.deletions == sum(hit.NM for hit in hits)


def test_tandem_repeats_are_counted_by_their_shortest_unit():
    truth = "GG" + "AT" * 7 + "CC" + "CAG" * 4 + "T" * 14 + "G" + "AC" * 5 + "T"
    counts = AccuracyCounts(reads=1, bases=len(truth) - 2)
    count_alignment(counts, truth[:2] + truth[4:], truth, [[2, 0], [2, 2], [len(truth) - 4, 0]], None)
    assert [list(row.values()) for row in counts.report()["tandem_repeats"]] == [[2, 1, 0, -2], [3, 1, 1, 0]]
