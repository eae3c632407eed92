import shutil

import h5py
import numpy as np
import pod5
import pyslow5
import pytest

from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome import read_signals
from hf_genome.errors import InputError
from hf_genome.io.signal_files import find_signal_files, pod5_reader
from hf_genome.io.signal_files.index import SignalIndex

POD5 = "data/formats/multi_fast5_zip_v3.pod5"
FAST5 = "data/formats/multi_fast5_zip.fast5"
BLOW5 = "data/nanopore/r9_human_rfc1/reads.blow5"
SLOW5 = "data/nanopore/r10_4khz_hg002_moves/reads.slow5"


def three_reads(path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_pod5(path, [simulated_signal(500, seed) for seed in range(3)], **options)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("data/nanopore/r9_lambda", 50),
        ("data/nanopore/r9_ecoli_f5c/fast5", 112),
        ("data/formats/vbz_reads.fast5", 4),
        ("data/nanopore/r10_5khz_slorado", 1),
        (POD5, 10),
        (FAST5, 10),
        (BLOW5, 35),
        (SLOW5, 2),
    ],
)
def test_real_files_give_what_their_survey_promises(shared, name, count):
    reads = list(read_signals(shared / name))
    surveys = [file.survey().reads for file in find_signal_files(shared / name)]
    assert len({read.read_id for read in reads}) == sum(survey.total() for survey in surveys) == count
    assert {read.info.run for read in reads} == set().union(*surveys)
    assert all(read.signal.dtype == np.float32 and 40 < np.median(read.signal) < 300 for read in reads)
    assert all(2016 <= read.info.start_time.year <= 2023 and read.info.channel for read in reads)


def test_fast5_and_pod5_agree_with_the_pod5_library_to_the_bit(shared):
    with pod5.Reader(shared / POD5) as reader:
        expected = {
            str(read.read_id): (
                read.signal_pa.tobytes(),
                read.pore.channel,
                read.pore.well,
                read.read_number,
                read.start_sample,
            )
            for read in reader.reads()
        }
    for name in POD5, FAST5:
        reads = [(read.signal.tobytes(), read.info) for read in read_signals(shared / name)]
        found = {
            info.read_id: (signal, info.channel, info.mux, info.read_number, info.start_sample)
            for signal, info in reads
        }
        assert found == expected


@pytest.mark.parametrize("name", [BLOW5, SLOW5])
def test_slow5_agrees_with_its_library_and_leaves_no_index(shared, tmp_path, name):
    path = shutil.copy(shared / name, tmp_path)
    expected = pyslow5.Open(path, "r").seq_reads(pA=True)
    for read, record in zip(read_signals(path), expected, strict=True):
        assert read.read_id == record["read_id"]
        np.testing.assert_allclose(read.signal, record["signal"], rtol=1e-5)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_read_without_an_id_takes_its_files_name(shared):
    [read] = read_signals(shared / "data/formats/chiron_no_read_id.fast5")
    assert (read.read_id, len(read.signal)) == ("chiron_no_read_id", 62461)


@pytest.mark.parametrize("name", [POD5, FAST5, BLOW5, SLOW5])
@pytest.mark.parametrize("damage", ["empty", "text", "other format", "cut in the header", "cut in half"])
def test_an_unusable_file_is_refused_by_name(shared, tmp_path, name, damage):
    content, path = (shared / name).read_bytes(), tmp_path / f"bad{(shared / name).suffix}"
    other = (shared / (FAST5 if name == POD5 else POD5)).read_bytes()
    choices = {
        "empty": b"",
        "text": b"hello\n" * 50,
        "other format": other,
        "cut in the header": content[:90],
    }
    path.write_bytes(choices.get(damage, content[: len(content) // 2]))
    with pytest.raises(InputError, match=path.name):
        find_signal_files(path)[0].survey()
    with pytest.raises(InputError, match=path.name):
        list(read_signals(path))


def second_read_offset(path):
    content = path.read_bytes()
    if path.suffix == ".fast5":
        with h5py.File(path) as file:
            return list(file.values())[1]["Raw/Signal"].id.get_chunk_info(0).byte_offset
    if path.suffix == ".pod5":
        with pod5.Reader(path) as reader:
            row = list(reader.reads())[1].signal_rows[0]
            return content.index(
                reader.signal_table.get_batch(row.batch_index)["signal"][row.batch_row_index].as_py()
            )
    first = 68 + int.from_bytes(content[64:68], "little")
    return first + 8 + int.from_bytes(content[first : first + 8], "little") + 8


@pytest.mark.parametrize("name", [POD5, FAST5, BLOW5])
def test_an_undecodable_read_is_marked_and_later_reads_are_intact(shared, tmp_path, name):
    path, offset = tmp_path / (shared / name).name, second_read_offset(shared / name)
    content = bytearray((shared / name).read_bytes())
    content[offset : offset + 8] = b"\xff" * 8
    path.write_bytes(content)
    damaged, intact = list(read_signals(path)), list(read_signals(shared / name))
    assert [read.problem for read in damaged] == ["", "undecodable"] + [""] * (len(intact) - 2)
    assert all(np.array_equal(a.signal, b.signal) for a, b in zip(damaged[2:], intact[2:], strict=True))


def test_a_copy_of_a_read_is_a_duplicate_but_another_read_with_its_id_is_not(tmp_path):
    three_reads(tmp_path / "a.pod5")
    write_pod5(tmp_path / "merged.pod5", [simulated_signal(500), simulated_signal(777)])
    assert [read.problem for read in read_signals(tmp_path)] == ["", "", "", "duplicate", ""]


def test_a_fast5_signal_of_the_wrong_shape_is_undecodable(shared, tmp_path):
    path = shutil.copyfile(shared / FAST5, tmp_path / "reads.fast5")
    with h5py.File(path, "r+") as file:
        raw = next(iter(file.values()))["Raw"]
        del raw["Signal"]
        raw["Signal"] = np.ones((500, 1), np.int16)
    assert [read.problem for read in read_signals(path, max_reads=2)] == ["undecodable", ""]


@pytest.mark.parametrize("name", [POD5, FAST5, BLOW5, SLOW5, "data/nanopore/r9_lambda"])
def test_signal_is_found_by_id(shared, name):
    reads = list(read_signals(shared / name))[::-3]
    with SignalIndex(find_signal_files(shared / name)) as index:
        assert index.find("absent") is None
        for chosen in reads, reads[:1]:
            signals = index.signals((read.read_id, index.find(read.read_id)) for read in chosen)
            np.testing.assert_equal(signals, {read.read_id: read.signal for read in chosen})


def test_an_hdf5_file_that_is_no_fast5_is_refused(tmp_path):
    with h5py.File(tmp_path / "other.fast5", "w") as file:
        file["matrix"] = np.eye(2)
    with pytest.raises(InputError, match="no raw reads"):
        list(read_signals(tmp_path))


def test_reopening_a_pod5_loses_no_read(tmp_path, monkeypatch):
    path = write_pod5(tmp_path / "many.pod5", (np.full(10, number * 0.18) for number in range(2500)))
    monkeypatch.setattr(pod5_reader, "SAMPLES_PER_OPENING", 7000)
    assert [round(read.signal[0] / 0.18) for read in read_signals(path)] == list(range(2500))


def test_folders_are_searched_in_order_with_barcodes_links_and_no_repeats(tmp_path):
    second, first = (
        three_reads(tmp_path / "run/barcode02/a.POD5"),
        three_reads(tmp_path / "run/barcode01/z.pod5"),
    )
    elsewhere = three_reads(tmp_path / "elsewhere/b.pod5")
    (tmp_path / "run/linked").symlink_to(elsewhere.parent)
    (tmp_path / "run/loop").symlink_to(tmp_path / "run")
    (tmp_path / "run/._z.pod5").write_bytes(b"resource fork")
    files = find_signal_files([tmp_path / "run", first])
    assert [file.path.resolve() for file in files] == [first, second, elsewhere]
    assert [file.barcode for file in files] == ["barcode01", "barcode02", ""]


def test_a_run_beside_its_converted_copy_is_read_once(shared):
    problems = [read.problem for read in read_signals([shared / POD5, shared / FAST5])]
    assert problems == [""] * 10 + ["duplicate"] * 10


@pytest.mark.parametrize("name", [POD5, FAST5, BLOW5])
def test_selection_by_id_and_count(shared, name):
    ids = [read.read_id for read in read_signals(shared / name, max_reads=6)]
    assert len(ids) == 6
    assert [read.read_id for read in read_signals(shared / name, ids[2])] == [ids[2]]
    assert [read.read_id for read in read_signals(shared / name, [ids[4].upper(), ids[1], "absent"])] == [
        ids[1],
        ids[4],
    ]


def test_paths_that_hold_no_signal_are_refused_at_once(tmp_path):
    (tmp_path / "calls.fastq").touch()
    for path, message in (
        (tmp_path, "holds no"),
        (tmp_path / "calls.fastq", "not a signal"),
        (tmp_path / "x", "no such"),
    ):
        with pytest.raises(InputError, match=message):
            read_signals(path)
