"""Makes small modBAMs, and piles them up slowly from pysam's own reading of the tags and CIGARs."""

import re
from collections import Counter, defaultdict

import numpy as np
import pysam
from hypothesis import strategies as st

from hf_genome.dna import reverse_complement

HEADS = [
    ["C+m?"],
    ["C+m"],
    ["C+h?", "C+m?"],
    ["C+mh."],
    ["C+m.", "C+h?"],
    ["A+a.", "C+21839?", "C+m?"],
    ["C+m?", "G-m?"],
    ["T-a.", "C+hm?", "G-hm?"],
]


def sam_line(sequence, mm, ml, *tags, cigar=None, flag=0, contig="chr1", start=0):
    fields = ["read", flag, contig, start + 1, 60, cigar or f"{len(sequence)}M", "*", 0, 0, sequence, "*"]
    calls = [f"MM:Z:{mm}", ",".join(["ML:B:C", *map(str, ml)])] if mm is not None else []
    return "\t".join(map(str, [*fields, *calls, *tags]))


def write_modbam(path, lines, contigs=None, header=()):
    """The header always claims that the records are sorted."""
    sizes = (f"@SQ\tSN:{name}\tLN:{size}" for name, size in (contigs or {"chr1": 1000}).items())
    text = "\n".join(["@HD\tVN:1.6\tSO:coordinate", *sizes, *header, ""])
    with pysam.AlignmentFile(path, "wb" if path.suffix == ".bam" else "w", text=text) as modbam:
        for line in lines:
            modbam.write(pysam.AlignedSegment.fromstring(line, modbam.header))
    return path


def random_tags(random, as_sequenced, heads):
    groups, ml = [], []
    for head in heads:
        candidates = len(as_sequenced) if head[0] == "N" else as_sequenced.count(head[0])
        ranks = sorted(random.sample(range(candidates), random.randint(0, candidates)))
        groups.append(",".join([head, *map(str, np.diff(ranks, prepend=-1) - 1)]) + ";")
        ml += [random.randrange(256) for _ in range(len(ranks) * len(codes_of(head)))]
    return "".join(groups), ml


def codes_of(head):
    return re.findall(r"\d+|[a-zA-Z]", head[2:])


@st.composite
def alignments(draw, starts):
    """A SAM line with any kind of CIGAR and tags."""
    random = draw(st.randoms(use_true_random=True))
    inner = draw(st.lists(st.tuples(st.integers(1, 9), st.sampled_from("MM=XIDDNP")), max_size=8))
    clips = [[(random.randint(1, 4), "S")] * draw(st.integers(0, 1)) for _ in range(2)]
    cigar = [*clips[0], (random.randint(1, 20), "M"), *inner, (1, "M"), *clips[1]]
    length = sum(size for size, kind in cigar if kind in "M=XIS")
    sequence, is_reverse = "".join(random.choices("ACGTCGN", k=length)), draw(st.booleans())
    as_sequenced = reverse_complement(sequence) if is_reverse else sequence
    return sam_line(
        sequence,
        *random_tags(random, as_sequenced, draw(st.sampled_from(HEADS))),
        *draw(st.sampled_from([[], ["HP:i:1"], ["HP:i:2"]])),
        cigar="".join(f"{size}{kind}" for size, kind in cigar),
        flag=16 * is_reverse,
        contig=draw(st.sampled_from(["chr1", "chr1", "chr2"])),
        start=draw(starts),
    )


def calls_of(record):
    """The probability of each code, by index in SEQ and strand of the reference."""
    calls = defaultdict(dict)
    for (_, strand, code), pairs in record.modified_bases.items():
        for index, value in pairs:
            calls[index, strand][str(code)] = (value + 0.5) / 256
    heads = [group.split(",")[0] for group in record.get_tag(mm_name(record)).split(";")[:-1]]
    for head in heads:
        letter = reverse_complement(head[0]) if record.is_reverse else head[0]
        strand = int((head[1] == "-") != record.is_reverse)
        for index in (match.start() for match in re.finditer(letter, record.query_sequence)):
            if head[-1] != "?":
                calls[index, strand].setdefault(codes_of(head)[0], 0)
    for head in heads:  # A call chooses among all the codes that the record gives for its base.
        letter = reverse_complement(head[0]) if record.is_reverse else head[0]
        strand = int((head[1] == "-") != record.is_reverse)
        sequence = record.query_sequence
        for (index, call_strand), call in calls.items():
            if (sequence[index], call_strand) == (letter, strand):
                call |= {code: call.get(code, 0) for code in codes_of(head)}
    return calls


def mm_name(record):
    return "MM" if record.has_tag("MM") else "Mm"


def observations(record, threshold):
    """Each position and strand, with what the record shows there: a base, a state and the codes on offer."""
    calls, sequence, own = calls_of(record), record.query_sequence, int(record.is_reverse)
    position, spliced = record.reference_start, set()
    for kind, size in record.cigartuples:
        spliced.update(range(position, position + size) if kind == pysam.CREF_SKIP else ())
        position += size * (kind in (0, 2, 3, 7, 8))
    unpadded = pysam.AlignedSegment.from_dict(record.to_dict(), record.header)
    unpadded.cigartuples = [pair for pair in record.cigartuples if pair[0] != pysam.CPAD]

    for index, position in unpadded.get_aligned_pairs():
        if position is None or position in spliced:
            continue
        if index is None:
            yield position, own, (None, "deleted", ())
            continue
        bases = sequence[index], reverse_complement(sequence[index])
        called = [strand for strand in (0, 1) if (index, strand) in calls]
        if not called and sequence[index] != "N":
            yield position, own, (bases[own], "uncalled", ())
        for strand in called:
            call = calls[index, strand]
            best, state = max((p, code) for code, p in [*call.items(), ("", 1 - sum(call.values()))])
            yield position, strand, (bases[strand], state if best >= threshold else "failed", tuple(call))


def slow_pileup(path, threshold=0, keep=lambda record: True):
    """The seven counts, by contig, position, strand and code."""
    sites, rows = defaultdict(list), {}
    for record in filter(keep, pysam.AlignmentFile(path)):
        for position, strand, seen in observations(record, threshold):
            sites[record.reference_name, position, "+-"[strand]].append(seen)
    for site, seen in sites.items():
        for base, code in {
            (base, code) for base, state, codes in seen for code in codes if state != "failed"
        }:
            kinds = Counter(kind_of(base, code, *one[:2]) for one in seen)
            order = "modified", "canonical", "other", "deleted", "failed", "different", "uncalled"
            rows[*site, code] = [kinds[kind] for kind in order]
    return rows


def kind_of(base, code, seen_base, state):
    if state in ("deleted", "failed"):
        return state
    if seen_base != base:
        return "different"
    return {"uncalled": "uncalled", "": "canonical", code: "modified"}.get(state, "other")


def read_bed(path):
    """The same as `slow_pileup`, from a file whose other columns and order are checked."""
    rows = {}
    for line in path.read_text().splitlines():
        contig, start, stop, code, score, strand, *repeated, colour, valid, percent = line.split("\t")[:11]
        counts = list(map(int, line.split("\t")[11:]))
        assert repeated == [start, stop] and int(stop) == int(start) + 1 and colour == "255,0,0"
        assert int(score) == int(valid) == sum(counts[:3]) and len(counts) == 7
        assert percent == f"{float(np.float32(counts[0]) / np.float32(valid) * np.float32(100)):.2f}"
        assert (contig, int(start), strand, code) not in rows
        rows[contig, int(start), strand, code] = counts
    assert list(rows) == sorted(rows)
    return rows
