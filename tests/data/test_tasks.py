import numpy as np
import pytest

from hf_genome.data.labelled import TextRows, read_file
from hf_genome.data.task_choice import are_peaks, choose_task
from hf_genome.errors import InputError
from hf_genome.io.genome import Genome
from hf_genome.io.sequence_tables import Columns


def rows(*cells, bases=8, **columns):
    columns = columns or {"label": list(cells)}
    count = len(next(iter(columns.values())))
    return TextRows("in.csv", list(range(2, count + 2)), ["A" * bases] * count, columns)


@pytest.mark.parametrize(
    ("text", "given", "kind", "names", "targets"),
    [
        (rows("1", "0.0", "0"), None, "binary", ["0", "1"], [1, 0, 0]),
        (rows("1", "-1"), None, "binary", ["-1", "1"], [1, 0]),
        (rows("TRUE", "False", "true"), None, "binary", ["False", "True"], [1, 0, 1]),
        (rows("enhancer", "negative"), None, "binary", ["negative", "enhancer"], [1, 0]),
        (rows("bound", "not_bound"), None, "binary", ["not_bound", "bound"], [1, 0]),
        (rows("2", "1", "3"), None, "multi-class", ["1", "2", "3"], [1, 0, 2]),
        (
            rows(*[str(n) for n in range(12)] * 2),
            None,
            "multi-class",
            [*map(str, range(12))],
            [*range(12)] * 2,
        ),
        (rows(*["a, weak", "b", "c"] * 2), None, "multi-class", ["a, weak", "b", "c"], [0, 1, 2] * 2),
        (rows("0", "10", "2"), "multi-class", "multi-class", ["0", "2", "10"], [0, 2, 1]),
        (rows("a;b", "b", ""), None, "multi-label", ["a", "b"], [[1, 1], [0, 1], [0, 0]]),
        (rows("['a', 'b']", "['a']", "[]"), None, "multi-label", ["a", "b"], [[1, 1], [1, 0], [0, 0]]),
        (rows("[1, 0]", "[1, 1]"), None, "multi-label", ["label_0", "label_1"], [[1, 0], [1, 1]]),
        (rows("1,0", "1,1"), "multi-label", "multi-label", ["label_0", "label_1"], [[1, 0], [1, 1]]),
        (rows(x=["1", "no"], y=["1.0", "TRUE"]), None, "multi-label", ["x", "y"], [[1, 1], [0, 1]]),
        (rows("0.5", "\N{MINUS SIGN}2", "1e1"), None, "regression", ["label"], [[0.5], [-2], [10]]),
        (rows("0,5", "-2,25"), None, "regression", ["label"], [[0.5], [-2.25]]),
        (rows("1,5", "2"), "regression", "regression", ["label"], [[1.5], [2]]),
        (
            rows("0.123456", "0.654321", "1.000001"),
            None,
            "regression",
            ["label"],
            [[0.123456], [0.654321], [1]],
        ),
        (rows(x=["1", "3"], y=["0.5", "0"]), None, "regression", ["x", "y"], [[1, 0.5], [3, 0]]),
        (rows("0.5 1", "2 3"), None, "regression", ["label_0", "label_1"], [[0.5, 1], [2, 3]]),
        (rows("0011", "0 1 -100 0", bases=4), None, "per-base", ["0", "1"], [[0, 0, 1, 1], [0, 1, -100, 0]]),
        (rows("[exon, intron, exon]", bases=3), None, "per-base", ["exon", "intron"], [[0, 1, 0]]),
    ],
)
def test_the_labels_tell_the_task(text, given, kind, names, targets):
    task = choose_task(text, given)
    assert (task.kind, task.names) == (kind, names)
    np.testing.assert_allclose(np.stack(task.targets(text)) * task.scale + task.mean, targets, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        (rows("0", "3", "7", "7", "40"), None, "classes or counts.*--task multi-class or regression"),
        (rows("1,0", "0,1"), None, "a number or a list"),
        (rows("1,500", "12,250"), "regression", "thousands or decimals"),
        (rows("Pos", "pos", "neg", "neg", "neg", "neg"), None, "'Pos' and 'pos'"),
        (rows(*[f"gene{n}" for n in range(9)]), None, "looks like ids"),
        (rows("1", "1"), None, "every label is the same"),
        (rows("1.5", "1.5"), "regression", "same in every row"),
        (rows("0", "1", "2"), "binary", "two classes"),
        (rows("0", "NA", "1"), None, "line 3 lacks a label"),
        (rows(*[f"{n}.5" for n in range(10)], "1.200 kb"), None, "line 12 has the label '1.200 kb'"),
        (rows("324.50", "1,048.93", "2,210.07"), None, "1,048.93 may be one number with grouped digits"),
        (rows("324,50", "1.048,93"), "regression", "1.048,93 may be one number with grouped digits"),
        (rows("0011", "0110", "011", bases=4), None, "line 4 has 3 labels for 4 bases"),
        (rows("0.1 0.2 0.3", bases=3), None, "must be classes"),
        (rows(x=["1", "0"], y=["1", "2"]), "multi-label", "line 3 has the label '2'"),
        (rows(species=["cat", "dog"], y=["1", "0"]), None, "--label_columns"),
    ],
)
def test_doubtful_labels_are_refused(text, given, message):
    with pytest.raises(InputError, match=message):
        choose_task(text, given).targets(text)


def test_a_class_that_training_lacks_is_named():
    with pytest.raises(InputError, match="line 3 has the label 'c'"):
        choose_task(rows("a", "b"), None).targets(rows("a", "c"))


def test_intervals_are_peaks_unless_their_names_are_labels(tmp_path):
    (tmp_path / "genome.fa").write_text(f">c\n{'ACGT' * 20}\n")
    genome = Genome(tmp_path / "genome.fa")

    def are(*ends):
        (tmp_path / "in.bed").write_text("".join(f"c\t0\t30\t{end}\n" for end in ends))
        return are_peaks(read_file(tmp_path / "in.bed", genome, Columns(labels=None)))

    assert are("", "") and are(".\t5", ".\t9") and are("CTCF", "CTCF") and are("p1", "p2", "p3")
    assert not (are("on", "off", "on") or are("0.1", "0.2", "0.3"))
    with pytest.raises(InputError, match="--label_columns score"):
        are(".\t0", ".\t1")
