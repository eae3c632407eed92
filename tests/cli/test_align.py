import pysam

from hf_genome.io.alignments import read_records
from tests.analysis.methylation.samples import write_genome
from tests.analysis.noisy_reads import random_bases
from tests.analysis.pileup.modbams import sam_line, write_modbam
from tests.cli.test_plot import EXAMPLES


def test_reads_find_their_place_and_keep_their_tags(command, refused, tmp_path):
    truth, lines = list(read_records(EXAMPLES / "truth.bam"))[:8], []
    for record in truth:
        tags = [tag for tag in record.to_string().split("\t")[11:] if not tag.startswith("MN")]
        fields = [record.query_name, 4, "*", 0, 0, "*", "*", 0, 0, record.get_forward_sequence(), "*"]
        lines.append("\t".join(map(str, [*fields, "ts:A:+", *tags, "HP:i:2", "de:f:0.5"])))
    groups = [line for line in str(truth[0].header).splitlines() if line.startswith("@RG")]
    (sam := tmp_path / "calls.sam").write_text("\n".join([*groups, *lines, ""]))
    options = "--reference", EXAMPLES / "genome.fa", "-o", tmp_path / "aligned.bam"
    assert "8 mapped. 8 have move tables and 8 have mod" in command("align", sam, *options).err

    aligned = list(read_records(tmp_path / "aligned.bam"))
    assert {record.is_reverse for record in aligned} == {False, True}
    assert groups and set(groups) < set(str(aligned[0].header).splitlines())
    for record, true in zip(aligned, truth, strict=True):
        assert record.get_aligned_pairs(matches_only=True) == true.get_aligned_pairs(matches_only=True)
        assert record.modified_bases == true.modified_bases
        assert dict(record.get_tags()).items() >= dict(true.get_tags(), HP=2, MN=true.query_length).items()
        assert not record.has_tag("de")
    other = write_genome(tmp_path / "other.fa", {"other": random_bases(500)})
    refused("none of the 8 reads maps", "align", sam, "--reference", other, "-o", tmp_path / "other.bam")


def test_an_earlier_alignment_leaves_no_copy_of_a_read_and_no_stale_calls(command, tmp_path):
    bases = random_bases(500)
    lines = [sam_line(bases, "C+m?,0;", [9], cigar="5H500M", flag=flag) for flag in (512, 2048)]
    options = "--reference", write_genome(tmp_path / "new.fa", {"new": bases}), "-o", tmp_path / "new.sam"
    assert (
        "0 have modification calls"
        in command("align", write_modbam(tmp_path / "old.bam", lines), *options).err
    )
    [record] = pysam.AlignmentFile(tmp_path / "new.sam")
    assert (record.flag, record.header.references, record.has_tag("ML")) == (512, ("new",), False)


def test_tags_of_every_type_survive_after_a_file_name_that_is_not_ascii(command, tmp_path):
    bases = random_bases(500)
    tags = ["fn:Z:échantillon.pod5", "ts:i:10", "dx:i:-1", "xi:i:4000000000", "xh:H:1AE3", "xa:A:c"]
    line = sam_line(bases, "C+m?,0;", [9], "ts:A:+", *tags, "sm:f:93.12345")
    old = write_modbam(tmp_path / "old.bam", [line])
    reference = write_genome(tmp_path / "new.fa", {"new": bases})
    command("align", old, "--reference", reference, "-o", tmp_path / "new.bam")
    [before], [after] = read_records(old), read_records(tmp_path / "new.bam")
    assert set(tags) < set(after.to_string().split("\t"))
    assert after.get_tag("sm") == before.get_tag("sm")
    assert after.modified_bases == before.modified_bases
