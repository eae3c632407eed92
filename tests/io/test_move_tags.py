"""Move tables, CIGARs and the MM writer, against signal that knows its own bases and against pysam."""

import array

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.errors import UnusableReadError
from hf_genome.io import move_tags
from hf_genome.io.modification_writer import Modification, set_groups
from tests.analysis.pileup.modbams import alignments

HEADER = pysam.AlignmentHeader.from_text("@SQ\tSN:chr1\tLN:1000\n@SQ\tSN:chr2\tLN:1000\n")
RECORDS = alignments(st.integers(0, 500)).map(lambda line: pysam.AlignedSegment.fromstring(line, HEADER))


@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=30),
    st.integers(1, 12),
    st.tuples(*[st.integers(0, 300)] * 3),
    st.sampled_from(["ns with the trim", "ns without it", "split", "no ns", "early Guppy"]),
)
def test_each_base_gets_its_own_samples_under_every_convention(blocks, stride, margins, convention):
    """A sample's value is the number of its base, or -1 outside the call."""
    earlier, trimmed, later = margins
    own = np.repeat(np.arange(len(blocks)), np.multiply(blocks, stride))
    tags = {
        "ns with the trim": {"ts": trimmed, "ns": trimmed + len(own)},
        "ns without it": {"ts": trimmed, "ns": len(own)},
        "split": {"pi": "parent", "sp": earlier, "ts": trimmed, "ns": trimmed + len(own)},
        "no ns": {"ts": trimmed},
        "early Guppy": {},
    }[convention]
    before = trimmed + tags.get("sp", 0) if tags else stride + trimmed
    signal = np.pad(own, (before, later if tags else 0), constant_values=-1)
    record = pysam.AlignedSegment(HEADER)
    record.query_name, record.flag, record.query_sequence = "read", 4, "A" * len(blocks)
    moves = [flag for size in blocks for flag in [1] + [0] * (size - 1)]
    record.set_tags([*tags.items(), ("mv", array.array("b", [stride, *moves]))])

    def placed(signal):
        read = move_tags.moved_read(record)
        read = move_tags.placed(record, read, signal, is_guppy=True)
        return np.split(read.called_signal(signal), read.base_starts()[1:-1])

    expected = [[base] * size * stride for base, size in enumerate(blocks)]
    assert [part.tolist() for part in placed(signal)] == expected
    with pytest.raises(UnusableReadError, match="moves disagree with the signal"):
        placed(signal[: before + len(own) - 1] if tags else own[1:])


@given(RECORDS)
def test_any_cigar_pairs_the_bases_that_pysam_does(record):
    record.set_tag("mv", array.array("b", [5] + [1] * record.query_length))
    alignment = move_tags.moved_read(record).alignment
    places, is_paired = alignment.read_positions()
    in_seq = record.query_length - 1 - places[:-1] if record.is_reverse else places[:-1]
    found = zip(in_seq[is_paired], alignment.coordinates(np.flatnonzero(is_paired)), strict=True)
    record.cigartuples = [pair for pair in record.cigartuples if pair[0] != pysam.CPAD]
    assert sorted(found) == record.get_aligned_pairs(matches_only=True)


@given(RECORDS, st.randoms(use_true_random=True))
def test_written_calls_decode_in_pysam_and_leave_other_bases_calls_alone(record, random):
    bases, modification = record.get_forward_sequence(), Modification("C", "m")
    calls = [
        (at, random.randrange(256)) for at, base in enumerate(bases) if base == "C" and random.random() < 0.6
    ]
    others = {key: pairs for key, pairs in record.modified_bases_forward.items() if key[0] in "AT"}
    positions, values = np.array(calls, int).reshape(-1, 2).T
    group = modification.group(bases, positions, (values + random.random() * 0.99) / 256)
    set_groups(record, [*modification.other_groups(record), group])
    found = {(base, code): sorted(pairs) for (base, _, code), pairs in record.modified_bases_forward.items()}
    assert found.pop(("C", "m"), []) == calls
    assert found == {(base, code): sorted(pairs) for (base, _, code), pairs in others.items()}
