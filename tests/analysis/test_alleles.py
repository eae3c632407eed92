import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hf_genome.analysis.alleles import Change, centred_windows, check_records, known_flanks, locate
from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.genome import Genome
from hf_genome.io.vcf import Record, Vcf


class OneContig:
    path = "genome.fa"

    def __init__(self, bases):
        self.bases, self.lengths = bases, {"chr1": len(bases)}

    def fetch(self, _, start, stop):
        return self.bases[max(start, 0) : stop]


def record(position, ref, contig="chr1", line=1):
    return Record(f"line {line}", contig, position, ".", ref, ["C"], [])


def spellings(old, new):
    """Every way in which a VCF could turn one into the other."""
    shorter = min(len(old), len(new))
    for start in range(shorter):
        for kept in range(shorter - start):
            if old[:start] == new[:start] and old[len(old) - kept :] == new[len(new) - kept :]:
                yield record(start + 1, old[start : len(old) - kept]), new[start : len(new) - kept]


@given(*[st.text("AC", max_size=size) for size in (10, 3, 3, 10)])
def test_all_spellings_and_both_strands_give_one_change(left, ref, alt, right):
    old, new = left + ref + right, left + alt + right
    assume(old and new and old != new)
    [change] = {locate(own, allele, OneContig(old), 30) for own, allele in spellings(old, new)}
    assert (change.left + change.ref + change.right, change.left + change.alt + change.right) == (old, new)
    other = locate(
        record(1, reverse_complement(old)), reverse_complement(new), OneContig(reverse_complement(old)), 30
    )
    assert tuple(map(reverse_complement, other)) == (change.right, change.ref, change.alt, change.left)


def test_an_indel_covers_its_repeat_and_an_snv_loses_its_padding():
    genome = OneContig("GGTCACACAGTT")
    assert locate(record(5, "ACA"), "A", genome, 8) == ("GGT", "CACACA", "CACA", "GTT")
    assert locate(record(2, "GTC"), "GAC", genome, 3) == ("GG", "T", "A", "CAC")


def test_windows():
    assert centred_windows(Change("AAAAC", "G", "TTT", "CAAAA"), 5) == ["ACGCA", "CTTTC"]
    assert centred_windows(Change("C", "G", "", "TACGTT"), 5) == ["CGTAC", "CTACG"]
    assert centred_windows(Change("C", "GG", "", "TA"), 9) == ["CGG", "CTA"]
    assert known_flanks(Change("ACNGT", "A", "", "ACGTACG"), 9) == ("GT", "A", "", "ACGT")


def test_strays_pass_but_a_run_of_mismatches_is_refused_when_it_comes():
    genome = OneContig("A" * 10)
    strays = [record(5, "A" if line % 30 else "G", line=line) for line in range(3000)]
    assert sum(bool(fault) for _, fault in check_records(strays, genome, 0.05)) == 100
    rest = iter([record(5, "A")] * 5000 + [record(5, "G", line=line) for line in range(7, 900)])
    with pytest.raises(InputError, match=r"line 7 has REF 'G' at chr1:5, but the genome has 'A'\. Over 5%"):
        list(check_records(rest, genome, 0.05))
    assert len(list(rest)) > 800


def test_real_variants_fit_their_own_build_only(shared):
    folder = shared / "data/dna"
    for name in "chm13_mhc/variants.vcf.gz", "hg19_chr22/snps.vcf":
        genome = Genome((folder / name).with_name("genome.fa.gz"))
        assert sum(not fault for _, fault in check_records(Vcf(folder / name), genome, 0)) > 3000
    with pytest.raises(InputError, match="line 4 has REF 'G' at chr22:20000146"):
        next(check_records(Vcf(folder / "hg19_chr22/snps.vcf"), Genome(folder / "hg38/genome.fa.gz"), 0.05))
