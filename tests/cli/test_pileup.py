import gzip
import random
import subprocess
import sys
from itertools import chain

import pysam
import pytest

from benchmarks.pileup import write_simulated
from tests.analysis.pileup.modbams import read_bed, sam_line, write_modbam
from tests.cli.conftest import run_process

SITE = "chr1", 1, "+", "m"
TEN_READS = "modbam/bc_anchored_10_reads.sorted.bam"


def call(*tags, value=255, **fields):
    return sam_line("ACGT", "C+m?,0;", [value], *tags, **fields)


@pytest.fixture
def bed(tmp_path):
    return tmp_path / "out.bed"


@pytest.fixture
def modbam(tmp_path):
    return lambda *lines, **options: write_modbam(tmp_path / "calls.bam", lines, **options)


@pytest.mark.parametrize(
    ("source", "expected", "options"),
    [
        (TEN_READS, "modbam/modbam.modpileup_nofilt.methyl.bed", []),
        (TEN_READS, "modbam/bc_anchored_10_reads_nofilt_cg_motif.bed", ["--cpg"]),
        (
            "r10_duplex_remora/duplex_modbam.sorted.bam",
            "r10_duplex_remora/duplex_modbam_pileup_nofilt.bed",
            [],
        ),
    ],
)
def test_equals_modkit(command, shared, source, expected, options):
    folder = shared / "data/research_only"
    reference = ["--reference", folder / "modbam/CGI_ladder_3.6kb_ref.fa"] if options else []
    output = command("pileup", folder / source, *options, *reference)
    assert output.out == (folder / expected).read_text().replace(" ", "\t")
    assert "Threshold: none." in output.err


@pytest.mark.parametrize("name", ["shuffled.bam", "shuffled.sam"])
def test_order_does_not_matter_whatever_the_header_says(command, tmp_path, name):
    ordered = write_simulated(tmp_path / "ordered.bam", 300_000, depth=2, read_length=1000)
    lines = [record.to_string() for record in pysam.AlignmentFile(ordered)]
    random.Random(0).shuffle(lines)
    shuffled = write_modbam(tmp_path / name, lines, {"chr1": 152_000})
    assert command("pileup", shuffled).out == command("pileup", ordered).out


def test_compressed_output_is_ready_for_tabix(command, tmp_path):
    source, output = write_simulated(tmp_path / "calls.bam", 300_000, depth=2), tmp_path / "out.bed.gz"
    command("pileup", source, "-o", output, "--by-haplotype")
    plain = command("pileup", source).out
    assert gzip.decompress(output.read_bytes()).decode() == plain
    pysam.tabix_index(str(output), preset="bed")
    expected = [line for line in plain.splitlines() if 65_000 <= int(line.split()[1]) < 67_000]
    assert list(pysam.TabixFile(str(output)).fetch("chr1", 65_000, 67_000)) == expected != []
    assert gzip.decompress((tmp_path / "out.hp1.bed.gz").read_bytes()) == b""


def test_each_skip_is_counted_with_its_reason(command, modbam, bed):
    skipped = {
        "unaligned": [call(flag=4)],
        "secondary": [call(flag=256)],
        "supplementary": [call(flag=2048)],
        "duplicate": [call(flag=1024)],
        "failed quality checks": [call(flag=512)],
        "duplex parent": [call("dx:i:-1")],
        "no MM tag": [sam_line("ACGT", None, None), sam_line("ACGT", "", [])],
        "no sequence": [sam_line("*", "C+m?,0;", [9], cigar="4M")],
        "stale tags": [call("MN:i:5"), call(cigar="2H4M")],
        "CIGAR does not fit": [call(cigar="2M999D2M")],
        "malformed tags": [sam_line("ACGT", mm, [9]) for mm in ("C+m?,1;", "C+m?;", "Cm,0;")],
    }
    counted = call("dx:i:1"), call("MN:i:4", cigar="2H4M")
    summary = command("pileup", modbam(*chain(*skipped.values()), *counted), "-o", bed).err
    assert read_bed(bed) == {SITE: [2, 0, 0, 0, 0, 0, 0]}
    assert "17 records in, 2 counted, 15 skipped" in summary
    for reason, lines in skipped.items():
        assert f"{reason}: {len(lines)}" in summary


@pytest.mark.parametrize("place", [0, 2])
def test_a_group_without_a_head_is_not_mistaken_for_the_sound_tags_around_it(command, modbam, bed, place):
    lines = [sam_line("ACCC", "C+m?,0;", [255])] * 2
    lines.insert(place, sam_line("ACCC", "C+m?,0;,1", [255, 255]))
    assert "malformed tags: 1" in command("pileup", modbam(*lines), "-o", bed).err
    assert [line.split("\t")[9] for line in bed.read_text().splitlines()] == ["2"]


def test_parents_count_when_duplex_records_have_no_calls(command, modbam, bed):
    command("pileup", modbam(call("dx:i:-1"), sam_line("ACGT", None, None, "dx:i:1")), "-o", bed)
    assert read_bed(bed) == {SITE: [1, 0, 0, 0, 0, 0, 0]}


def test_a_percentile_gives_a_threshold_that_can_be_used_again(command, modbam, bed):
    source = modbam(*(call(value=value) for value in range(155, 256)))
    assert "Threshold: 0.646484375 for C" in command("pileup", source, "-o", bed, "--percentile", 10).err
    assert read_bed(bed) == {SITE: [91, 0, 0, 0, 10, 0, 0]}
    fixed = command("pileup", source, "--threshold", 0.646484375)
    assert fixed.out == bed.read_text() and "Threshold: 0.646484375." in fixed.err


def test_barcodes_are_apart_unless_pooled_on_request(command, refused, modbam, bed, tmp_path):
    header = [
        "@RG\tID:a\tSM:barcode01",
        "@RG\tID:run_kit_barcode02",
        "@RG\tID:c\tBC:ACGT",
        "@RG\tID:d\tSM:me",
    ]
    tags = [["RG:Z:a"], ["BC:Z:barcode01", "SM:Z:x"], ["RG:Z:run_kit_barcode02"], ["SM:Z:../b", "RG:Z:a"]]
    source = modbam(*(call(*own) for own in [*tags, ["RG:Z:c"], ["RG:Z:d"], []]), header=header)
    assert "Each of 5 barcodes" in command("pileup", source, "-o", bed).err
    depths = {path.name[4:-4]: read_bed(path)[SITE][0] for path in tmp_path.glob("*.bed")}
    assert depths == {"barcode01": 2, "barcode02": 1, "%2E%2E%2Fb": 1, "ACGT": 1, "unclassified": 2}
    refused("several barcodes", "pileup", source)
    command("pileup", source, "-o", bed, "--pool-barcodes")
    assert read_bed(bed)[SITE][0] == 7


def test_one_barcode_keeps_the_name_and_oddities_are_noted(command, modbam, bed):
    source = modbam(call("BC:Z:barcode07"), header=["@RG\tID:a\tSM:one", "@RG\tID:b\tSM:two"])
    summary = command("pileup", source, "-o", bed, "--by-haplotype").err
    assert "names 2 samples" in summary and "No read has an HP tag" in summary
    assert read_bed(bed) == read_bed(bed.with_name("out.unphased.bed")) == {SITE: [1, 0, 0, 0, 0, 0, 0]}


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([], [], "0 records in"),
        ([sam_line("ACGT", None, None)], [], "no MM tag: 1.*call-methylation"),
        ([call(flag=4)], [], "unaligned: 1.*Align"),
        ([call("MN:i:9")], [], "stale tags: 1.*trimmed"),
        ([call()], ["--threshold", 1], r"passes the threshold \(1.0\)"),
        ([call()], ["--threshold", 0.5, "--percentile", 5], "not both"),
        ([call()], ["--combine-strands"], "need --reference"),
    ],
)
def test_nothing_is_written_without_a_result(refused, modbam, bed, lines, options, message):
    refused(message, "pileup", modbam(*lines), "-o", bed, *options)


def test_unaligned_and_damaged_files(refused, tmp_path, bed):
    (tmp_path / "calls.sam").write_text(call(flag=4, contig="*", start=-1) + "\n")
    refused("is unaligned", "pileup", tmp_path / "calls.sam", "-o", bed)
    (tmp_path / "calls.sam").write_text(f"@SQ\tSN:chr1\tLN:9\n{call()}\n{call()[:20]}")
    refused("calls.sam: is not valid SAM", "pileup", tmp_path / "calls.sam", "-o", bed)
    source = write_simulated(tmp_path / "calls.bam", 200_000)
    whole = source.read_bytes()
    for damaged in (
        whole[:-5000],
        whole[:-5000] + b"oops" + whole[-4996:],
        whole[:-28] + b"oops" + whole[-28:],
    ):
        source.write_bytes(damaged)
        refused("calls.bam: is truncated or damaged", "pileup", source, "-o", bed, "--threads", 2)


def test_the_reference_needs_only_the_contigs_that_have_reads(command, refused, modbam, bed, tmp_path):
    fasta, contigs = tmp_path / "genome.fa", {"chr1": 4, "chr2": 4}
    options = "-o", bed, "--cpg", "--reference", fasta
    fasta.write_text(">1\nACGT\n")
    refused("it has 1 for chr1", "pileup", modbam(call(), contigs=contigs), *options)
    fasta.write_text(">chr1\nACGT\n")
    refused("lacks contig chr2", "pileup", modbam(call(), call(contig="chr2"), contigs=contigs), *options)
    command("pileup", modbam(call(), contigs=contigs), *options)
    assert list(read_bed(bed)) == [SITE]


def test_outputs_that_cannot_be_used(command, refused, modbam, tmp_path):
    source = modbam(call())
    refused("already an input", "pileup", source, "-o", source)
    refused("is a folder", "pileup", source, "-o", tmp_path)
    refused("several files", "pileup", source, "--by-haplotype")
    refused("folder does not exist", "pileup", source, "-o", tmp_path / "absent" / "out.bed")


def test_torch_is_not_imported(modbam, bed):
    script = "import sys; from hf_genome.cli.main import app; app(standalone_mode=False); print(*sys.modules)"
    line = [sys.executable, "-c", script, "pileup", modbam(call()), "-o", bed]
    modules = subprocess.run(line, capture_output=True, check=True, text=True).stdout.split()
    assert "numba" in modules and "torch" not in modules


@pytest.mark.parametrize("step", [0, 500], ids=["deeper", "longer"])
def test_memory_is_flat_in_the_number_of_reads(command, modbam, tmp_path, bed, step):
    command("pileup", modbam(call()), "-o", bed)  # Compiling takes memory too.
    header, peaks = pysam.AlignmentHeader.from_references(["chr1"], [10**8]), []
    record = pysam.AlignedSegment.fromstring(sam_line("ACGTT" * 2000, "C+m?,7;", [9]), header)
    for count in 2000, 16_000:
        with pysam.AlignmentFile(tmp_path / "calls.bam", "wb", header=header) as bam:
            for number in range(count):
                record.reference_start = number * step
                bam.write(record)
        outcome = run_process("pileup", tmp_path / "calls.bam", "-o", bed, "--threads", "1")
        assert f"{count:,} counted" in outcome.errors
        peaks.append(outcome.peak_megabytes)
    assert peaks[1] < peaks[0] + 20  # Holding a byte for each base would add 140 MB.
