import itertools
import shutil
import struct

import pyarrow
import pyslow5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome import read_signals
from hf_genome.inference.shards import Shard
from hf_genome.io import signal_files
from hf_genome.io.signal_files import find_signal_files, pod5_reader, slow5_layout, slow5_reader
from hf_genome.io.signal_files.catalogue import Catalogue
from tests.io.test_signal_files import BLOW5, FAST5, POD5, SLOW5, second_read_offset


def contents(reads):
    return [(read.info, read.signal.tobytes(), read.problem) for read in reads]


def in_shards(paths, total, read_ids=None, max_reads=None):
    catalogues = (Catalogue(find_signal_files(paths), read_ids, max_reads) for _ in range(total))
    pairs = zip(catalogues, Shard().split(total), strict=True)
    return [contents(catalogue.take(shard.stretch(catalogue.ends))) for catalogue, shard in pairs]


def joined(shards):
    return list(itertools.chain.from_iterable(shards))


@given(st.lists(st.integers(1, 1000)), st.integers(1, 9), st.integers(1, 4))
def test_shards_hold_each_item_once_and_differ_by_at_most_the_largest(sizes, total, parts):
    ends, shards = list(itertools.accumulate(sizes)), Shard().split(total)
    assert joined(shard.stretch(ends) for shard in shards) == list(range(len(sizes)))
    for shard in shards:
        own = shard.stretch(ends)
        assert joined(part.stretch(ends) for part in shard.split(parts)) == list(own)
        assert abs(sum(sizes[own.start : own.stop]) - sum(sizes) / total) <= max(sizes, default=0) + 1


@pytest.mark.parametrize("name", [POD5, FAST5, BLOW5, SLOW5, "data/formats/chiron_no_read_id.fast5"])
def test_a_catalogue_lists_what_reading_gives(shared, name):
    [file] = find_signal_files(shared / name)
    expected = [(read.read_id, len(read.signal)) for read in read_signals(file.path)]
    assert list(file.reader.catalogue(file.path)) == expected


@pytest.mark.parametrize("methods", [("none", "none"), ("zlib", "ex-zd"), ("zstd", "svb-zd")])
def test_every_blow5_compression_is_listed(shared, tmp_path, methods):
    source, path = pyslow5.Open(str(shared / SLOW5), "r"), tmp_path / "reads.blow5"
    copy = pyslow5.Open(str(path), "w", rec_press=methods[0].replace("zstd", "none"), sig_press=methods[1])
    copy.write_header({name: str(value) for name, value in source.get_all_headers().items()})
    copy.write_record(dict(record := next(source.seq_reads())))
    copy.close()
    if methods[0] == "zstd":  # pyslow5's wheels lack it.
        content = bytearray(path.read_bytes())
        start, content[9] = 68 + int.from_bytes(content[64:68], "little"), 2
        packed = pyarrow.compress(content[start + 8 : -5], "zstd", asbytes=True)
        path.write_bytes(content[:start] + struct.pack("<Q", len(packed)) + packed + content[-5:])
    assert list(slow5_reader.catalogue(path)) == [(record["read_id"], record["len_raw_signal"])]


def test_shards_of_mixed_damaged_and_repeated_files_give_the_reads_of_one_pass(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(slow5_layout, "EXCERPT_BYTES", (shared / BLOW5).stat().st_size // 2)
    blow5, offset = tmp_path / "reads.blow5", second_read_offset(shared / BLOW5)
    content = (shared / BLOW5).read_bytes()
    blow5.write_bytes(content[:offset] + b"\xff" * 8 + content[offset + 8 :])
    paths = [shared / POD5, blow5, shared / SLOW5, shared / FAST5, shutil.copy(shared / SLOW5, tmp_path)]
    whole = contents(read_signals(paths))
    assert [problem for *_, problem in whole if problem] == ["undecodable"] + ["duplicate"] * 12
    assert joined(in_shards(paths, 3)) == whole

    some = {info.read_id for info, *_ in whole[::3]}
    assert joined(in_shards(paths, 2, some, 15)) == contents(read_signals(paths, some, 15))
    assert Catalogue(find_signal_files(paths), some | {"absent"}, None).absent == 1


@pytest.mark.parametrize(("name", "workers"), [(FAST5, 1), (FAST5, 2), (SLOW5, 1)])
def test_reading_starts_inside_a_file(shared, monkeypatch, name, workers):
    whole = contents(read_signals(shared / name))
    for setting, value in (
        ("FEWEST_SHARED_BYTES", 0),
        ("PART_BYTES", 400_000),
        ("worker_count", lambda: workers),
    ):
        monkeypatch.setattr(signal_files, setting, value)
    catalogue = Catalogue(find_signal_files(shared / name), None, None)
    assert contents(catalogue.take(range(len(whole) // 2, len(whole)))) == whole[len(whole) // 2 :]


def test_one_pod5_is_shared_by_samples_and_each_signal_is_decoded_once(tmp_path, monkeypatch):
    lengths = [100] * 2100 + [1000] * 210  # Three batches of rows.
    path = write_pod5(tmp_path / "reads.pod5", map(simulated_signal, lengths))
    decoded, convert = [], pod5_reader.to_picoamperes
    monkeypatch.setattr(pod5_reader, "BATCHES_PER_OPENING", 2)
    monkeypatch.setattr(
        pod5_reader, "to_picoamperes", lambda raw, *rest: decoded.append(len(raw)) or convert(raw, *rest)
    )
    shards = in_shards(path, 4)
    assert decoded == lengths
    assert [info.read_number for info, *_ in joined(shards)] == list(range(len(lengths)))
    samples = [sum(len(signal) // 4 for _, signal, _ in shard) for shard in shards]
    assert samples == pytest.approx([105_000] * 4, rel=0.02)
