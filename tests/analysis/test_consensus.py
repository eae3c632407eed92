import sqlite3
import tracemalloc

import edlib
import pytest

from hf_genome.analysis import consensus
from hf_genome.analysis.consensus import consensus_accuracy
from hf_genome.analysis.read_windows import FLANK, WINDOW
from hf_genome.dna import reverse_complement
from hf_genome.errors import OutputError
from tests.analysis.noisy_reads import noisy_reads, random_bases, write_reference

GENOME = random_bases(6 * WINDOW + 50)
EDGE = 3 * WINDOW


def rows(*arguments, **options):
    return {row["coverage"]: row for row in consensus_accuracy(*arguments, **options)["by_coverage"]}


def errors(row):
    return row["mismatches"], row["insertions"], row["deletions"]


@pytest.fixture
def reference(tmp_path):
    return write_reference(tmp_path, GENOME)


@pytest.mark.parametrize("place", [EDGE + cut + step for cut in (-FLANK, 0, FLANK) for step in range(-3, 3)])
def test_an_error_that_all_reads_share_is_counted_once_near_an_edge(reference, place):
    before, after = GENOME[:place], GENOME[place:]
    for molecule, expected in [
        (before + reverse_complement(after[0]) + after[1:], (1, 0, 0)),
        (before + "GAT" + after, (0, 3, 0)),
        (before + after[3:], (0, 0, 3)),
    ]:
        assert edlib.align(molecule, GENOME)["editDistance"] == sum(expected)
        for row in rows(noisy_reads(molecule, 3), reference).values():
            assert (errors(row), row["bases"]) == (expected, len(GENOME))
            assert row["identity"] == pytest.approx(1 - sum(expected) / (len(GENOME) + expected[1]))


@pytest.mark.parametrize(("unit", "copies"), [("A", 8), ("A", 70), ("CT", 8), ("CAG", 30)])
@pytest.mark.parametrize("start", [EDGE - 40, EDGE - 4, EDGE])
def test_a_slip_in_a_repeat_across_an_edge_is_counted_once(tmp_path, unit, copies, start):
    def genome(copies):
        return GENOME[:start] + unit * copies + GENOME[start:]

    reference = write_reference(tmp_path, genome(copies))
    assert errors(rows(noisy_reads(genome(copies + 1), 3), reference)[3]) == (0, len(unit), 0)
    assert errors(rows(noisy_reads(genome(copies - 1), 3), reference)[3]) == (0, 0, len(unit))


@pytest.mark.parametrize("length", [60, 2 * WINDOW])
def test_a_long_deletion_is_not_filled_from_the_reference(tmp_path, length):
    genome = random_bases(20 * WINDOW)
    start = 10 * WINDOW - 30
    reads = noisy_reads(genome[:start] + genome[start + length :], 4) + noisy_reads(genome, 1, seed=1)
    row = rows(reads, write_reference(tmp_path, genome))["all"]
    assert (errors(row), row["bases"]) == ((0, 0, length), len(genome))


@pytest.mark.parametrize("depth", [3, 5])
def test_one_reads_long_insertion_before_an_edge_is_outvoted(tmp_path, depth):
    genome, place = random_bases(20 * WINDOW), 10 * WINDOW - 5
    reads = [("odd", genome[:place] + random_bases(300, 1) + genome[place:]), *noisy_reads(genome, depth - 1)]
    row = rows(reads, write_reference(tmp_path, genome))[depth]
    assert (errors(row), row["bases"]) == ((0, 0, 0), len(genome))


def test_a_single_read_keeps_the_errors_that_edlib_finds(tmp_path):
    genome = random_bases(10_000)
    ((name, middle),) = noisy_reads(genome[50:-50], 1, 0.06)
    read = genome[:50] + middle + genome[-50:]
    row = rows([(name, read.lower())], write_reference(tmp_path, genome))[1]
    fewest = edlib.align(read, genome)["editDistance"]
    assert fewest <= sum(errors(row)) <= 1.02 * fewest  # Affine gaps cost a few edits more.
    assert row["insertions"] - row["deletions"] == len(read) - len(genome)


def test_coverage_removes_random_errors_and_leaves_systematic_ones(reference):
    molecule = list(GENOME)
    for place in range(WINDOW, len(GENOME) - 100, WINDOW):
        molecule[place] = reverse_complement(molecule[place])
    table = rows(noisy_reads("".join(molecule), 40, 0.07), reference)
    assert list(table) == [1, 3, 5, 10, 20, 30, "all"]
    assert table[1]["identity"] == pytest.approx(0.93, abs=0.02)
    assert table[1]["identity"] < table[3]["identity"] < table[10]["identity"]
    assert errors(table[30]) == errors(table["all"]) == (5, 0, 0)
    assert table["all"]["phred"] == pytest.approx(24, abs=0.1)


@pytest.mark.parametrize("length", [WINDOW - 20, 2 * WINDOW + 10])
@pytest.mark.parametrize("inside_genome", [False, True])
def test_amplicons_with_ragged_ends_are_scored_nearly_whole(tmp_path, length, inside_genome):
    amplicon = GENOME[310 : 310 + length]
    reads = [
        read
        for seed in range(40)
        for read in noisy_reads(amplicon[1 + seed % 5 : -1 - seed % 7], 1, 0.03, seed)
    ]
    reference = write_reference(tmp_path, random_bases(500, 1), GENOME if inside_genome else amplicon)
    row = rows(reads, reference, [20])[20]
    assert errors(row) == (0, 0, 0)
    assert length - 30 < row["bases"] < length


def test_reads_that_end_inside_a_window_add_no_errors_and_rows_say_if_they_differ(reference):
    reads = noisy_reads(GENOME, 3) + noisy_reads(GENOME[WINDOW + 120 : 5 * WINDOW + 80], 2, seed=1)
    report = consensus_accuracy(reads, reference, [3, 5, 6])
    assert [(row["windows"], row["identity"]) for row in report["by_coverage"]] == [(7, 1), (3, 1), (7, 1)]
    assert (report["same_windows"], report["coverages_not_reached"]) == (False, [6])
    assert report["reference_share"] == 1

    report = consensus_accuracy(reads, reference, [3, 5, 6], same_windows=True)
    assert [row["bases"] for row in report["by_coverage"]] == [3 * WINDOW] * 3
    assert report["same_windows"]


def test_both_parts_of_a_read_across_a_circles_origin_count(reference):
    reads = [*noisy_reads(GENOME[EDGE:] + GENOME[:EDGE], 1), ("stray", random_bases(len(GENOME), 1))]
    report = consensus_accuracy(reads, reference)
    assert (report["reference_share"], report["consensus_identity"]) == (1, 1)
    assert (report["reads"], report["mapped_reads"], report["aligned_share"]) == (2, 1, 0.5)


def test_unknown_reference_bases_are_left_out(tmp_path):
    reference = write_reference(tmp_path, GENOME[: EDGE - 5] + "N" * 10 + GENOME[EDGE + 5 :])
    row = rows(noisy_reads(GENOME, 3), reference)[3]
    assert (row["bases"], row["identity"], row["phred"]) == (len(GENOME) - 10, 1, None)


def test_the_draw_depends_on_the_seed_alone(reference, monkeypatch):
    reads = noisy_reads(GENOME, 12, 0.1)
    table = rows(reads, reference)
    assert rows(reads, reference, seed=1)[3] != table[3]
    assert rows(reads, reference, [3])[3] == table[3]
    monkeypatch.setattr(consensus, "_PIECES_PER_PROCESS", 10)
    assert rows(reads[::-1], reference, threads=2) == table


def test_memory_does_not_grow_with_depth(tmp_path):
    reference, peaks = write_reference(tmp_path, GENOME[:WINDOW]), []
    for depth in 250, 2500:
        tracemalloc.start()
        table = rows(((str(number), GENOME[:WINDOW]) for number in range(depth)), reference, [])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert table["all"]["mean_reads"] == 100
    assert peaks[1] < 1.5 * peaks[0]


def test_a_full_temporary_folder_is_named(reference, monkeypatch):
    database = sqlite3.connect("")
    database.execute("PRAGMA max_page_count = 3")
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: database)
    with pytest.raises(OutputError, match=r"full.*TMPDIR"):
        consensus_accuracy(noisy_reads(GENOME, 20), reference)
