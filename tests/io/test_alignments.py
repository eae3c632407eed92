import random

import pysam
import pytest

from hf_genome.errors import InputError
from hf_genome.io.alignments import read_records

UNALIGNED = "".join(
    f"read{number}\t4\t*\t0\t0\t*\t*\t0\t0\t{''.join(random.Random(number).choices('ACGT', k=3000))}\t*\n"
    for number in range(100)
).encode()


@pytest.fixture
def bam(tmp_path):
    (tmp_path / "reads.sam").write_bytes(UNALIGNED)
    pysam.view("-b", "-o", str(tmp_path / "reads.bam"), str(tmp_path / "reads.sam"), catch_stdout=False)
    return tmp_path / "reads.bam"


@pytest.mark.parametrize("suffix", [".sam", ".bam"])
@pytest.mark.parametrize("threads", [1, 2])
def test_unaligned_records_come_in_file_order(bam, suffix, threads):
    names = [record.query_name for record in read_records(bam.with_suffix(suffix), threads)]
    assert names == [f"read{number}" for number in range(100)]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda bam: b"", "is empty"),
        (lambda bam: b"@read\nACGT\n+\nIIII\n", "is FASTQ, not SAM or BAM"),
        (lambda bam: b">contig\nACGT\n", "is FASTA, not SAM or BAM"),
        (lambda bam: b"Some notes\n", "not SAM or BAM"),
        (lambda bam: bytes(range(256)), "not SAM or BAM"),
        (lambda bam: bam[:-1000], "truncated"),
        (lambda bam: bam[:-1000] + bytes(50) + bam[-950:], r"damaged \(reading stopped"),
        (lambda bam: UNALIGNED[:-1000], "not valid SAM from about record"),
    ],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_bad_files_get_one_message(bam, spoil, message, threads, capfd):
    bam.write_bytes(spoil(bam.read_bytes()))
    with pytest.raises(InputError, match=f"reads.bam: .*{message}"):
        list(read_records(bam, threads))
    assert not capfd.readouterr().err


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        list(read_records(tmp_path / "absent.bam"))
