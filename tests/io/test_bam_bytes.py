import gzip
from pathlib import Path

import numpy as np
import pytest

from hf_genome.errors import InputError
from hf_genome.io.bam_bytes import distinct_texts, index_records, unpack_bases, whole_records
from tests.analysis.pileup.modbams import sam_line, write_modbam

OTHER_TAGS = ["xa:A:c", "xf:f:1.5", "xh:H:1AE3", "xz:Z:", "xs:B:s,-3,4", "xb:B:f", "xi:i:-70000"]
PATH = Path("calls.bam")


@pytest.fixture
def body(tmp_path):
    """Three records' bytes."""
    lines = [
        sam_line("ACGTN", "C+m?,0;", [9], *OTHER_TAGS, "dx:i:-1", "HP:i:2", "MN:i:70000", start=7, flag=16),
        sam_line("CC", "C+m?,1;", [8], "Mm:Z:C+h,0;", "Ml:B:C,1", "HP:Z:1", cigar="3H1=2D5N1X"),
        sam_line("TC", None, None, "Ml:B:C,7", "Mm:Z:C+m;"),
    ]
    modbam = write_modbam(tmp_path / "calls.bam", lines)
    header = write_modbam(tmp_path / "header.bam", [])
    return gzip.decompress(modbam.read_bytes())[len(gzip.decompress(header.read_bytes())) :]


def test_fields(body):
    (batch,) = whole_records([[b"head", body]], 4, PATH)
    records = index_records(batch, PATH)
    assert records[["start", "stop", "covered", "flag", "hard_clipped"]].tolist() == [
        (7, 12, 5, 16, 0),
        (0, 9, 4, 0, 3),
        (0, 2, 2, 0, 0),
    ]
    assert records[["duplex", "haplotype", "tagged_length"]].tolist() == [
        (-1, 2, 70000),
        (0, 0, 0),
        (0, 0, 0),
    ]
    assert unpack_bases(batch.data, records[0]).tolist() == [0, 1, 2, 3, 4]
    assert batch.data[records["ml"]].tolist() == [9, 8, 7]
    texts, choices = distinct_texts(batch.data, records, "mm", heads_only=True)
    assert [texts[choice] for choice in choices] == ["C+m?,0;", "C+m?,0;", "C+m;"]


def test_records_are_whole_wherever_the_stream_is_cut(body):
    batches = whole_records(([body[index : index + 1]] for index in range(len(body))), 0, PATH)
    assert [length for batch in batches for length in index_records(batch, PATH)["length"]] == [5, 2, 2]
    with pytest.raises(InputError, match="last record is incomplete"):
        list(whole_records([[body[:-1]]], 0, PATH))


def test_no_damage_leaves_an_offset_outside_its_record(body):
    refusals = 0
    for index, value in np.ndindex(len(body), 3):
        damaged = body[:index] + bytes([(0, 66, 255)[value]]) + body[index + 1 :]
        try:
            (batch,) = whole_records([[damaged]], 0, PATH)
            records = index_records(batch, PATH)
        except InputError:
            refusals += 1
            continue
        stops = [records[name] for name in records.dtype.names if name.endswith("_stop")]
        assert (np.max([*stops, records["sequence"] + records["length"]], axis=0) <= batch.bounds[1:]).all()
    assert refusals > 50
