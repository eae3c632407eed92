import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.data.site_labels import SiteLabels
from hf_genome.errors import InputError
from hf_genome.io import methylation_counts
from hf_genome.io.genome import Genome
from hf_genome.io.methylation_counts import CountsTable
from hf_genome.io.methylation_truth import MethylationTruth
from tests.data.aligned_runs import cpgs, random_bases, write_genome

CONTIGS = {
    name: random_bases(np.random.default_rng(size), size) for name, size in [("chr1", 900), ("chr2", 700)]
}
COUNTS = {site: (number % 11, 10 + number % 7) for number, site in enumerate(cpgs(CONTIGS))}
EXPECTED = {(name, at + minus): counts for (name, at), counts in COUNTS.items() for minus in (0, 1)}


def bismark(name, start, end, yes, total):
    return f"{name}\t{start}\t{end}\t{100 * yes / total}\t{yes}\t{total - yes}"


def bed(name, at, code, strand, yes, other, total, gap="\t"):
    counts = gap.join(
        map(str, [total, f"{100 * yes / total:.2f}", yes, total - yes - other, other, 1, 2, 3, 4])
    )
    return f"{name}\t{at}\t{at + 1}\t{code}\t{total}\t{strand}\t{at}\t{at + 1}\t255,0,0\t{counts}"


# From a contig, the position of a CpG's C counted from 0, and its counts, to its rows.
FORMATS = {
    "coverage": lambda n, at, *c: [bismark(n, at + 1, at + 1, *c), bismark(n, at + 2, at + 2, *c)],
    "zero-based": lambda n, at, *c: [bismark(n, at, at + 1, *c), bismark(n, at + 1, at + 2, *c)],
    "merged": lambda n, at, *c: [bismark(n, at + 1, at + 2, *c)],
    "merged zero-based": lambda n, at, *c: [bismark(n, at, at + 2, *c)],
    "report": lambda n, at, yes, total: [
        f"{n}\t{at + 1}\t+\t{yes}\t{total - yes}\tCG\tCGA",
        f"{n}\t{at + 2}\t-\t{yes}\t{total - yes}\tCG\tCGT",
        f"{n}\t{at + 3}\t+\t0\t50\tCHH\tCAA",
    ],
    "bedMethyl with 5hmC": lambda n, at, yes, total: [
        bed(n, at + minus, code, "+-"[minus], *counts, total)
        for minus in (0, 1)
        for code, counts in [("h", (yes // 2, yes - yes // 2)), ("m", (yes - yes // 2, yes // 2))]
    ],
    "old combined bedMethyl": lambda n, at, yes, total: [bed(n, at, "m,CG,0", ".", yes, 0, total, " ")],
    "ENCODE": lambda n, at, yes, total: [
        "\t".join(bed(n, at + minus, ".", "+-"[minus], yes, 0, total).split("\t")[:11]) for minus in (0, 1)
    ],
}


def table(form, shift=0):
    rows = (FORMATS[form](name, at + shift, *counts) for (name, at), counts in COUNTS.items())
    return "".join(f"{row}\n" for group in rows for row in group)


@pytest.fixture
def truth(tmp_path, monkeypatch):
    monkeypatch.setattr(methylation_counts, "BLOCK_ROWS", 64)
    genome = Genome(write_genome(tmp_path / "genome.fa", CONTIGS))

    def open_truth(content, min_coverage=1):
        (tmp_path / "truth").write_bytes(content.encode() if isinstance(content, str) else content)
        return MethylationTruth(tmp_path / "truth", genome, min_coverage)

    return open_truth


def sites(truth):
    return {(name, at): (yes, total) for name, *part in truth for at, yes, total in zip(*part, strict=True)}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_sites(truth, form):
    assert sites(truth(table(form))) == EXPECTED


@given(st.sampled_from(list(FORMATS)), st.randoms(use_true_random=True))
def test_any_genome_counts_and_order_give_each_strands_cytosine(tmp_path_factory, form, random):
    """The ends of a contig, and runs of CpGs, are where a shift would show."""
    folder = tmp_path_factory.mktemp("truth")
    pieces = ["CG", "CG", "A", "C", "G", "T"]
    contigs = {name: "CG" + "".join(random.choices(pieces, k=60)) + "CG" for name in ("1", "X")}
    counts = {
        (name, match.start()): (random.randint(0, total := random.randint(1, 2000)), total)
        for name, bases in contigs.items()
        for match in re.finditer("CG", bases)
    }
    rows = [row for site, own in counts.items() for row in FORMATS[form](*site, *own) if "CHH" not in row]
    random.shuffle(rows)
    (folder / "truth").write_text("\n".join(rows))
    found = sites(MethylationTruth(folder / "truth", Genome(write_genome(folder / "genome.fa", contigs)), 1))
    assert found == {(name, at + minus): own for (name, at), own in counts.items() for minus in (0, 1)}


@pytest.mark.parametrize("shift", [-1, 1])
@pytest.mark.parametrize("form", [form for form in FORMATS if form != "merged"])
def test_positions_that_are_off_by_one_are_caught(truth, form, shift):
    with pytest.raises(InputError, match=f"off by one.*{'adding' if shift < 0 else 'subtracting'} 1"):
        sites(truth(table(form, shift)))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "My sample\nchr\tstart\tend\tpercent\tyes\tno\n" + text,
        lambda text: text.replace("\t", ",") + ",,,,,\n",
        lambda text: text.replace("\t", ";").replace(".", ","),
        lambda text: re.sub(r"\t(\d+)(?=\s)", r"\t\1.0", text),
        lambda text: re.sub(r"\t(\d)(\d+)0(?=\s)", r"\t\1.\2e+02", text),
        lambda text: "\n".join(np.random.default_rng(0).permutation(text.splitlines())),
    ],
)
def test_tables_as_users_save_them(truth, save):
    assert sites(truth(save(table("coverage")))) == EXPECTED


def test_removed_rows_are_counted(truth):
    source = truth(table("coverage") + bismark("lambda", 5, 5, 0, 90), min_coverage=12)
    kept = sites(source)
    assert kept == {site: counts for site, counts in EXPECTED.items() if counts[1] >= 12}
    assert source.removed == {
        "coverage under 12": len(EXPECTED) - len(kept),
        "contig not in the reference, such as lambda": 1,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("coverage").replace("chr", ""), "the contig '1' where .* has 'chr1'"),
        (table("coverage").replace("chr", "NC_"), "the contig 'NC_1' where .* has 'chr1'"),
        (table("coverage").replace("chr2", "chr1"), "only .* of the sampled sites are on a C"),
        (table("coverage") + bismark("chr2", 5000, 5000, 1, 2), "chr2:5,000, but .* ends at 700"),
        (table("coverage") + "chr2\t600\t600\t50", f"line {len(EXPECTED) + 1} is not a row of Bismark"),
        (table("coverage") + "chr2\t600\t600\t50\t-1\t3", "impossible position or count"),
        ("chr1\t5\t5\t50\tn/a\t3\n" + table("coverage"), "line 1 is not a row of Bismark"),
        ("chr1\t5\t5\t50\t10\t20\n", "line 1 does not have the percent"),
        ("track type=bedGraph\nchr1\t4\t5\t50\n", "bedGraph"),
        ("", "has no row of Bismark coverage"),
        (bed("chr1", 4, "a", "+", 1, 0, 5), "no row with the code 'm', only a"),
        (gzip.compress(table("coverage").encode())[:-20], "truncated"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_faults_are_named(truth, content, message):
    with pytest.raises(InputError, match=message):
        sites(truth(content))


def test_repeated_sites_must_agree(truth):
    name, at = next(iter(COUNTS))
    row = bismark(name, at + 1, at + 1, 9, 9) + "\n"
    labels = SiteLabels(truth("My sample\n" + row * 2), soft=False)
    assert "1 line(s), down to 'My sample'" in labels.summary
    np.testing.assert_array_equal(labels.at(name, np.array([-1, at, at + 1])), [np.nan, 1, np.nan])
    with pytest.raises(InputError, match=f"disagree about {name}:{at + 1}"):
        SiteLabels(truth(row + bismark(name, at + 1, at + 1, 0, 9)), soft=False)


def test_modkits_own_file(shared):
    path = shared / "data/research_only/modbam/modbam.modpileup_nofilt.methyl.bed"
    rows = [cells for cells in map(str.split, path.read_text().splitlines()) if cells[3] == "m"]
    (counts,) = CountsTable(path)
    assert counts.position.tolist() == [int(cells[1]) for cells in rows]
    assert (counts.coverage - counts.modified).tolist() == [int(cells[12]) for cells in rows]
