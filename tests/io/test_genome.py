import gzip
import multiprocessing
import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pysam
import pytest

from hf_genome.errors import InputError
from hf_genome.io.genome import Genome
from tests.io.test_text_formats import ways_of_saving, written

FASTA = ">chr1 note\nacgtAC\nGTNNac\ngt\n>chr2\nTTGCA\n"


def check(path, unpack=False):
    before = set(path.parent.iterdir())
    genome = Genome(path, unpack)
    assert genome.lengths == {"chr1": 14, "chr2": 5}
    spans = [("chr1", 2, 13), ("chr2", -3, 2), ("chr2", 3, 99), ("chr2", 7, 9)]
    with ThreadPoolExecutor(4) as pool:
        fetched = list(pool.map(lambda span: genome.fetch(*span), spans * 50))
    assert fetched == ["GTACGTNNACG", "TT", "CA", ""] * 50
    assert set(path.parent.iterdir()) == before


@ways_of_saving
@pytest.mark.parametrize("text", [FASTA, FASTA.replace("AC\nGT", "\nACGT"), "My genome\n" + FASTA])
def test_ways_of_saving(tmp_path, save, text):
    check(path := written(tmp_path, save(text)))
    check(path, unpack=True)


@pytest.mark.parametrize("indexes", [[], [".fai"], [".fai", ".gzi"]])
def test_bgzip(tmp_path, indexes):
    path = tmp_path / "genome.fa.gz"
    pysam.tabix_compress(str(written(tmp_path, FASTA.encode())), str(path))
    pysam.faidx(str(path))
    for suffix in {".fai", ".gzi"}.difference(indexes):
        Path(f"{path}{suffix}").unlink()
    check(path)


def test_an_index_is_used_unless_it_is_stale(tmp_path):
    path, index = written(tmp_path, FASTA.encode()), tmp_path / "file.fai"
    index.write_text("from_the_index\t14\t11\t6\t7\n")
    assert list(Genome(path).lengths) == ["from_the_index"]
    os.utime(index, (0, 0))
    check(path)
    for wrong in "chr1\t14\t6\t6\t7\n", "chr1\t900\t11\t6\t7\n", "nonsense\n":
        index.write_text(wrong)
        check(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no sequences"),
        (gzip.compress(FASTA.encode())[:-12], "truncated"),
        (b">one\n", "some bases"),
    ],
)
def test_bad_files(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        Genome(written(tmp_path, content))


@pytest.mark.parametrize(
    ("contigs", "message"),
    [
        ({"1": 14, "2": 5}, "lacks contigs 1, 2 of calls.bam; it has chr1 for 1"),
        ({"chr1": 14, "plasmid": 9}, "lacks contig plasmid of calls.bam; it has contigs chr1, chr2"),
        ({"chr2": 6}, r"length of contig chr2 \(5 bases against 6\)"),
    ],
)
def test_contigs_that_disagree_are_named(tmp_path, contigs, message):
    genome = Genome(written(tmp_path, FASTA.encode()))
    genome.check_contigs({"chr2": 5}, Path("calls.bam"))
    with pytest.raises(InputError, match=message):
        genome.check_contigs(contigs, Path("calls.bam"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_child_processes_read_apart_and_leave_the_copy_in_place(tmp_path):
    bases = "".join(random.Random(0).choices("ACGT", k=400_000))
    genomes = [Genome(written(tmp_path, gzip.compress(f">a\n{bases}\n".encode())))]

    def read(seed):
        for start in random.Random(seed).sample(range(len(bases)), 3000):
            assert genomes[0].fetch("a", start, start + 50) == bases[start : start + 50]
        genomes.clear()

    children = [multiprocessing.get_context("fork").Process(target=read, args=[seed]) for seed in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    for genome in genomes[0], pickle.loads(pickle.dumps(genomes[0])):
        assert genome.fetch("a", 300_000, 300_020) == bases[300_000:300_020]
