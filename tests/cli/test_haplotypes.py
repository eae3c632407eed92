import json
import math

import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.analysis.alleles import changed_span
from hf_genome.io.vcf import Record
from tests.analysis.methylation.samples import named, write_genome
from tests.analysis.pileup.modbams import sam_line, write_modbam
from tests.cli.test_plot import read_tsv

BASES = "ACGACGACGACGTTTT"  # CpGs at 1, 4, 7 and 10.
VCF = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tsample\n"


@pytest.fixture
def start(tmp_path):
    """In block 1, haplotype 1 is methylated throughout. In block 2 the haplotypes differ at the first CpG."""
    reads = [(1, 1, n + 1) for n in range(4)] + [(2, 1, 0)] * 5 + [(1, 1, 4)]
    reads += [(1, 2, 0)] * 5 + [(2, 2, 1)] * 5 + [(1, 3, 4), (2, 3, 0), (0, 0, 4)]
    lines = []
    for number, (haplotype, block, methylated) in enumerate(reads):
        values, is_reverse = [250] * methylated + [5] * (4 - methylated), number % 2
        tags = [f"HP:i:{haplotype}", f"PS:i:{block}"] * bool(haplotype)
        line = sam_line(
            BASES, "C+m?,0,0,0,0;", values[:: -1 if is_reverse else 1], *tags, flag=16 * is_reverse
        )
        lines.append(named(f"read{number}", line))
    modbam = write_modbam(tmp_path / "calls.bam", lines, {"chr1": len(BASES), "chr2": 4})
    reference = write_genome(tmp_path / "genome.fa", {"chr1": BASES, "chr2": "ACGT"})
    (tmp_path / "regions.bed").write_text("chr1\t0\t11\tH19\nchr2\t0\t4\n")
    return "haplotypes", modbam, "--regions", tmp_path / "regions.bed", "--reference", reference


def test_reads_are_the_units_and_blocks_stay_apart(command, start, tmp_path):
    command(*start, "-o", tmp_path / "out.json")
    rows = json.loads((tmp_path / "out.json").read_text())["regions"]
    assert [
        [row[key] for key in ("name", "phase_block", "hp1_reads", "hp2_reads", "difference")] for row in rows
    ] == [
        ["H19", 1, 5, 5, pytest.approx(0.7)],
        ["H19", 2, 5, 5, -0.25],
        ["H19", 3, 1, 1, 1],
        [None, None, 0, 0, None],
    ]
    # Mann and Whitney's U is 12.5 from its mean. `ties` is the sum of t^3 - t over the groups of equal reads.
    expected = [math.erfc(12 / math.sqrt(2 * 25 / 12 * (11 - ties / 90))) for ties in (126, 240)]
    assert [row["p_value"] for row in rows] == pytest.approx([*expected, None, None])
    assert [row["q_value"] for row in rows] == pytest.approx([expected[0], expected[0], None, None])
    assert [row["cpgs"] for row in rows] == [4, 4, 4, 1]

    unindexed = command(*start).out
    pysam.index(str(start[1]))
    assert command(*start).out == unindexed


def test_a_cpg_that_a_variant_alters_is_listed_and_left_out(command, refused, start, tmp_path):
    variants = ["3\t.\tG\tA\t9\tPASS\t.\tGT\t0|1", "5\t.\tC\tT\t9\tPASS\t.\tGT\t0|0"]
    variants += ["8\t.\tC\tT\t1\tLowQual\t.\tGT\t0|1", "9\t.\tG\tT,GA\t9\t.\t.\tGT:DP\t0/2:1"]
    variants += ["11\t.\tC\tCT\t9\tPASS\t.\tGT\t1/1"]
    elsewhere = "chr9\t3\t.\tT\tA\t9\tPASS\t.\tGT\t0|1\n"
    (vcf := tmp_path / "calls.vcf").write_text(
        VCF + elsewhere + "".join(f"chr1\t{row}\n" for row in variants)
    )
    command(*start, "--vcf", vcf, "-o", tmp_path / "out.tsv")
    row = read_tsv(tmp_path / "out.tsv")[1]
    assert [row[key] for key in ("cpgs", "variant_cpgs", "difference", "p_value")] == [
        "2",
        "1,10",
        "0.0",
        "1.0",
    ]

    vcf.write_text(VCF + "chr1\t3\t.\tT\tA\t9\tPASS\t.\tGT\t0|1\n")
    refused("the genome has 'G'", *start, "--vcf", vcf)
    start[3].write_text("chr1\t0\t11\n")
    vcf.write_text(VCF + elsewhere + "chr2\t3\t.\tG\tA\t9\tPASS\t.\tGT\t0|1\n")
    refused("contig chr9, which the genome lacks", *start, "--vcf", vcf)
    start[3].write_text("chr2\t0\t4\n")
    refused("no read in the regions has both", *start)


@given(*[st.text("ACG", min_size=size, max_size=4) for size in (0, 1, 1, 0)])
def test_the_changed_span_is_all_that_differs_between_the_haplotypes(left, ref, alt, right):
    old, new = left + ref + right, left + alt + right
    first, stop = changed_span(Record("", "chr1", len(left) + 1, ".", ref, [alt], []), alt)
    added = new[first : len(new) - (len(old) - stop)]
    assert old[:first] + added + old[stop:] == new
    assert not (added and first < stop) or (added[0] != old[first] and added[-1] != old[stop - 1])
