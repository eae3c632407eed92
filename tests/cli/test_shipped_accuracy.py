"""The shipped models on real reads. The limits lie just beyond the figures in their cards."""

import json

import pytest

from benchmarks.shipped_accuracy import against_deepmod2, false_positive_rate, read_table


def test_bases_and_false_positives_on_lambda(command, shared, tmp_path):
    reads, bam, table = shared / "data/nanopore/r9_lambda", tmp_path / "calls.bam", tmp_path / "calls.tsv"
    reference = "--reference", reads / "reference.fa"
    command("basecall", reads, *reference, "-o", bam)
    figures = json.loads(command("evaluate", "basecalls", bam, *reference, "--json").out)
    assert figures["mapped_reads"] >= 48 and figures["median_identity"] >= 0.88
    assert abs(figures["median_quality_gap"]) < 0.5
    for options, limit in (reference, 0.03), ((), 0.05):
        outputs = "-o", tmp_path / "out.bam", "--tsv", table
        command("call-methylation", reads, "--bam", bam, "--model", "rockfish-tiny", *outputs, *options)
        assert 0 < false_positive_rate(read_table(table)) < limit


@pytest.mark.parametrize(
    "model", [pytest.param("rockfish-small", marks=pytest.mark.needs_16_bits), "rockfish-tiny"]
)
def test_agreement_with_deepmod2_on_guppys_moves(command, shared, tmp_path, model):
    reads, table = shared / "data/nanopore/r9_human_moves", tmp_path / "calls.tsv"
    outputs = "-o", tmp_path / "out.bam", "--tsv", table
    command(
        "call-methylation", reads / "reads.pod5", "--bam", reads / "moves.bam", "--model", model, *outputs
    )
    golden = shared / "golden/deepmod2/r9_human_moves.calls.tsv.gz"
    sites, auc, recall, false_positives = against_deepmod2(read_table(table), golden)
    assert sites > 12_000 and auc > 0.925 and recall > 0.71 and false_positives < 0.035
