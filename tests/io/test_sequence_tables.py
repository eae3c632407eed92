import gzip
import os
import threading

import pysam
import pytest

from hf_genome.errors import InputError
from hf_genome.io.intervals import read_intervals
from hf_genome.io.sequence_tables import check_dna, read_rows

PROTEIN = "MKVLAAGIVGLLLAQPSFAEEKPW"
LENGTHS = {"chr1": 200_000, "chr2": 50}


@pytest.fixture
def written(tmp_path):
    def write(text, name="input.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def contents(path, **options):
    return [(row.id, row.sequence, *row.labels.values()) for row in read_rows(path, **options)]


@pytest.mark.parametrize(
    "text",
    [
        "id,sequence,label\na,ACGTAC,0.5\nb,TTGCAN,2\n",
        '\ufeff"ID","Sequence","Label"\r\n"a","acgtac","0.5"\r\n"b","TTGCAN","2"\r\n',
        "Sequence, and more;;;\n;;;\nName;SEQ;Target;\na;ACGTAC;0,5;\n;;;\nb;TTGCAN;2;;\n",
        "# made today\nlabel\tnotes\t DNA sequence \tid\n0.5\t\tACG CGT GTA TAC\ta\n# half\n2\tx\tTTG CAN\tb",
        ',id,sequence,label,note\n0,a,"ACG\nTAC",0.5,"x, ""y"""\n,id,sequence,label,note\n1, b, TTGCAN, 2\n',
        "id,enhancer,activity\na,ACGTAC,0.5\nb,TTGCAN,2\n",
        "id sequence label\na ACGTAC 0.5\nb  TTGCAN 2\n",
        "My rows\na\tACGTAC\t0.5\nb\tTTGCAN\t2\n",
        "Sequences\n>a 0.5\nacg\ntac\n>b length=6 label=2\nTTGCAN\n",
        "@a 0.5\nACGTAC\n+\n@IIIII\n@b 2\nTTGCAN\n+\nIIIIII\n",
    ],
)
def test_every_form_reads_as_the_clean_table(written, text):
    assert contents(written(text), label_columns=None) == [("a", "ACGTAC", "0.5"), ("b", "TTGCAN", "2")]


@pytest.mark.parametrize("top", ["", "sequence\n", "My promoters\n\n", "seq,,\n"])
def test_plain_lists_are_numbered(written, top):
    assert contents(written(f"{top}ACGT\nggRcc\n")) == [("1", "ACGT"), ("2", "GGRCC")]


def test_a_label_made_of_bases_is_not_part_of_the_sequence(written):
    assert contents(written(f"s1 {'ACGT' * 5} TATA\n"), label_columns=None) == [("s1", "ACGT" * 5, "TATA")]
    path = written("seq label\nACGTAC TATA\nGGCCAA GC\n")
    assert contents(path, label_columns=None) == [("1", "ACGTAC", "TATA"), ("2", "GGCCAA", "GC")]
    assert contents(written("My sequences\nACGTAC TATA\n")) == [("1", "ACGTACTATA")]


def test_named_columns(written):
    path = written("key,sequence,alt,CD4+,CD4-\nk,ACGT,GGCC,1,0\n")
    options = {"sequence_column": "ALT", "id_column": "key", "label_columns": ["CD4-", "CD4+"]}
    assert contents(path, **options) == [("k", "GGCC", "0", "1")]
    assert contents(written("1,ACGT\n"), label_columns=["1"]) == [("1", "ACGT", "1")]
    with pytest.raises(InputError, match=r"no column 'y'\. Its columns are 'sequence', 'label'"):
        contents(written("sequence,label\nACGT,1\n"), label_columns=["y"])


def test_thousands_among_decimal_commas(written):
    rows = contents(written("seq;y\nACGT;1.200,5\nACGT;-1\xa0200,5\n"), label_columns=None)
    assert [row[2] for row in rows] == ["1200.5", "-1200.5"]
    with pytest.raises(InputError, match=r"line 2 has 1\.200"):
        contents(written("seq;y\nACGT;1.200\nACGT;0,5\n"), label_columns=None)


def test_long_cells_and_pipes(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    text = f'sequence,label\n"{"ACGT" * 100_000}",1\n' + "ACGT,0\n" * 99
    threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
    assert [len(row.sequence) for row in read_rows(pipe)] == [400_000] + [4] * 99


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"id,sequence\na,ACGT\nb,{PROTEIN}\n", r"line 3 \(b\) is not DNA but protein"),
        (f"{PROTEIN}\nACGT\n", "line 1 is not DNA but protein"),
        (f">p\n{PROTEIN}\n", r"line 1 \(p\) is not DNA"),
        ("sequence\nMKVDRSWHA\n", "line 2 is not DNA"),
        ("sequence\nACGU\n", "line 2 is RNA"),
        ("sequence,label\nACGT,1\n,0\n", "line 3 has an empty sequence"),
        ("sequence,label\nNA,1\n", "line 2 has an empty sequence"),
        (",1\nACGT,0\n", "line 1 has an empty sequence"),
        (">a\nACGT\n>b\n>c\nACGT\n", r"line 3 \(b\) has an empty sequence"),
        ("name,label\nx,1\n", "no column of DNA among 'name', 'label'"),
        ("sequence,label\nACGT,0,5\n", "line 2 has 3 cells"),
        ('sequence,label\nACGT,"0\nACGT,1\n', "line 2 has a quote"),
        ("sequence,sequence\nACGT,ACGT\n", "two columns named"),
        (f"ref,alt\n{'A' * 20},{'C' * 20}\n", "several columns"),
        ("sequence\nACG CGT GTA AAA AAC\n", "number 4 does not overlap"),
        ("ACGTAC CGTACG GTACGG 1\n", "line 1 has spaces both within"),
        ("sequence label\nACGTAC CGTACG GTACGG 1\n", "line 2 has spaces both within"),
        ("My sequence of today\ns0 ACGTACGTAC GGTTA\n", "line 2 has spaces both within"),
        ("ORIGIN\n        1 acgtacgtac ggttaaccgg\n", "line 2 has spaces both within"),
        ("LOCUS       X1   10 bp    DNA\nORIGIN\n        1 acgtacgtac\n//\n", "GenBank or EMBL"),
        ("ID   X1; SV 1; linear; 10 BP.\nSQ   Sequence 10 BP;\n     acgtacgtac 10\n//\n", "GenBank or EMBL"),
        ("p1,MKLVPEQRSTWYAAGH\ns2,ACGT\n", r"line 1 \(p1\) is not DNA but protein"),
        ("MKLVPEQRSTWY\nACGT\n", "line 1 is not DNA but protein"),
        ("sequence,label\n", "no sequences"),
        ("\n", "is empty"),
        ("chr1\t0\t5\tTATA\n", "--genome"),
    ],
)
def test_faults_name_the_row(written, text, message):
    with pytest.raises(InputError, match=message):
        contents(written(text))


def test_a_few_ambiguous_bases_pass():
    assert check_dna(" acgtnnnnnnRYacgtacgtacgt\n", "") == "ACGTNNNNNNRYACGTACGTACGT"


def test_published_tables(shared):
    path = shared / "data/dna/gue/tf_0/dev.csv.gz"
    expected = [tuple(line.split(",")) for line in gzip.decompress(path.read_bytes()).decode().split()[1:]]
    assert [row[1:] for row in contents(path, label_columns=None)] == expected
    path = shared / "data/dna/dnabert_sample/dev.tsv"
    for row, line in zip(read_rows(path), path.read_text().splitlines()[1:], strict=True):
        assert [row.sequence[at : at + 6] for at in range(len(row.sequence) - 5)] == line.split()[:-1]


@pytest.mark.parametrize(
    "text",
    [
        "track name=x\nchr1\t100000\t100200\tp\t0\t-\t1.5\t-1\t2\t30\n",
        "Peaks;;\r\n\r\nchr1;100000;100200;p;0;-;1,5;-1;2;30;;\r\n",
        'chr1,"100,000","100,200",p,0,-,1.5,-1,2,30\n',
        "chr1 1e+05  100200.0 p 0 - 1.5 -1 2 30\n",
        "Name,Strand,#Chrom,Start,End,Summit,signalValue\np,-,chr1,100000,100200,30,1.5\n",
    ],
)
def test_every_form_of_a_peak(written, text):
    [peak] = read_intervals(written(text), LENGTHS)
    assert peak[1:7] == ("chr1", 100_000, 100_200, "p", "-", 100_030)
    assert peak.cells["signalValue"] == "1.5"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t0\t5\n2\t0\t5\n", "line 2 is on contig 2, .* it has chr2 for 2"),
        ("chrX\t0\t5\n", "line 1 is on contig chrX, .* it has contigs chr1, chr2"),
        ("chr2\t0\t50\nchr2\t0\t51\n", "line 2 ends at 51, past the end of chr2"),
        ("chr1\t5\t5\n", "line 1 runs from 5 to 5"),
        ("chr1\t1.23E+05\t5\nchr1\t0\t5\n", r"line 1 has '1.23E\+05' for its start"),
        ("chr1\t0\t5\nchr1\t7\n", "line 2 has '' for its end"),
        ("hello\n", "holds no intervals"),
    ],
)
def test_faulty_intervals(written, text, message):
    with pytest.raises(InputError, match=message):
        list(read_intervals(written(text), LENGTHS, skip_absent=True))


def test_absent_contigs_are_skipped_only_if_asked(written):
    path = written("chrX\t0\t5\nchr1\t0\t5\n")
    assert [interval.line for interval in read_intervals(path, LENGTHS, skip_absent=True)] == [2]
    with pytest.raises(InputError, match="chrX"):
        list(read_intervals(path, LENGTHS))


def test_intervals_take_their_strand(written):
    genome = written(">chr1\nAACCGGTTac\n", "genome.fa")
    path = written("chr1\t0\t5\t1\t0\t+\nchr1\t5\t10\tTATA\t0\t-\n")
    expected = [("chr1:0-5", "AACCG", "1"), ("TATA", "GTAAC", "TATA")]
    assert contents(path, genome=genome, label_columns=None) == expected
    path = written("chrom,start,end,name,liver,heart\nchr1,0,5,a,1,0\n")
    assert contents(path, genome=genome, label_columns=None) == [("a", "AACCG", "1", "0")]


def test_real_peaks(shared):
    folder = shared / "data/dna/hg19_chr22"
    path, fasta = folder / "CTCF.macs3.chr22.narrowPeak", pysam.FastaFile(str(folder / "genome.fa.gz"))
    lines = [line.split() for line in path.read_text().splitlines()[:76]]
    expected = [(cells[3], fasta.fetch(cells[0], int(cells[1]), int(cells[2])).upper()) for cells in lines]
    rows = read_rows(path, folder / "genome.fa.gz")
    assert [next(rows)[1:3] for _ in lines] == expected
    with pytest.raises(InputError, match=r"line 77 .* past the end of chr22"):  # The FASTA is a slice.
        next(rows)


@pytest.mark.parametrize(("top", "label"), [("", ""), ("GATA1\n", ""), ("", ",up"), ("site,state\n", ",up")])
def test_an_odd_first_sequence_is_not_taken_for_a_title(written, top, label):
    path = written(f"{top}ACGTACRTACGT{label}\nGGCCAA{label}\n")
    assert contents(path) == [("1", "ACGTACRTACGT"), ("2", "GGCCAA")]
    with pytest.raises(InputError, match=f"line {1 + bool(top)} is not DNA"):
        contents(written(f"{top}acgtac-tacgt{label}\nGGCCAA{label}\n"))


@pytest.mark.parametrize(
    ("cells", "span"), [("11,20,10", (10, 20)), ("10,20,10", (10, 20)), ("1,1,1", (0, 1))]
)
def test_a_width_shows_that_starts_count_from_one(written, cells, span):
    [interval] = read_intervals(written(f"seqnames,start,end,width,strand\nchr1,{cells},*\n"), LENGTHS)
    assert (interval.start, interval.stop) == span
