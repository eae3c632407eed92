import array
import gzip
import struct

import numpy as np
import pysam
import pytest

from hf_genome.errors import InputError
from hf_genome.io import bgzf
from hf_genome.io.alignments import read_records
from hf_genome.io.bam_stretches import stretch_records

MOVES = "data/research_only/r10_4khz_remora_5mc/mod_mappings.bam"


def names_by_stretch(path, count, threads=1):
    stretches = (stretch_records(path, number + 1, count, threads) for number in range(count))
    return [[record.query_name for record in records] for records in stretches]


def write_random(path, lengths, filler=b""):
    header, random = pysam.AlignmentHeader.from_text("@HD\tVN:1.6\n"), np.random.default_rng(0)
    with pysam.AlignmentFile(path, "wb", header=header) as bam:
        for number, length in enumerate(lengths):
            record = pysam.AlignedSegment(header)
            record.query_name, record.is_unmapped = str(number), True
            record.set_tag("XX", array.array("B", random.bytes(length) + filler))
            bam.write(record)
    return path


@pytest.mark.parametrize(("count", "threads"), [(2, 1), (5, 2), (60, 1)])
def test_stretches_hold_each_real_record_once(shared, count, threads):
    stretches = names_by_stretch(shared / MOVES, count, threads)
    names = [record.query_name for record in read_records(shared / MOVES)]
    assert [name for stretch in stretches for name in stretch] == names
    assert max(map(len, stretches)) < len(names)


def test_records_may_start_anywhere_in_a_block_and_span_several(tmp_path):
    path = write_random(tmp_path / "reads.bam", [3000] * 300 + [200_000] + [3000] * 300)
    data = gzip.decompress(path.read_bytes())
    blocks = (
        bgzf.deflate(data[start : start + 50_000]) + bgzf.END_OF_FILE for start in range(0, len(data), 50_000)
    )
    path.write_bytes(b"".join(blocks))
    stretches = names_by_stretch(path, 4)
    assert [name for stretch in stretches for name in stretch] == list(map(str, range(601)))
    assert list(map(len, stretches)) == pytest.approx([167, 134, 134, 167], abs=18)


def test_bytes_that_only_look_like_a_record_are_noticed(tmp_path):
    lookalike = struct.pack("<3i2B3H4i2s", 34, -1, -1, 2, 0, 4680, 0, 4, 0, -1, -1, 0, b"x")
    path = write_random(tmp_path / "reads.bam", [300_000] * 3, lookalike)
    with pytest.raises(InputError, match="cannot be cut into 2 shards"):
        names_by_stretch(path, 2)
