import csv
import itertools

import numpy as np
import pysam
import pytest
import torch
from transformers import AutoTokenizer, pipeline

from hf_genome import (
    DnaBertForMaskedLM,
    DnaBertForPreTraining,
    DnaBertForSequenceClassification,
    DnaBertForTokenClassification,
    DnaBertModel,
    SequenceScorer,
)
from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError
from hf_genome.models.dnabert.tokenization import hide_base
from tests.models.dnabert.networks import random_dna, saved, tiny_dnabert

EXACT = "--precision", "float32"
K = 3
BASES = random_dna(100) + "GTCACACAGT" + random_dna(90, 1) + "NNNNNCNN" + random_dna(92, 2)


def other(base):
    return "CGTA"["ACGT".index(base)]


def snv(position):
    return position, BASES[position - 1], other(BASES[position - 1])


@pytest.fixture
def genome(tmp_path):
    path = tmp_path / "genome.fa"
    path.write_text(f">chr1\n{BASES[:50].lower()}{BASES[50:]}\n>chr2\n{reverse_complement(BASES)}\n")
    return path


@pytest.fixture
def vcf(tmp_path):
    def write(*variants):
        rows = (own if len(own) == 4 else ("chr1", *own) for own in variants)
        text = "".join(f"{contig}\t{at}\t.\t{ref}\t{alt}\t.\t.\t.\n" for contig, at, ref, alt in rows)
        (path := tmp_path / "in.vcf").write_text(f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n{text}")
        return path

    return write


@pytest.fixture
def rows(command, vcf, genome):
    def run(model, variants, *flags):
        out = command("variants", vcf(*variants), "--reference", genome, "--model", model, *EXACT, *flags).out
        return list(csv.DictReader(out.splitlines(), delimiter="\t"))

    return run


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    return saved(tiny_dnabert(DnaBertForPreTraining), tmp_path_factory.mktemp("masked"))


def column(rows, name="score"):
    return np.array([float(row[name]) for row in rows])


def oracle(folder):
    """A base's log-probabilities, by the tokenizer and the plain model."""
    model, tokenizer = DnaBertForMaskedLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)

    def one_strand(bases, at):
        logits = model(**tokenizer(hide_base(bases, at, K), return_tensors="pt")).logits[0].detach()
        starts, texts = range(at - K + 1, at + 1), [bases[:at] + base + bases[at + 1 :] for base in "ACGT"]
        spelt = [[logits[1 + own, tokenizer.vocab[text[own : own + K]]] for own in starts] for text in texts]
        return torch.tensor(spelt).mean(1)

    def expected(bases, at, both_strands=True):
        logits = one_strand(bases, at)
        if both_strands:
            logits = (logits + one_strand(reverse_complement(bases), len(bases) - 1 - at).flip(0)) / 2
        return dict(zip("ACGT", logits.log_softmax(0).tolist(), strict=True))

    return expected


@pytest.mark.parametrize("both_strands", [True, False])
def test_an_snv_is_the_log_ratio_of_alt_to_ref(rows, masked, both_strands):
    ref = BASES[39]
    alts = [base for base in "ACGT" if base != ref]
    found = rows(
        masked, [(40, ref, ",".join(alts))], "--window", 41, *["--forward-strand"] * (not both_strands)
    )
    expected = oracle(masked)(BASES[19:60], 20, both_strands)
    assert [row["alt"] for row in found] == alts
    np.testing.assert_allclose(column(found), [expected[alt] - expected[ref] for alt in alts], atol=1e-4)


def test_an_indel_is_the_pseudo_likelihood_ratio_however_it_is_spelt(rows, masked):
    deletions = [(102, "TCA", "T"), (106, "ACA", "A"), (107, "CAG", "G"), (101, "GTCACACAGT", "GTCACAGT")]
    deletions.append(("chr2", len(BASES) - 108, "CTG", "C"))
    left, right, expected = BASES[85:102], BASES[108:125], oracle(masked)
    ref, alt = (
        [expected(bases, at)[bases[at]] for at in range(len(left) - 6, len(bases) - len(right) + 6)]
        for bases in (left + "CACACA" + right, left + "CACA" + right)
    )
    score = (np.mean(alt) - np.mean(ref)) * len(alt)
    assert abs(score) > 0.01
    np.testing.assert_allclose(column(rows(masked, deletions, "--window", 41)), score, atol=1e-3)


def test_length_alone_costs_nothing(rows, tmp_path):
    model = tiny_dnabert(DnaBertForMaskedLM)
    torch.nn.init.zeros_(model.cls.predictions.transform.LayerNorm.weight)  # Every base is then as likely.
    variants = [(60, BASES[59], BASES[59] + random_dna(40, 5)), (60, BASES[59:80], BASES[59])]
    np.testing.assert_allclose(column(rows(saved(model, tmp_path / "flat"), variants)), 0, atol=1e-5)


def test_scores_are_the_same_from_the_other_strand_up_to_ends_and_gaps(rows, masked):
    variants = [snv(1), snv(2), snv(200), snv(300), (1, BASES[:3], BASES[2]), (30, BASES[29:32], "TTT")]
    variants.append((150, BASES[149], BASES[149] + random_dna(35, 7)))
    mirrored = [
        ("chr2", len(BASES) + 2 - at - len(ref), reverse_complement(ref), reverse_complement(alt))
        for at, ref, alt in variants
    ]
    ours, theirs = column(rows(masked, variants + mirrored)).reshape(2, -1)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_every_alt_gets_a_row_in_order(rows, masked, caplog):
    base = BASES[19]
    statuses = {
        (20, base, "<DEL>"): "symbolic",
        (20, "N", "<INS>"): "symbolic",
        (20, base, f"{base}[chr2:5["): "breakend",
        (20, base, f".{base}"): "breakend",
        (20, base, "*"): "spanning_deletion",
        (20, base, "."): "no_alt",
        (20, base, base): "same_as_ref",
        (20, base, "N"): "unknown_base",
        (202, "N", "A"): "unknown_base",
        (202, "C", "A"): "ref_mismatch",
        (206, "C", "A"): "no_context",
        (20, base, base + "GA" * 40): "too_long",
        (20, other(base), base): "ref_mismatch",
        (301, "A", "C"): "outside_contig",
        (0, "A", "C"): "outside_contig",
        ("chrUn", 5, "A", "C"): "absent_contig",
        (20, base.lower(), other(base).lower()): "scored",
    }
    found = rows(masked, list(statuses), "--max-mismatch-share", 1)
    assert [row["status"] for row in found] == list(statuses.values())
    assert [row["score"] != "." for row in found] == [own == "scored" for own in statuses.values()]
    assert "line 11 has REF 'C' at chr1:202, but the genome has 'N'. It is left unscored." in caplog.text


@pytest.mark.parametrize(
    ("settings", "endings"),
    [
        ({"num_labels": 2}, {1: ""}),
        ({"num_labels": 1}, {0: ""}),
        ({"id2label": dict(enumerate("abc"))}, {0: "_a", 1: "_b", 2: "_c"}),
        (
            {"id2label": dict(enumerate("ab")), "problem_type": "multi_label_classification"},
            {0: "_a", 1: "_b"},
        ),
    ],
)
def test_a_fine_tuned_model_compares_centred_windows(rows, tmp_path, settings, endings):
    model = saved(
        tiny_dnabert(DnaBertForSequenceClassification, trained_bases=21, **settings), tmp_path / "m"
    )
    scorer, alt = SequenceScorer.from_pretrained(model, precision="float32"), other(BASES[59])
    found = rows(model, [snv(60), (102, "TCA", "T")]) + rows(model, [snv(60)], "--window", 101)
    refs = [BASES[49:70], BASES[94:115], BASES[9:110]]
    alts = [
        BASES[49:59] + alt + BASES[60:70],
        BASES[93:102] + BASES[104:116],
        BASES[9:59] + alt + BASES[60:110],
    ]
    for own, ending in endings.items():
        values = np.stack(list(scorer.predict(refs + alts)))[:, own].reshape(2, -1)
        scale = values if settings.get("num_labels") == 1 else np.log(values / (1 - values))
        np.testing.assert_allclose(column(found, f"score{ending}"), scale[1] - scale[0], atol=1e-4)
        np.testing.assert_allclose(column(found, f"ref_value{ending}"), values[0], atol=1e-4)
        np.testing.assert_allclose(column(found, f"alt_value{ending}"), values[1], atol=1e-4)


def test_mistakes_are_named_and_leave_nothing(refused, vcf, genome, masked, tmp_path):
    def check(message, variants, model=masked, *flags):
        path = vcf(*variants)
        refused(
            message,
            "variants",
            path,
            "--reference",
            genome,
            "--model",
            model,
            "-o",
            tmp_path / "o.tsv",
            *flags,
        )

    check("line 2 is on contig 1, which the genome lacks; it has chr1 for 1", [("1", *snv(5))])
    check("line 3 has REF at 400, past the end of chr1", [snv(5), (400, "A", "C")])
    check("line 3 has REF .* Give the FASTA that the variants", [snv(5), (9, other(BASES[8]), "A")])
    check("no allele can be scored: 1 unscored .symbolic: 1", [(5, BASES[4], "<DEL>")])
    check("--window must be from 13 to 64", [snv(5)], masked, "--window", 100)
    for message, model_class in {
        "Give that length with --window": DnaBertForSequenceClassification,
        "labels each base": DnaBertForTokenClassification,
        "has no head": DnaBertModel,
    }.items():
        check(message, [snv(5)], saved(tiny_dnabert(model_class), tmp_path / model_class.__name__))
    refused("already an input", "variants", vcf(snv(5)), "--reference", genome, "-o", tmp_path / "in.vcf")


def test_the_table_the_vcf_and_the_pipeline_agree_on_real_variants(command, masked, shared, tmp_path):
    folder, source = shared / "data/dna/chm13_mhc", tmp_path / "in.vcf"
    with pysam.VariantFile(folder / "variants.vcf.gz") as variants:
        source.write_text(str(variants.header) + "".join(map(str, itertools.islice(variants, 25))))
    flags = "--reference", folder / "genome.fa.gz", "--model", masked, *EXACT
    table = list(csv.DictReader(command("variants", source, *flags).out.splitlines(), delimiter="\t"))
    scores = [None if row["score"] == "." else float(row["score"]) for row in table]
    assert len(scores) > 25 and scores.count(None) < 5

    command("variants", source, *flags, "-o", tmp_path / "once.vcf")
    command("variants", tmp_path / "once.vcf", *flags, "-o", out := tmp_path / "twice.vcf.gz")
    pysam.tabix_index(str(out), preset="vcf")
    with pysam.VariantFile(out) as written, pysam.VariantFile(source) as given:
        found = []
        for record, original in zip(written.fetch("MHC"), given, strict=True):
            found += record.info.pop("DNABERT", [None] * len(record.alts))
            assert str(record) == str(original)
    assert found == pytest.approx(scores, abs=1e-5)

    score = pipeline("variant-effect", masked, reference=folder / "genome.fa.gz", precision="float32")
    results = list(score(source))
    assert list(results[0]) == list(table[0])
    assert [row["score"] for row in results] == pytest.approx(scores, abs=1e-5)
    assert score(results[3]) == pytest.approx(results[3], abs=1e-4)


def test_the_pipeline_keeps_a_classifiers_head_and_checks_its_input(genome, rows, tmp_path):
    model = saved(tiny_dnabert(DnaBertForSequenceClassification), tmp_path / "model")
    score = pipeline("variant-effect", model, window=21, precision="float32")
    variant = dict(zip(("chrom", "pos", "ref", "alt"), ("chr1", *snv(60)), strict=True))
    [row] = score([variant], reference=genome)
    assert row["score"] == pytest.approx(column(rows(model, [snv(60)], "--window", 21))[0], abs=1e-5)
    with pytest.raises(InputError, match="reference=FASTA"):
        score(variant)
    for message, change in {
        "variant 1 has REF": {"ref": variant["alt"]},
        'one "alt"': {"alt": "A,C"},
    }.items():
        with pytest.raises(InputError, match=message):
            score(variant | change, reference=genome)


def test_several_scores_share_an_info_field(command, vcf, genome, tmp_path):
    names = {0: 'a "b"', 1: "c\nd", 2: "e"}
    model = saved(tiny_dnabert(DnaBertForSequenceClassification, id2label=names), tmp_path / "model")
    source, out = vcf((60, BASES[59], f"*,{other(BASES[59])}")), tmp_path / "out.vcf"
    command("variants", source, "--reference", genome, "--model", model, "--window", 21, "-o", out)
    with pysam.VariantFile(out) as written:
        [(missing, scores)] = (record.info["DNABERT"] for record in written)
    assert missing in (".", None) and len(list(map(float, scores.split("|")))) == 3
