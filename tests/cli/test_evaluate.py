import json
import math
import socket

import evaluate
import numpy as np
import pytest

import hf_genome
from hf_genome.cli.reports import write_report
from hf_genome.errors import InputError
from tests.analysis.methylation.samples import classified, correlated
from tests.analysis.noisy_reads import noisy_reads, random_bases, write_reference

GENOME = random_bases(1000)
READS = noisy_reads(GENOME, 6, 0.08) + noisy_reads(GENOME[:630], 5, 0.08, seed=1)


@pytest.fixture
def files(tmp_path):
    write_reference(tmp_path, GENOME)
    (tmp_path / "calls.fa").write_text("".join(f">{name}\n{bases}\n" for name, bases in READS))
    return tmp_path / "calls.fa", "--reference", tmp_path / "genome.fa"


@pytest.fixture
def load(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path_factory.getbasetemp() / "modules")
    for function in "getaddrinfo", "create_connection":
        monkeypatch.setattr(socket, function, lambda *_, **__: pytest.fail("used the network"))
    return lambda name: evaluate.load(hf_genome.metric(name), cache_dir=str(tmp_path / "cache"))


def test_consensus_says_when_its_rows_have_different_windows(command, files, caplog):
    arguments = "evaluate", "consensus", *files, "--coverage", "10, 3", "--coverage", "40,all"
    lines = list(map(str.split, command(*arguments, "--same-windows").out.splitlines()))
    assert ["coverages", "not", "reached", "40"] in lines
    assert [(line[0], line[2]) for line in lines[-3:]] == [("3", "3"), ("10", "3"), ("all", "3")]
    assert not caplog.text
    assert ["same", "windows", "no"] in map(str.split, command(*arguments).out.splitlines())
    assert "add --same-windows" in caplog.text


def test_consensus_refuses_bad_input(refused, files, tmp_path):
    arguments = "evaluate", "consensus", *files
    refused("'5x': give whole numbers", *arguments, "--coverage", "5x")
    refused("coverage 0: .* from 1 to", *arguments, "--coverage", "5,0")
    refused("already an input", *arguments, "-o", files[0])
    write_reference(tmp_path, random_bases(1000, 1))
    refused(r"calls\.fa: none of the 11 reads maps to .*genome\.fa", *arguments, "-o", tmp_path / "out.json")


def test_real_calls_gain_from_coverage(command, shared):
    folder = shared / "data/nanopore/r9_lambda"
    arguments = folder / "bonito_demo_basecalls.fastq.gz", "--reference", folder / "reference.fa", "--json"
    reads = json.loads(command("evaluate", "basecalls", *arguments).out)
    one, five, _ = json.loads(command("evaluate", "consensus", *arguments, "--coverage", "1,5").out)[
        "by_coverage"
    ]
    error_rate = sum(reads[f"{kind}_rate"] for kind in ("substitution", "insertion", "deletion"))
    assert 1 - one["identity"] == pytest.approx(error_rate, rel=0.15)
    assert five["identity"] > one["identity"] + 0.02  # Most of this weak model's errors are systematic.


def test_an_identity_near_one_is_not_shown_as_perfect(tmp_path):
    write_report({"identity": 0.99996}, tmp_path / "report.txt", as_json=False)
    assert (tmp_path / "report.txt").read_text().split() == ["identity", "0.999960"]


def test_identity_metrics_equal_the_commands(command, files, load):
    def figures(kind, *options):
        report = json.loads(command("evaluate", kind, *files, "--json", *options).out)
        del report["version"], report["command"]
        return report

    names, sequences = map(list, zip(*READS, strict=True))
    metric = load("read_identity")
    metric.add_batch(predictions=sequences[:-1])
    metric.add(prediction=sequences[-1].lower())
    assert metric.compute(reference=files[2]) == figures("basecalls")

    metric, inputs = load("consensus_identity"), {"predictions": sequences, "reference": str(files[2])}
    assert metric.compute(**inputs, names=names, seed=3) == figures("consensus", "--seed", 3)
    assert metric.compute(**inputs, coverages=[5])["by_coverage"][0]["identity"] > 0.98
    with pytest.raises(InputError, match="1 names for 11"):
        metric.compute(**inputs, names=["one"])


def test_perplexity_weighs_each_scored_base_alike(load):
    metric = load("perplexity")
    predictions = [[], np.log([np.nan, 1 / 2, 1 / 2, 1 / 2], dtype=np.float32), [math.log(1 / 32)]]
    assert metric.compute(predictions=predictions) == pytest.approx(
        {"perplexity": 4, "bits_per_base": 2, "bases": 4}
    )
    with pytest.raises(InputError, match="natural logarithms"):
        metric.compute(predictions=[[0.25, 0.25]])
    with pytest.raises(InputError, match="No base was scored"):
        load("perplexity").compute(predictions=[[math.nan]])


def test_methylation_metrics_equal_scikit_learn_and_scipy(load):
    random = np.random.default_rng(0)
    true = random.choice([0, 0.01, 0.3, 0.98, 0.99, 1], 300)
    called, pure = (true + random.normal(0, 0.3, 300)).clip(0, 1).round(1), (true <= 0.01) | (true >= 0.99)
    expected = classified(zip(called[pure], true[pure] > 0.5, strict=True))
    calls, sites = load("methylation_calls"), load("methylation_frequencies")
    assert calls.compute(predictions=called[pure], references=true[pure].round()) == pytest.approx(
        {"calls": pure.sum()} | expected
    )
    assert sites.compute(predictions=called, references=true) == pytest.approx(
        correlated(np.c_[called, true]) | {"pure_sites": pure.sum()} | expected
    )
    assert sites.compute(predictions=[0.1, 0.2, 0.9], references=[0.3] * 3)["pearson_r"] is None
    with pytest.raises(InputError, match="not percentages"):
        sites.compute(predictions=[0.5], references=[80])
    with pytest.raises(InputError, match="must be 0 or 1"):
        calls.compute(predictions=[0.5], references=[0.8])


def test_an_unknown_metric_lists_the_known_ones():
    with pytest.raises(InputError, match=r"consensus_identity, .*read_identity"):
        hf_genome.metric("identity")
