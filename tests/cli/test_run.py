import json
import shutil
import statistics
import weakref

import h5py
import numpy as np
import pysam
import pytest

from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome import RockfishFeatureExtractor, __version__
from hf_genome.cli.main import app
from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError, OutputError
from hf_genome.inference import methylation, run_results
from hf_genome.io.sequences import read_sequences
from hf_genome.io.signal_files import pod5_reader

SIGNALS = [simulated_signal(samples, seed) for seed, samples in enumerate([5000, 3000, 9000, 4000, 2500])]
UNMAPPED, FLAT = SIGNALS[4], np.full(4000, 90)
RESULTS = {"calls.bam", "calls.bam.bai", "methylation.bed", "summary.json", "report.html"}


def records(path):
    return list(pysam.AlignmentFile(path, check_sq=False).fetch(until_eof=True))


def lines(path):
    return sorted(record.to_string() for record in records(path))


def names(folder):
    return {path.name for path in folder.iterdir()}


def write_reads(folder, signals, first_id=0, **run_fields):
    folder.mkdir(parents=True, exist_ok=True)
    return write_pod5(folder / "reads.pod5", signals, first_id, **run_fields)


@pytest.fixture(scope="module")
def genome(tiny_checkpoint, tmp_path_factory):
    """The first four reads' own calls: as they are, reversed, split over two contigs, and with errors."""
    folder = tmp_path_factory.mktemp("genome")
    arguments = "basecall", write_reads(folder, SIGNALS), "--model", tiny_checkpoint, "-o", folder / "own.fa"
    app(list(map(str, arguments)), standalone_mode=False)
    same, opposite, split, changed, _ = (record.sequence for record in read_sequences(folder / "own.fa"))
    changed = "CG".join(changed[start : start + 57] for start in range(0, len(changed), 60))
    half = len(split) // 2
    contigs = [changed.lower(), split[half:], reverse_complement(opposite), split[:half], same]
    (folder / "genome.fa").write_text("".join(f">c{i}\n{bases}\n" for i, bases in enumerate(contigs)))
    return folder / "genome.fa"


@pytest.fixture
def models(tiny_checkpoint, tiny_rockfish):
    return "--basecall-model", tiny_checkpoint, "--methylation-model", tiny_rockfish


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results/out"


@pytest.fixture
def run(command, models, out):
    """Gives the summary."""

    def call(*arguments):
        command("run", "-o", out, *models, *arguments)
        return json.loads((out / "summary.json").read_text())

    return call


@pytest.fixture
def steps(command, tiny_checkpoint, tiny_rockfish, tmp_path):
    """The modBAM from `basecall` and then `call-methylation`, with the options for each."""

    def call(reads, basecalling, methylation):
        bases, calls = tmp_path / "bases.bam", tmp_path / "steps.bam"
        command("basecall", reads, "--model", tiny_checkpoint, "-o", bases, *basecalling)
        command(
            "call-methylation", reads, "--bam", bases, "--model", tiny_rockfish, "-o", calls, *methylation
        )
        return calls

    return call


@pytest.fixture
def rockfish_with(tiny_rockfish, tmp_path):
    def make(**settings):
        folder = shutil.copytree(tiny_rockfish, tmp_path / "other/tiny-rockfish")
        RockfishFeatureExtractor(**settings).save_pretrained(folder)
        return "--methylation-model", folder

    return make


@pytest.mark.parametrize("threads", [1, 3])
def test_the_results_equal_those_of_the_three_commands(run, steps, command, genome, tmp_path, out, threads):
    reads, reference = write_reads(tmp_path, [FLAT, *SIGNALS]), ("--reference", genome)
    run(reads, *reference, "--threads", threads)
    expected = steps(reads, reference, reference)
    assert names(out) == RESULTS
    assert lines(out / "calls.bam") == lines(expected)
    assert (out / "methylation.bed").read_text() == command("pileup", expected).out

    written = records(out / "calls.bam")
    assert {record.flag for record in written} == {0, 4, 16, 2048}
    assert all(record.modified_bases for record in written if record.flag in (0, 16))
    with pysam.AlignmentFile(out / "calls.bam") as bam:
        assert bam.header["HD"]["SO"] == "coordinate"
        fetched = [record for contig in bam.references for record in bam.fetch(contig)]
    assert fetched == written[:-1]


def test_real_reads_without_a_reference_equal_the_two_commands(run, steps, shared, out):
    reads, few = shared / "data/nanopore/r9_lambda/fast5", ("--max-reads", 2)
    summary = run(reads, *few)
    assert names(out) == {"calls.bam", "report.html", "summary.json"}
    assert lines(out / "calls.bam") == lines(steps(reads, few, ()))
    assert summary["methylation"]["sites"] == sum(len(r.get_tag("ML")) for r in records(out / "calls.bam"))
    assert (summary["alignment"], summary["pileup"], summary["barcodes"]) == (None, None, {})


def test_a_model_trained_on_reads_calls_their_own_sites(run, steps, rockfish_with, genome, tmp_path, out):
    reads, reference = write_reads(tmp_path, SIGNALS), ("--reference", genome)
    summary = run(reads, *reference, *rockfish_with(anchoring="read"))
    assert summary["methylation_model"]["anchoring"] == "read"
    assert lines(out / "calls.bam") == lines(steps(reads, reference, ()))


def test_each_signal_is_decoded_once(run, genome, tmp_path, monkeypatch):
    decoded, convert = [], pod5_reader.to_picoamperes
    monkeypatch.setattr(
        pod5_reader, "to_picoamperes", lambda raw, *rest: decoded.append(len(raw)) or convert(raw, *rest)
    )
    run(write_reads(tmp_path, SIGNALS), "--reference", genome, "--precision", "int8")
    assert decoded == list(map(len, SIGNALS))


def test_few_signals_are_in_memory_at_once(run, genome, tmp_path, monkeypatch):
    signals, alive, convert = [], [], pod5_reader.to_picoamperes

    def watched(*given):
        signals.append(weakref.ref(signal := convert(*given)))
        alive.append(sum(earlier() is not None for earlier in signals))
        return signal

    monkeypatch.setattr(pod5_reader, "to_picoamperes", watched)
    monkeypatch.setattr(methylation, "CPU_GROUP_SAMPLES", 5000)
    reads = write_reads(tmp_path, [SIGNALS[1], UNMAPPED] * 60)
    run(reads, "--reference", genome, "--threads", 1, "--batch-size", 4, "--device", "cpu")
    assert len(alive) == 120 and max(alive) < 40


def test_the_summary_and_header_agree_with_the_files(run, genome, tmp_path, out, monkeypatch):
    monkeypatch.setattr("sys.argv", ["hf-genome", "run", "my reads"])
    summary = run(write_reads(tmp_path, [*SIGNALS, FLAT]), "--reference", genome)
    reads = [record for record in records(out / "calls.bam") if not record.is_supplementary]
    lengths = [record.query_length for record in reads]
    assert (summary["reads_in"], summary["reads_called"]) == (6, 5)
    assert (summary["reads_skipped"], summary["bases"]) == ({"flat signal": 1}, sum(lengths))
    assert summary["n50"] == statistics.median_high(np.repeat(lengths, lengths))
    quality = statistics.median(record.get_tag("qs") for record in reads)
    assert summary["median_quality"] == pytest.approx(quality, abs=0.051)
    assert summary["alignment"] == {"mapped_reads": 4, "mapped_share": 0.8, "supplementary_records": 1}

    sites = summary["methylation"]
    values = np.concatenate([record.get_tag("ML") for record in reads if record.has_tag("ML")])
    assert (sites["reads_called"], sites["reads_uncalled"]) == (4, {"unmapped": 1})
    assert len(values) == sites["sites"] - sites["sites_without_tag"] < sites["sites"]
    assert summary["pileup"]["rows"] == {"methylation.bed": (out / "methylation.bed").read_text().count("\n")}

    assert (summary["version"], summary["command"]) == (__version__, "hf-genome run 'my reads'")
    programs = pysam.AlignmentFile(out / "calls.bam").header["PG"]
    for program, model in zip(programs, ("basecall_model", "methylation_model"), strict=True):
        assert (program["VN"], program["CL"]) == (__version__, summary["command"])
        assert f"Model {summary[model]['name']}:" in program["DS"]
        assert summary[model]["weights"] in program["DS"]


def test_each_barcode_has_its_pileup_and_its_figures(run, command, genome, tmp_path, out):
    folders = {"barcode01": SIGNALS[:2], "barcode02": [UNMAPPED, FLAT], "unclassified": SIGNALS[2:4]}
    for number, (name, signals) in enumerate(folders.items()):
        write_reads(tmp_path / "in" / name, signals, 10 * number, sequencing_kit="sqk-rbk004")
    summary = run(tmp_path / "in", "--reference", genome)
    assert names(out) == RESULTS - {"methylation.bed"} | {f"methylation.{name}.bed" for name in folders}
    assert (out / "methylation.barcode02.bed").read_text() == ""
    counts = {
        name: (own["reads_in"], own["reads_called"], own["alignment"]["mapped_reads"])
        for name, own in summary["barcodes"].items()
    }
    assert counts == {"barcode01": (2, 2, 2), "barcode02": (2, 1, 0), "unclassified": (2, 2, 2)}

    out.rename(together := tmp_path / "together")
    alone = run(tmp_path / "in/barcode01", "--reference", genome)
    assert (out / "methylation.bed").read_text() == (together / "methylation.barcode01.bed").read_text()
    assert all(alone[key] == summary["barcodes"]["barcode01"][key] for key in ("bases", "n50", "alignment"))

    shutil.rmtree(out)
    assert run(tmp_path / "in", "--reference", genome, "--pool-barcodes")["barcodes"].keys() == folders.keys()
    pooled = command("pileup", together / "calls.bam", "--pool-barcodes").out
    assert (out / "methylation.bed").read_text() == pooled


@pytest.mark.parametrize(
    ("second", "mixed"), [("barcode01", ["normal", "tumour"]), ("barcode02", [])], ids=["shared", "apart"]
)
def test_samples_that_share_a_pileup_are_named(command, models, genome, tmp_path, out, second, mixed):
    write_reads(tmp_path / "in/a/barcode01", SIGNALS[:1], 0, sample_id="tumour")
    write_reads(tmp_path / "in/b" / second, SIGNALS[1:2], 1, sample_id="normal", acquisition_id="other")
    closing = command("run", tmp_path / "in", "--reference", genome, "-o", out, *models).err
    assert ("'normal' and 'tumour', that were counted together" in closing) == bool(mixed)
    assert json.loads((out / "summary.json").read_text())["mixed_samples"] == mixed


def test_a_barcode_whose_only_read_is_damaged_is_counted(run, tmp_path):
    write_reads(tmp_path / "in/barcode01", SIGNALS[:1])
    (tmp_path / "in/barcode02").mkdir()
    with h5py.File(tmp_path / "in/barcode02/reads.fast5", "w") as file:
        file.create_group("read_without_tags/Raw")
    barcodes = run(tmp_path / "in")["barcodes"]
    assert (barcodes["barcode01"]["reads_called"], barcodes["barcode02"]["reads_in"]) == (1, 1)
    assert barcodes["barcode02"]["reads_skipped"] == {"undecodable": 1}


@pytest.mark.parametrize("folders", [["pod5"], ["unclassified"], ["barcode01", "unclassified", "z_skip"]])
def test_a_barcoding_kits_unsorted_reads_need_pooling(run, refused, tmp_path, out, folders):
    for number, name in enumerate(folders):
        write_reads(tmp_path / "in" / name, SIGNALS[1:2], number, sequencing_kit="sqk-rbk110-96")
    message = f"{folders[-1]}/reads.pod5: the kit SQK-RBK110-96 has barcodes.*--pool-barcodes"
    refused(message, "run", tmp_path / "in", "-o", out, "--basecall-model", "never-loaded")
    assert run(tmp_path / "in", "--pool-barcodes")["reads_called"] == len(folders)


def test_a_ligation_kits_barcoding_expansion_needs_pooling_too(refused, tmp_path, out):
    tags = {"barcoding_enabled": "1", "barcoding_kits": "exp-nbd104"}
    write_reads(tmp_path / "in", SIGNALS[1:2], 0, sequencing_kit="sqk-lsk109", context_tags=tags)
    refused("the kit EXP-NBD104 has barcodes", "run", tmp_path / "in", "-o", out)


@pytest.mark.parametrize(
    ("settings", "flow_cell", "message"),
    [
        ({"move_stride": 5}, "FLO-MIN106", "only moves of stride 5, but tiny has stride 3"),
        ({"chemistry": "r10.4.1"}, "FLO-MIN106", "methylation model tiny-rockfish: the reads are R9.4.1"),
        ({"chemistry": "r10.4.1"}, "FLO-MIN114", "basecaller tiny: the reads are R10.4.1"),
    ],
)
def test_unsuitable_models_are_refused_before_any_signal_is_read(
    refused, models, rockfish_with, tmp_path, out, monkeypatch, settings, flow_cell, message
):
    reads = write_reads(tmp_path, SIGNALS[:1], flow_cell_product_code=flow_cell)
    monkeypatch.delattr(pod5_reader, "read")
    refused(message, "run", reads, "-o", out, *models, *rockfish_with(**settings))


def test_earlier_results_are_refused_and_other_files_left(run, refused, reads, out):
    out.mkdir(parents=True)
    (out / "run.log").write_text("mine")
    (out / "methylation.barcode07.bed").touch()
    refused("already holds results, such as methylation.barcode07.bed", "run", reads, "-o", out)
    refused("run.log: is not a folder", "run", reads, "-o", out / "run.log/deeper")
    (out / "methylation.barcode07.bed").unlink()
    run(reads)
    assert names(out) == {"calls.bam", "report.html", "summary.json", "run.log"}
    refused("already holds results, such as calls.bam", "run", reads, "-o", out)


def test_a_run_that_calls_nothing_leaves_nothing(refused, models, tmp_path, out):
    refused("no read was called.*flat signal: 1", "run", write_reads(tmp_path, [FLAT]), "-o", out, *models)


def test_the_wrong_reference_fails_but_keeps_the_basecalls(run, genome, tmp_path, out):
    with pytest.raises(InputError, match="has the basecalls, but no read maps to"):
        run(write_reads(tmp_path, [UNMAPPED]), "--reference", genome)
    assert names(out) == RESULTS - {"methylation.bed"}
    assert "no read maps" in json.loads((out / "summary.json").read_text())["problem"]


def test_calls_survive_a_failure_to_sort(run, genome, tmp_path, out, monkeypatch):
    def fail(*_, **__):
        raise pysam.SamtoolsError("No space left on device")

    arguments = write_reads(tmp_path, SIGNALS[:2]), "--reference", genome
    with monkeypatch.context() as patch, pytest.raises(OutputError, match="free space"):
        patch.setattr(pysam, "sort", fail)
        run(*arguments)
    [kept] = out.iterdir()
    assert [record.has_tag("MM") for record in records(kept / "unsorted.bam")] == [True, True]
    monkeypatch.delattr(pod5_reader, "read")
    assert run(*arguments, "--resume")["reads_called"] == 2
    assert names(out) == RESULTS


def test_two_runs_into_one_folder_keep_their_own_results(run, genome, tmp_path, out, monkeypatch):
    sort = run_results.sort_and_index
    monkeypatch.setattr(
        run_results,
        "sort_and_index",
        lambda *given: (out / "calls.bam").write_text("theirs") and sort(*given),
    )
    with pytest.raises(OutputError, match="another run wrote to it meanwhile"):
        run(write_reads(tmp_path, SIGNALS[:1]), "--reference", genome)
    [kept] = out.glob("kept-*")
    assert (names(kept), names(out)) == (RESULTS - {"report.html"}, {"calls.bam", kept.name})
    assert (out / "calls.bam").read_text() == "theirs"
