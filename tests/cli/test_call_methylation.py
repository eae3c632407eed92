import array
import csv
import dataclasses
import math
import uuid
from collections import defaultdict

import numpy as np
import pysam
import pytest
from transformers import pipeline

from benchmarks.inputs import write_pod5
from benchmarks.moved_reads import simulated_read, unaligned_record, write_run
from hf_genome import RockfishFeatureExtractor, read_signals
from hf_genome.inference import checkpoints
from hf_genome.io.sequences import read_sequences
from tests.models.rockfish.networks import tiny_model

WGA = "data/nanopore/r10_4khz_human_wga"
PAIRS = [simulated_read(400, seed, cpg_share=0.05) for seed in range(4)]
HEADER = pysam.AlignmentHeader.from_text("@HD\tVN:1.6\n@PG\tID:hf-genome\tPN:other\n")


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def records(path):
    return list(pysam.AlignmentFile(path, check_sq=False).fetch(until_eof=True))


def write_bam(path, changed, header=HEADER):
    with pysam.AlignmentFile(path, "wb", header=header) as bam:
        for record in changed:
            bam.write(record)
    return path


def decoded(record, key=("C", 0, "m")):
    return sorted((record.modified_bases_forward or {}).get(key, []))


@pytest.fixture
def call(command, tmp_path):
    """Gives the output's records, the table's rows and the messages."""

    def run(reads, bam, model, *options):
        outputs = "-o", tmp_path / "out.bam", "--tsv", tmp_path / "out.tsv"
        messages = command("call-methylation", reads, "--bam", bam, "--model", model, *outputs, *options).err
        return records(tmp_path / "out.bam"), table(tmp_path / "out.tsv"), messages

    return run


@pytest.fixture
def run_files(tmp_path):
    return write_run(tmp_path / "run", PAIRS)


@pytest.fixture
def anchored(shared, golden_rockfish):
    folder = shared / "golden/rockfish"
    options = "--reference", folder / "r9_wga_reference.fa", "--chemistry", "r9.4.1", "--precision", "float32"
    return shared / WGA / "reads.blow5", folder / "r9_wga_aligned.bam", golden_rockfish("r9"), *options


def assert_equals_golden(rows, golden_path, our_columns, golden_columns):
    ours = {tuple(row[name] for name in our_columns): float(row["probability"]) for row in rows}
    golden = {tuple(row[name] for name in golden_columns): float(row["logit"]) for row in table(golden_path)}
    assert len(rows) == len(ours) and ours.keys() == golden.keys()
    differences = [abs(math.log(ours[key] / (1 - ours[key])) - logit) for key, logit in golden.items()]
    assert max(differences) < 1e-3 and np.median(differences) < 1e-5


def assert_tags_equal_table(output, rows):
    expected = defaultdict(list)
    for row in rows:
        if row["read_pos"] != ".":
            expected[row["read_id"]].append(
                (int(row["read_pos"]), min(int(256 * float(row["probability"])), 255))
            )
    assert {record.query_name: decoded(record) for record in output if decoded(record)} == expected
    assert all(record.get_tag("MM").startswith("C+m?") for record in output)
    assert all(record.get_tag("MN") == record.query_length for record in output)


def test_the_r10_table_equals_the_authors(call, shared, golden_rockfish):
    inputs = shared / WGA / "reads.blow5", shared / WGA / "moves_rebuilt.bam", golden_rockfish("r10")
    output, rows, _ = call(*inputs, "--precision", "float32")
    assert_equals_golden(
        rows, shared / "golden/rockfish/r10_wga_calls.tsv", ["read_id", "read_pos"], ["read_id", "pos"]
    )
    assert_tags_equal_table(output, rows)
    exact, rounded = (
        np.array([float(row["probability"]) for row in each]) for each in (rows, call(*inputs)[1])
    )
    assert np.abs(exact - rounded).mean() < 0.01
    assert ((exact > 0.5) != (rounded > 0.5)).mean() < 0.005


def test_the_r9_table_equals_the_authors_and_the_tags_on_both_strands(call, shared, anchored):
    output, rows, messages = call(*anchored)
    columns = ["read_id", "contig", "strand"]
    assert_equals_golden(
        rows, shared / "golden/rockfish/r9_wga_calls.tsv", [*columns, "ref_pos"], [*columns, "pos"]
    )
    assert_tags_equal_table(output, rows)
    assert {record.is_reverse for record in output} == {False, True}
    assert f"({sum(row['read_pos'] == '.' for row in rows)} lack the base" in messages
    for record, original in zip(output, records(anchored[1]), strict=True):
        assert record.to_string().startswith(original.to_string() + "\tMM:Z:")
        placed = dict(record.get_aligned_pairs())
        on_reference = {
            str(placed[position])
            for position, _ in record.modified_bases.get(("C", int(record.is_reverse), "m"), [])
        }
        assert on_reference == {
            row["ref_pos"] for row in rows if row["read_id"] == record.query_name and row["read_pos"] != "."
        }


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_region_gives_its_own_part_of_the_whole(call, anchored, tmp_path, is_indexed):
    _, everything, _ = call(*anchored)
    bam = tmp_path / "copy.bam"
    bam.write_bytes(anchored[1].read_bytes())
    if is_indexed:
        pysam.index(str(bam))
    output, rows, _ = call(anchored[0], bam, *anchored[2:], "--region", "ctg5:75-1,000")
    expected = [
        row["ref_pos"] for row in everything if row["contig"] == "ctg5" and 74 <= int(row["ref_pos"]) < 1000
    ]
    assert [row["ref_pos"] for row in rows] == expected and "74" in expected
    assert [record.reference_name for record in output] == ["ctg5"]


@pytest.mark.parametrize(
    ("reads", "bam"),
    [
        ("research_only/r10_4khz_remora_5mc", "research_only/r10_4khz_remora_5mc/mod_mappings.bam"),
        ("research_only/r10_duplex_remora", "research_only/r10_duplex_remora/simplex_reads_mapped.bam"),
        *(("nanopore/r10_4khz_hg002_moves", f"nanopore/r10_4khz_hg002_moves/{name}")
          for name in ("buttery_eel.sam", "slow5-dorado.sam", "guppy_two_reads.bam", "signal_r10.guppy.bam")),
        ("nanopore/r9_human_moves", "nanopore/r9_human_moves/moves.bam"),
    ],
)  # fmt: skip
def test_every_real_basecallers_moves_are_accepted(call, shared, tiny_rockfish, reads, bam):
    output, rows, messages = call(
        shared / "data" / reads, shared / "data" / bam, tiny_rockfish, "--chemistry", "r9.4.1"
    )
    assert " 0 left uncalled" in messages
    assert_tags_equal_table(output, rows)


def test_our_own_basecalls_suit_our_models_but_not_the_authors(
    call, command, refused, shared, bonito, tiny_rockfish, golden_rockfish, tmp_path
):
    reads, bam = shared / "data/nanopore/r9_human_rfc1", tmp_path / "calls.bam"
    command("basecall", reads, "--model", bonito("0.2.3"), "--max-reads", 1, "-o", bam)
    assert_tags_equal_table(*call(reads, bam, tiny_rockfish)[:2])
    refused(
        "stride 3, but the model was trained on stride 5",
        "call-methylation",
        reads,
        "--bam",
        bam,
        "--model",
        golden_rockfish("r9"),
    )


def test_every_record_is_kept_in_order_and_those_that_cannot_be_called_are_counted(
    call, run_files, tiny_rockfish, tmp_path
):
    def changed(number, flag=4, name=None, **tags):
        record = unaligned_record(HEADER, number, PAIRS[number % 4][1])
        record.flag, record.query_name = flag, name or record.query_name
        for key, value in tags.items():
            record.set_tag(key, value)
        return record

    trimmed = changed(1)
    trimmed.query_sequence = trimmed.query_sequence[10:]
    spliced_aligner = changed(2, ts=None)
    spliced_aligner.set_tags([("ts", "+", "A"), *spliced_aligner.get_tags(), ("ts", 40, "i")])
    uncalled = {
        "secondary or supplementary: 2": [changed(0, 260), changed(0, 2052)],
        "duplex: 1": [changed(0, name="a;b", dx=1, mv=None)],
        "no move table: 1": [changed(1, mv=None)],
        "not in the signal files: 1": [changed(5)],
        "moves disagree with the sequence: 1": [trimmed],
        "moves disagree with the signal: 2": [changed(1, ts=50, ns=None), changed(1, ns=1000)],
        "trimmed, but no ts tag: 1": [changed(1, ts=None, ns=None)],
        "split read without its offset: 1": [changed(1, name="child", pi=str(uuid.UUID(int=1)))],
    }
    inputs = [
        changed(3, HP=2),
        *(record for group in uncalled.values() for record in group),
        spliced_aligner,
        changed(0),
    ]
    output, rows, messages = call(run_files[0], write_bam(tmp_path / "mixed.bam", inputs), tiny_rockfish)
    assert [record.to_string().partition("\tMM:Z")[0] for record in output] == [
        record.to_string() for record in inputs
    ]
    assert [record.has_tag("MM") for record in output] == [True] + [False] * 10 + [True, True]
    assert [reason for reason in uncalled if reason not in messages] == []
    assert [(line["ID"], line.get("PP")) for line in output[0].header["PG"]] == [
        ("hf-genome", None),
        ("hf-genome.1", "hf-genome"),
    ]
    plain = {
        (row["read_id"], row["read_pos"]): float(row["probability"])
        for row in call(*run_files, tiny_rockfish)[1]
    }
    assert [float(row["probability"]) for row in rows] == pytest.approx(
        [plain[row["read_id"], row["read_pos"]] for row in rows], abs=0.01
    )


def test_split_reads_get_the_calls_of_whole_ones_and_keep_their_barcode(
    call, run_files, tiny_rockfish, tmp_path
):
    (tmp_path / "barcode09").mkdir()
    parent = write_pod5(
        tmp_path / "barcode09/parent.pod5", [np.concatenate([signal for signal, _ in PAIRS])], first_id=99
    )
    children, offset = records(run_files[1]), 0
    for child, (signal, _) in zip(children, PAIRS, strict=True):
        child.set_tag("pi", str(uuid.UUID(int=99)))
        child.set_tag("sp", offset)
        offset += len(signal)
    output, rows, _ = call(parent, write_bam(tmp_path / "split.bam", children), tiny_rockfish)
    assert rows == call(*run_files, tiny_rockfish)[1]
    assert {record.get_tag("BC") for record in output} == {"barcode09"}


def test_existing_calls_are_refused_kept_or_replaced_but_never_doubled(
    call, refused, run_files, tiny_rockfish, tmp_path
):
    tagged = records(run_files[1])
    for record, text, values in (
        (tagged[0], "C+mh?,0,1;A+a.,2;G-m?,0;N+m?,3;", [1, 2, 3, 4, 5, 6, 7]),
        (tagged[1], "A+a,1;", [6]),
        (tagged[2], "A+a,1,1;", [7]),
    ):
        record.set_tag("MM" if record is tagged[0] else "Mm", text)
        record.set_tag("ML" if record is tagged[0] else "Ml", array.array("B", values))
    inputs, adenine = (run_files[0], write_bam(tmp_path / "tagged.bam", tagged), tiny_rockfish), ("A", 0, "a")
    refused(
        "--existing-tags replace", "call-methylation", inputs[0], "--bam", inputs[1], "--model", inputs[2]
    )

    fresh = [[position for position, _ in decoded(record)] for record in call(*run_files, tiny_rockfish)[0]]
    kept, _, messages = call(*inputs, "--existing-tags", "keep")
    assert "already has calls: 1" in messages and "malformed modification tags: 1" in messages
    assert [kept[number].to_string() for number in (0, 2)] == [
        tagged[number].to_string() for number in (0, 2)
    ]
    assert decoded(kept[1], adenine) == decoded(tagged[1], adenine) != [] and not kept[1].has_tag("Mm")
    replaced, _, _ = call(*inputs, "--existing-tags", "replace")
    assert [[position for position, _ in decoded(record)] for record in replaced] == fresh
    assert replaced[0].modified_bases_forward.keys() == {adenine, ("C", 0, "m")}
    assert decoded(replaced[0], adenine) == decoded(tagged[0], adenine)


def test_odd_records_and_headers_do_not_end_the_run(call, run_files, tiny_rockfish, tmp_path):
    header = pysam.AlignmentHeader.from_text("@SQ\tSN:contig\tLN:999\n@PG\tPN:no id\todd field\t\n")
    odd = [unaligned_record(header, number, read) for number, (_, read) in enumerate(PAIRS)]
    for record, cigar in (odd[0], "400S"), (odd[1], "10H390M"):
        record.flag, record.reference_id, record.reference_start, record.cigarstring = 0, 0, 5, cigar
    odd[1].query_sequence = odd[1].query_sequence[10:]
    odd[1].set_tag("MM", "A+a,0;")  # Written before the clip, as there is no MN.
    odd[1].set_tag("ML", array.array("B", [9]))
    odd[2].set_tag("ML", 5)
    odd[3].set_tag("mv", array.array("f", [5, 1]))
    output, _, messages = call(run_files[0], write_bam(tmp_path / "odd.bam", odd, header), tiny_rockfish)
    assert [record.has_tag("MN") for record in output] == [True, False, False, False]
    assert "stale or malformed modification tags: 2, no move table: 1" in messages
    messages = call(run_files[0], tmp_path / "odd.bam", tiny_rockfish, "--existing-tags", "replace")[2]
    assert "3 called" in messages


def test_calls_pile_up_where_the_table_puts_them(call, command, anchored, tmp_path):
    _, rows, _ = call(*anchored)
    pileup = [line.split("\t") for line in command("pileup", tmp_path / "out.bam").out.splitlines()]
    expected = {
        (row["contig"], row["ref_pos"], row["strand"], str(int(float(row["probability"]) >= 0.5)))
        for row in rows
        if row["read_pos"] != "."
    }
    assert {(fields[0], fields[1], fields[5], fields[11]) for fields in pileup} == expected


def test_another_modification_is_written_under_its_own_code(call, run_files, tmp_path):
    for part in tiny_model(), RockfishFeatureExtractor(motif="TAC", motif_offset=1, modification_code="a"):
        part.save_pretrained(tmp_path / "6ma")
    output, rows, _ = call(*run_files, tmp_path / "6ma", "--max-reads", 1)
    [record] = output
    assert [position for position, _ in decoded(record, ("A", 0, "a"))] == [
        int(row["read_pos"]) for row in rows
    ]
    assert {record.query_sequence[int(row["read_pos"]) - 1 :][:3] for row in rows} == {"TAC"}


def test_a_read_without_sites_says_that_it_was_looked_at(call, tiny_rockfish, tmp_path):
    output, _, _ = call(
        *write_run(tmp_path / "run", [simulated_read(99, 0, cpg_share=0), PAIRS[0]]), tiny_rockfish
    )
    assert (output[0].get_tag("MM"), len(output[0].get_tag("ML"))) == ("C+m?;", 0)


def test_mistakes_are_found_before_the_weights_are_loaded(
    refused, shared, anchored, run_files, golden_rockfish, tmp_path, monkeypatch
):
    monkeypatch.setattr(checkpoints, "load_model", None)
    reads, aligned, r9, _, reference, *_ = anchored
    (tmp_path / "other.fa").write_text(">other\nACGT\n")
    shifted = (f">{name}\n{bases[1:]}A\n" for name, bases, _ in read_sequences(reference))
    (tmp_path / "shifted.fa").write_text("".join(shifted))
    stale = [(signal, dataclasses.replace(read, sequence=read.sequence[5:])) for signal, read in PAIRS]
    rfc1 = shared / "data/nanopore/r9_human_rfc1"
    for message, signal, bam, *options in [
        ("no move table.*--emit-moves", rfc1, rfc1 / "basecalls_hg38.sam"),
        ("not in the signal files.*called from", rfc1, aligned),
        (r"400 moves, 395 bases.*trimmed", *write_run(tmp_path / "stale", stale)),
        (r"the reads are R10\.4\.1", reads, aligned, "--reference", reference),
        ("stride 6", *write_run(tmp_path / "six", [simulated_read(300, 0, stride=6)])),
        ("lacks contigs ctg0", reads, aligned, "--reference", tmp_path / "other.fa"),
        ("aligned bases match it", reads, aligned, "--reference", tmp_path / "shifted.fa"),
        ("is not aligned", *run_files, "--reference", reference),
        ("no contig 'chr1'", reads, aligned, "--region", "chr1:1-5"),
        ("must end in .bam or .sam", *run_files, "-o", tmp_path / "out.bed"),
        ("already an input", *run_files, "-o", run_files[1]),
    ]:
        refused(message, "call-methylation", signal, "--bam", bam, "--model", r9, *options)


def test_the_pipeline_gives_the_commands_calls_from_files_or_from_memory(call, run_files, tiny_rockfish):
    rows, methylation = (
        call(*run_files, tiny_rockfish)[1],
        pipeline("methylation-calling", model=str(tiny_rockfish)),
    )
    in_memory = [
        {"read_id": raw.read_id, "signal": raw.signal, **vars(read)}
        for raw, (_, read) in zip(read_signals(run_files[0]), PAIRS, strict=True)
    ]
    expected = [(row["read_id"], int(row["read_pos"]), np.float32(row["probability"])) for row in rows]
    for results in methylation(run_files[0], bam=str(run_files[1])), methylation(in_memory):
        found = [
            (one["read_id"], *site)
            for one in results
            for site in zip(one["read_pos"], one["probability"], strict=True)
        ]
        assert found == expected
    assert methylation(in_memory[0] | {"sequence": "ACGT"})["skipped"] == "moves disagree with the sequence"
