import dataclasses
import datetime
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pysam
import pytest

from hf_genome.dna import reverse_complement
from hf_genome.io.basecall_writers import basecall_writer
from hf_genome.io.dorado_tags import Provenance
from hf_genome.io.reference import Reference
from hf_genome.io.sequences import read_sequences
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.normalise import Scaling
from hf_genome.signals.read import ReadInfo, RunInfo

RUN = RunInfo(
    "run", 4000, sample_id="a\tb\n@CO\té", start_time=datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
)
PROVENANCE = Provenance("model", "a model", "hf-genome basecall 'x\ty'", [(RUN, ""), (RUN, "barcode07")])
GENOME = "".join(np.random.default_rng(0).choice(list("ACGT"), 9000))


def make_call(name, sequence, barcode=""):
    info = ReadInfo(
        name, Path("my\treads.pod5"), RUN, barcode, channel=12, mux=3, read_number=9, start_sample=6000
    )
    qualities = (np.arange(len(sequence)) % 40 + 1).astype(np.uint8)
    moves = np.tile(np.array([1, 0], np.uint8), len(sequence))
    return Basecall(info, 6 * len(sequence) + 2, 3, Scaling(90.5, 12.25), "", sequence, qualities, moves)


CALLS = [
    make_call("forward", "TTTTT" + GENOME[100:600] + GENOME[603:1100], "barcode07"),
    make_call("reverse", reverse_complement(GENOME[2000:3000]) + "A" * 30),
    make_call("chimera", GENOME[7000:8500] + reverse_complement(GENOME[4000:4800])),
    make_call("unmapped read\n", "AC" * 20),
]


def write(path, reference=None):
    with basecall_writer(path, PROVENANCE, reference.contigs if reference else {}) as write_call:
        for call in CALLS:
            write_call(call, reference.align(call.sequence) if reference else ())
    return path


@pytest.fixture
def genome(tmp_path):
    (tmp_path / "genome.fa").write_text(f">chromosome\n{GENOME}\n")
    return tmp_path / "genome.fa"


@pytest.mark.parametrize(
    "ending", ["fastq", "fq.gz", "fasta", "fa.gz", "sam", "bam", "aligned.sam", "aligned.bam"]
)
def test_every_format_holds_the_same_reads(tmp_path, genome, ending):
    path = write(tmp_path / f"calls.{ending}", Reference(genome) if "aligned" in ending else None)
    records = list(read_sequences(path))
    assert [record.name for record in records] == ["forward", "reverse", "chimera", "unmapped_read_"]
    assert [record.sequence for record in records] == [call.sequence for call in CALLS]
    if ending not in ("fasta", "fa.gz"):
        assert [record.qualities.tolist() for record in records] == [
            call.qualities.tolist() for call in CALLS
        ]


def test_tags_and_read_groups_are_dorados(tmp_path):
    with pysam.AlignmentFile(write(tmp_path / "calls.bam"), check_sq=False) as bam:
        header, tags = bam.header.to_dict(), dict(next(bam).get_tags())
    assert list(tags.pop("mv")) == [3] + [1, 0] * 1002
    assert tags == {
        **{
            "qs": pytest.approx(10.2, abs=0.2),
            "du": pytest.approx(1.5035),
            "ns": 6014,
            "ts": 0,
            "mx": 3,
            "ch": 12,
        },
        **{"st": "2020-01-01T00:00:01.500+00:00", "rn": 9, "fn": r"my\treads.pod5", "sm": 90.5, "sd": 12.25},
        **{"sv": "med_mad", "dx": 0, "RG": "run_model_barcode07", "BC": "barcode07"},
    }
    assert "CO" not in header
    samples = [(group["ID"], group["SM"]) for group in header["RG"]]
    assert samples == [("run_model", r"a\tb\n@CO\t\xe9"), ("run_model_barcode07", "barcode07")]
    assert header["RG"][0]["DS"] == "basecall_model=model runid=run"


def test_alignments_are_placed_and_soft_clipped(tmp_path, genome):
    records = list(pysam.AlignmentFile(write(tmp_path / "calls.bam", Reference(genome))))
    assert [record.flag for record in records] == [0, 16, 0, 2064, 4]
    starts = [record.reference_start for record in records[:4]]
    assert starts == pytest.approx([100, 2000, 7000, 4000], abs=5)
    assert all(sum(record.get_tag("mv")[1:]) == record.query_length for record in records)
    assert records[2].get_tag("SA") == f"chromosome,{starts[3] + 1},-,{records[3].cigarstring},60,0;"


def test_samtools_accepts_the_output_and_agrees_with_its_edit_tags(tmp_path, genome):
    def samtools(*arguments):
        if shutil.which("samtools") is None:  # pysam holds a copy.
            return getattr(pysam, arguments[0].replace("import", "fqimport"))(*map(str, arguments[1:]))
        result = subprocess.run(["samtools", *arguments], capture_output=True, text=True, check=True)
        assert "different" not in result.stderr
        return result.stdout

    aligned, unaligned = write(tmp_path / "aligned.bam", Reference(genome)), write(tmp_path / "unaligned.bam")
    samtools("quickcheck", aligned)
    samtools("quickcheck", "-u", unaligned)
    samtools("sort", "-o", tmp_path / "sorted.bam", aligned)
    samtools("index", tmp_path / "sorted.bam")
    assert samtools("calmd", "--no-PG", aligned, genome) == samtools("view", "--no-PG", "-h", aligned)
    samtools("import", "-T", "*", "-o", tmp_path / "imported.sam", write(tmp_path / "calls.fastq"))
    assert "\tRG:Z:run_model_barcode07" in (tmp_path / "imported.sam").read_text()


def test_impossible_numbers_lose_their_tag_and_not_the_read(tmp_path):
    call = make_call("read", "ACGT")
    call.info = dataclasses.replace(call.info, read_number=2**40, start_sample=2**64 - 5)
    with basecall_writer(tmp_path / "calls.bam", PROVENANCE, {}) as write_call:
        write_call(call, ())
    [record] = pysam.AlignmentFile(tmp_path / "calls.bam", check_sq=False)
    assert [record.has_tag(name) for name in ("rn", "st", "ch")] == [False, False, True]
