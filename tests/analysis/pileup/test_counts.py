from collections import defaultdict

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.pileup import write_simulated
from hf_genome.analysis.pileup import tiles
from hf_genome.analysis.pileup.projection import TILE
from hf_genome.inference.pileup_job import PileupJob, PileupOptions
from tests.analysis.pileup.modbams import alignments, read_bed, sam_line, slow_pileup, write_modbam

CONTIGS = {"chr1": TILE + 300, "chr2": TILE + 300}
STARTS = st.integers(0, 10) | st.integers(TILE - 30, TILE + 2)
ONE_CALL = sam_line("CG", "C+m?,0;", [255])


def pile_up(modbam, reference=None, **options):
    output = modbam.with_name("out.bed")
    PileupJob(modbam, output, reference, PileupOptions(**options)).run()
    return read_bed(output)


def only_cpgs(rows, genome, combine_strands):
    kept = defaultdict(int)
    for (contig, position, strand, code), counts in rows.items():
        cytosine = position - (strand == "-")
        if genome[cytosine : cytosine + 2] == "CG":
            kept[contig, *((cytosine, ".") if combine_strands else (position, strand)), code] += np.array(
                counts
            )
    return {site: counts.tolist() for site, counts in kept.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pileup")


@given(st.lists(alignments(STARTS), max_size=30), st.sampled_from([0, 0.6, 385 / 512, 0.9]))
def test_any_tags_and_cigars_by_haplotype(folder, lines, threshold):
    modbam = write_modbam(folder / "calls.bam", [ONE_CALL, *lines], CONTIGS)
    assert pile_up(modbam, threshold=threshold, by_haplotype=True) == slow_pileup(modbam, threshold)
    for name, tag in ("hp1", 1), ("hp2", 2), ("unphased", None):
        expected = slow_pileup(modbam, threshold, lambda record, tag=tag: dict(record.tags).get("HP") == tag)
        assert read_bed(folder / f"out.{name}.bed") == expected


@given(st.lists(alignments(STARTS), max_size=30), st.booleans(), st.sampled_from(["CG", "CGA", "CGTCG"]))
def test_cpgs_at_the_edges_of_contigs_and_tiles(folder, lines, combine_strands, repeat):
    genome = (repeat * TILE)[: CONTIGS["chr1"]]
    (folder / "genome.fa").write_text(f">chr1\n{genome.lower()}\n>chr2\n{genome}\n")
    modbam = write_modbam(folder / "calls.bam", [ONE_CALL, *lines], CONTIGS)
    rows = pile_up(modbam, folder / "genome.fa", cpg=True, combine_strands=combine_strands)
    assert rows == only_cpgs(slow_pileup(modbam), genome, combine_strands)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("depth", "read_length"), [(2, 70_000), (2, 3000), (400, 100)])
def test_batches_threads_and_depth_change_nothing(tmp_path, monkeypatch, threads, depth, read_length):
    monkeypatch.setattr("hf_genome.io.modbam.BATCH_BYTES", 1)
    monkeypatch.setattr(tiles, "FEWEST_BYTES_TO_COUNT", 0)
    modbam = write_simulated(tmp_path / "calls.bam", 150_000, depth, read_length, ["C+h?", "C+m?"])
    assert pile_up(modbam, threads=threads) == slow_pileup(modbam)


def test_a_deep_pile_meets_new_codes_and_haplotypes(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_genome.io.modbam.BATCH_BYTES", 1)
    monkeypatch.setattr(tiles, "FEWEST_BYTES_TO_COUNT", 0)
    lines = [sam_line("ACGC", "C+m?,0;", [200])] * 70_000 + [sam_line("ACGC", "C+h?,1;", [9], "HP:i:3")]
    assert pile_up(write_modbam(tmp_path / "calls.bam", lines), by_haplotype=True) == {
        ("chr1", 1, "+", "m"): [70_000, 0, 0, 0, 0, 0, 1],
        ("chr1", 3, "+", "h"): [0, 1, 0, 0, 0, 0, 70_000],
    }
    assert read_bed(tmp_path / "out.hp3.bed") == {("chr1", 3, "+", "h"): [0, 1, 0, 0, 0, 0, 0]}


def test_a_read_that_starts_at_a_tile_s_edge_joins_the_tile_before(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_genome.io.modbam.BATCH_BYTES", 1)
    (tmp_path / "genome.fa").write_text(f">chr1\n{'A' * (TILE - 1)}CG\n")
    lines = [sam_line("CG", "C+m?,0;", [9], start=TILE - 1)]
    lines += [sam_line("G", "C+m?,0;", [200], flag=16, start=TILE)] * 3000
    modbam = write_modbam(tmp_path / "calls.bam", lines, {"chr1": TILE + 1})
    rows = pile_up(modbam, tmp_path / "genome.fa", combine_strands=True)
    assert rows == {("chr1", TILE - 1, ".", "m"): [3000, 1, 0, 0, 0, 0, 0]}


def test_a_cigar_too_long_for_its_field(tmp_path):
    line = sam_line("C" * 40_000, "C+m?,39999;", [255], cigar="1M1D" * 39_999 + "1M")
    modbam = write_modbam(tmp_path / "calls.bam", [line], {"chr1": 80_000})
    assert pile_up(modbam) == {("chr1", 79_998, "+", "m"): [1, 0, 0, 0, 0, 0, 0]}


def test_a_code_for_any_base_competes_with_the_base_s_own(tmp_path):
    modbam = write_modbam(tmp_path / "calls.bam", [sam_line("ACN", "C+m?,0;N+n?,0,0,0;", [20, 9, 200, 255])])
    assert pile_up(modbam) == {
        ("chr1", 0, "+", "n"): [0, 1, 0, 0, 0, 0, 0],
        ("chr1", 1, "+", "m"): [0, 0, 1, 0, 0, 0, 0],
        ("chr1", 1, "+", "n"): [1, 0, 0, 0, 0, 0, 0],
    }


@pytest.mark.parametrize(
    "name", ["HG002_small.ch20._other.sorted", "bc_anchored_10_reads_old_tags", "implicit_mod_tags"]
)
def test_real_files_from_other_callers(shared, tmp_path, name):
    with pysam.AlignmentFile(shared / f"data/research_only/modbam/{name}.bam") as source:
        records = [record for record in source if not record.flag & ~16 and record.modified_bases][:10]
        with pysam.AlignmentFile(tmp_path / "calls.bam", "wb", template=source) as modbam:
            for record in records:
                modbam.write(record)
    assert pile_up(tmp_path / "calls.bam") == slow_pileup(tmp_path / "calls.bam")
