import gzip

import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pysam import bcftools

from hf_genome.errors import InputError
from hf_genome.io import bgzf
from hf_genome.io.vcf import Vcf

HEADER = "##fileformat=VCFv4.2\n##contig=<ID=chr1,length=99>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
TEXT = HEADER + "chr1\t5\trs1\tA\tC,GT\t.\t.\t.\nchr1\t9\t.\tTT\t<DEL>\t.\t.\t.\n"
RECORDS = [("chr1", 5, "rs1", "A", ["C", "GT"]), ("chr1", 9, ".", "TT", ["<DEL>"])]
FORMS = {
    "plain": TEXT.encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "bgzip": bgzf.deflate(TEXT.encode()) + bgzf.END_OF_FILE,
    "windows": TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "lower case": TEXT.replace("A\tC,GT", "a\tc,gt").encode(),
    "spreadsheet": f"My calls\t\t\n{TEXT}\t\t\t\n".replace("C,GT", '"C,GT"').encode(),
    "spaces": TEXT.replace("\t", "  ").encode(),
    "five columns": b'CHROM,POS,ID,REF,ALT\nchr1,5,rs1,A,"C,GT"\nchr1,9,,TT,<DEL>\n',
}


def read(path):
    return [record[1:6] for record in Vcf(path)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form, tmp_path):
    (tmp_path / "calls").write_bytes(FORMS[form])
    assert read(tmp_path / "calls") == RECORDS


@pytest.mark.parametrize("kind", ["-Ob", "-Ou"])
def test_bcf(kind, tmp_path):
    (text := tmp_path / "a.vcf").write_text(TEXT)
    bcftools.view(kind, "-o", str(tmp_path / "b"), str(text), catch_stdout=False)
    assert read(tmp_path / "b") == RECORDS and Vcf(tmp_path / "b").lengths == {"chr1": 99}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not VCF"),
        (b">chr1\nACGT\n", "is not VCF"),
        (HEADER.encode(), "no variants"),
        (TEXT.replace("ID\tREF", "REF").encode(), "has the columns '#CHROM', 'POS', 'REF'"),
        (TEXT.replace("\t9\t", "\t9.1E+07\t").encode(), "line 5 has '9.1E.07' for POS"),
        (f"{TEXT}chr1\t20\t.\tA\tAC".encode(), "line 6 has 5 columns"),
        (FORMS["gzip"][:-20], "truncated"),
        (bgzf.deflate(TEXT.encode()), "no end-of-file marker"),
        (gzip.compress(b"BCF\2\2junk"), "damaged"),
    ],
)
def test_faults_are_named(content, message, tmp_path):
    (tmp_path / "calls").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "calls")


@pytest.mark.parametrize("name", ["chm13_mhc/variants.vcf.gz", "hg19_chr22/snps.vcf"])
def test_real_files_read_as_in_htslib(name, shared):
    path = shared / "data/dna" / name
    with pysam.VariantFile(path) as variants:
        assert read(path) == [
            (own.chrom, own.pos, own.id or ".", own.ref, list(own.alts)) for own in variants
        ]


BASES = st.text("ACGTNacgt", min_size=1, max_size=5)
ALTS = st.lists(BASES | st.sampled_from(["*", "<DEL>", "G]chr2:5]", ".A"]), max_size=3)


@given(st.lists(st.tuples(st.integers(1, 2**30), BASES, ALTS), min_size=1, max_size=5), st.booleans())
def test_any_alleles_read_as_in_htslib(tmp_path_factory, rows, has_sample):
    path = tmp_path_factory.mktemp("vcf") / "calls.vcf"
    lines = [
        "##fileformat=VCFv4.2",
        "##contig=<ID=chr1>",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="">',
    ]
    lines.append("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO" + "\tFORMAT\tsample" * has_sample)
    for position, ref, alts in rows:
        lines.append(
            f"chr1\t{position}\t.\t{ref}\t{','.join(alts) or '.'}\t.\t.\t." + "\tGT\t0/0" * has_sample
        )
    path.write_text("\n".join(lines) + "\n")
    expected = [
        (own.pos, own.ref.upper(), [alt.upper() if alt.isalpha() else alt for alt in own.alts or "."])
        for own in pysam.VariantFile(path)
    ]
    assert [(own.position, own.ref, own.alts) for own in Vcf(path)] == expected
