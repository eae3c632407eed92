import dataclasses
import re

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel

from benchmarks.moved_reads import simulated_read, unaligned_record
from hf_genome import RockfishFeatureExtractor, read_signals
from hf_genome.dna import reverse_complement
from hf_genome.io.genome import Genome
from hf_genome.io.move_tags import moved_read

HEADER = pysam.AlignmentHeader.from_text("@SQ\tSN:contig\tLN:100000\n")


@pytest.mark.parametrize("strand", ["fwd", "rev"])
def test_windows_equal_the_authors(shared, golden_rockfish, strand):
    folder = shared / "golden/rockfish"
    golden = {
        key[4:]: value
        for key, value in np.load(folder / "r9_wga_windows.npz").items()
        if key.startswith(strand)
    }
    [record] = (
        record
        for record in pysam.AlignmentFile(folder / "r9_wga_aligned.bam")
        if record.query_name == golden["read_id"]
    )
    [raw] = read_signals(shared / "data/nanopore/r10_4khz_human_wga", record.query_name)
    span = Genome(folder / "r9_wga_reference.fa").fetch(
        record.reference_name, record.reference_start, record.reference_end
    )
    extractor = RockfishFeatureExtractor.preset("r9")
    sites, windows = extractor.windows(
        raw.signal, moved_read(record), reverse_complement(span) if strand == "rev" else span
    )
    batch = extractor(windows.split(1)[:5], "pt")
    np.testing.assert_array_equal(sites.ref_pos[:5], golden["pos"])
    np.testing.assert_array_equal(windows.lengths[:5], golden["n_blocks"])
    for ours, theirs in ("bases", "bases"), ("reference_index", "r"), ("query_index", "q"):
        np.testing.assert_array_equal(batch[ours], golden[theirs])
    np.testing.assert_allclose(batch["signal_blocks"], golden["signal"], rtol=1e-3)
    logits = AutoModel.from_pretrained(golden_rockfish("r9"))(**batch).logits.detach()
    np.testing.assert_allclose(logits, golden["logits"], atol=1e-3)


@given(
    st.lists(
        st.tuples(st.sampled_from("IDX="), st.integers(1, 6), st.integers(1, 12)), min_size=2, max_size=8
    ),
    st.lists(st.integers(0, 9), min_size=4, max_size=4),
    st.booleans(),
    st.sampled_from([2, 3, 5, 6]),
    st.booleans(),
)
def test_sites_and_blocks_follow_pysams_alignment_on_either_strand(
    edits, clips, is_reverse, stride, anchored
):
    inner = "9M" + "".join(f"{size}{kind}{matched}M" for kind, size, matched in edits)
    cigar = re.sub(r"(?<!\d)0[SH]", "", f"{clips[0]}H{clips[1]}S{inner}{clips[2]}S{clips[3]}H")
    length = sum(int(size) for size in re.findall(r"(\d+)[MIX=SH]", cigar))
    signal, whole = simulated_read(max(length, 1), length, stride, cpg_share=0.3)
    signal, moves = (
        np.concatenate([signal, simulated_read(100, 0)[0]]),
        np.append(whole.moves, np.zeros(60, np.int8)),
    )
    record = unaligned_record(HEADER, 0, dataclasses.replace(whole, moves=moves))
    stored = reverse_complement(whole.sequence) if is_reverse else whole.sequence
    record.query_sequence, record.flag = stored[clips[0] : length - clips[3]], 16 * is_reverse
    record.reference_id, record.reference_start, record.cigarstring = 0, 1000, cigar

    # The oracle works base by base, in read direction.
    pairs = record.get_aligned_pairs()[:: -1 if is_reverse else 1]
    pairs = [
        (q if q is None else (length - 1 - q - clips[0] if is_reverse else q + clips[0]), r) for q, r in pairs
    ]
    on_reference = [(q, r) for q, r in pairs if r is not None]
    reference = simulated_read(len(on_reference), 1, cpg_share=0.3)[1].sequence
    columns = on_reference if anchored else [(q, r) for q, r in pairs if q is not None]
    bases = reference if anchored else "".join(whole.sequence[q] for q, _ in columns)
    owners = [next(q for q, _ in columns[place:] if q is not None) for place in range(len(columns))] + [
        columns[-1][0] + 1
    ]
    starts = [*(np.flatnonzero(moves) * stride), len(moves) * stride]

    extractor = RockfishFeatureExtractor(window_bases=7, min_blocks=1, max_blocks=500)
    sites, windows = extractor.windows(signal, moved_read(record), reference.lower() if anchored else None)
    inner_places = [place for place in range(3, len(bases) - 3) if bases[place : place + 2] == "CG"]
    places = [place for place in inner_places if starts[owners[place + 4]] - starts[owners[place - 3]] >= 5]
    assert len(sites) + sites.near_ends + sites.wrong_length == bases.count("CG")
    assert sites.ref_pos.tolist() == [
        -1 if columns[place][1] is None else columns[place][1] for place in places
    ]
    in_read = [columns[place][0] for place in places]
    assert sites.read_pos.tolist() == [
        q if q is not None and whole.sequence[q] == "C" else -1 for q in in_read
    ]

    called = signal[40 : 40 + len(moves) * stride]
    normalised = (called - np.median(called)) / (1.4826 * np.median(np.abs(called - np.median(called))))
    for place, window in zip(places, windows.split(1) if places else [], strict=True):
        first, stop = starts[owners[place - 3]], starts[owners[place + 4]]
        assert "".join("ACGT"[code] for code in window.bases[0]) == bases[place - 3 : place + 4]
        np.testing.assert_allclose(
            window.blocks.ravel(), normalised[first : stop - (stop - first) % 5], atol=5e-3
        )
        read_bases = np.searchsorted(starts, np.arange(first, stop - 4, 5) + 2, "right") - 1
        np.testing.assert_array_equal(window.query_index, read_bases - owners[place - 3])
        np.testing.assert_array_equal(
            window.reference_index, np.searchsorted(owners, read_bases, "right") - 1 - (place - 3)
        )


def test_any_iupac_motif_can_be_configured(tmp_path):
    signal, read = simulated_read(2000, 0, cpg_share=0.1)
    RockfishFeatureExtractor(motif="hatc", motif_offset=1, modification_code="a").save_pretrained(tmp_path)
    sites, _ = RockfishFeatureExtractor.from_pretrained(tmp_path).windows(signal, read)
    expected = [match.start() + 1 for match in re.finditer("(?=[ACT]ATC)", read.sequence)]
    assert sites.read_pos.tolist() == [position for position in expected if 15 <= position < 1985] != []


@pytest.mark.parametrize(
    "options", [{"motif": "CZ"}, {"motif": "NG"}, {"motif_offset": 2}, {"modification_code": "5mC"}]
)
def test_a_mistaken_modification_is_refused(options):
    with pytest.raises(ValueError, match="must be"):
        RockfishFeatureExtractor(**options)
