from collections import defaultdict

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.dna import encode, reverse_complement
from hf_genome.io.alignments import read_records
from hf_genome.io.modification_tags import IMPLIED, UNKNOWN, decode_target, parse_targets
from tests.analysis.pileup.modbams import HEADS, random_tags


def decode(sequence, mm, ml, is_reverse=False):
    """Values by index in SEQ, whether they are for the opposite strand, and code. None for bad tags."""
    bases = encode(sequence)
    text, numbers, calls = np.frombuffer(mm.encode(), np.uint8), np.array(ml, np.uint8), {}
    if (targets := parse_targets(mm)) is None:
        return None
    for base, is_opposite, codes, columns in targets:
        fits, positions, values = decode_target(bases, is_reverse, text, numbers, base, columns)
        if not fits:
            return None
        for (code, index), value in np.ndenumerate(values):
            calls[int(positions[index]), is_opposite, codes[code]] = int(value)
    return calls


@pytest.mark.parametrize("name", ["explicit", "multi", "orient"])
def test_the_specification_s_examples(shared, name):
    path, blocks = shared / f"data/formats/sam_tags/MM-{name}.sam", []
    for record in read_records(path):
        calls = decode(record.query_sequence, record.get_tag("MM"), record.get_tag("ML"), record.is_reverse)
        notes, bases = defaultdict(str), record.get_forward_sequence()
        for (index, is_opposite, code), value in sorted(calls.items(), reverse=True):
            if value >= 0:
                as_sequenced = len(bases) - 1 - index if record.is_reverse else index
                notes[as_sequenced, is_opposite] += f"{code}{int((value + 0.5) / 2.56)}"
        partners = bases.translate(str.maketrans("ACGTY", "TGCAR"))
        lines = (f"{bases[i]}{notes[i, False]}\t{partners[i]}{notes[i, True]}\n" for i in range(len(bases)))
        blocks.append("".join(lines))
    assert "\n".join(blocks).strip() == path.with_suffix(".txt").read_text().strip()


@given(
    st.text("ACGTN", min_size=1, max_size=60),
    st.sampled_from([*HEADS, ["N+n?", "C+m"], ["N-n"], ["C+76792", "C+abc?"]]),
    st.booleans(),
    st.randoms(use_true_random=True),
)
def test_explicit_calls_equal_pysam_s(sequence, heads, is_reverse, random):
    mm, ml = random_tags(random, reverse_complement(sequence) if is_reverse else sequence, heads)
    record = pysam.AlignedSegment()
    record.query_sequence, record.is_reverse = sequence, is_reverse
    record.set_tags([("MM", mm), *([("ML", ml)] if ml else [])])
    expected = {
        (index, strand != is_reverse, str(code)): value
        for (_, strand, code), pairs in (record.modified_bases if ml else {}).items()
        for index, value in pairs
    }
    calls = decode(sequence, mm, ml, is_reverse)
    assert {key: value for key, value in calls.items() if value >= 0} == expected


@pytest.mark.parametrize(("mode", "passed_over"), [("?", UNKNOWN), (".", IMPLIED), ("", IMPLIED)])
def test_the_mode_says_what_bases_passed_over_are(mode, passed_over):
    assert list(decode("CACC", f"C+m{mode},1;", [7]).values()) == [passed_over, 7, passed_over]
    assert list(decode("CA", f"C+m{mode};", []).values()) == [passed_over]


def test_uracil_and_a_missing_semicolon():
    assert decode("ATT", "U+17802?,1", [7]) == {(1, False, "17802"): UNKNOWN, (2, False, "17802"): 7}


@pytest.mark.parametrize(
    ("mm", "calls"),
    [
        ("C+m?,2;", 1),
        ("N+n?,4;", 1),
        ("C+m?,0,0;", 1),
        ("C+m?,0;", 2),
        ("C+mh?,0;", 1),
        ("C+m?,0;C+m?,1;", 2),
        ("C+m?,0;A+a?,1;", 2),
        ("C+m?,-1;", 1),
        ("C+m?,;", 1),
        ("C+m?,0 0;", 2),
        ("C+m?,18446744073709551616;", 1),
        ("C+m?,0;;", 1),
        ("Cm?,0;", 1),
        ("X+m?,0;", 1),
        ("C+?,0;", 1),
    ],
)
def test_tags_that_do_not_fit_are_refused(mm, calls):
    assert decode("ACGC", mm, [200] * calls) is None
