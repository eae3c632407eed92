import gzip

import mappy
import pytest

from hf_genome.errors import InputError
from hf_genome.io.read_ids import read_id_list
from hf_genome.io.reference import Reference
from hf_genome.io.sequences import read_sequences

WAYS_OF_SAVING = {
    "clean": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "blank rows": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}
ways_of_saving = pytest.mark.parametrize("save", WAYS_OF_SAVING.values(), ids=WAYS_OF_SAVING)


def written(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    return tmp_path / "file"


@ways_of_saving
@pytest.mark.parametrize(
    "text",
    [
        "a-1\n  B-2\n",
        "\tread_id\n0\ta-1\n1\tb-2\n",
        "@a-1 runid=x\n@b-2 runid=x\n",
        "file name\tread_id\tchannel\nmy run.pod5\ta-1\t7\nmy run.pod5\tb-2\t8\n",
        'Chosen reads\n"n";"Read ID"\n1;"a-1"\n;\n2;"b-2"\n',
    ],
)
def test_read_id_lists(tmp_path, save, text):
    assert read_id_list(written(tmp_path, save(text))) == {"a-1", "b-2"}


@ways_of_saving
def test_fasta_and_fastq(tmp_path, save):
    fasta = read_sequences(written(tmp_path, save("My genome\n>one note\nacg\nT\n>empty\n>two\nNN\n")))
    assert [record[:2] for record in fasta] == [("one", "ACGT"), ("empty", ""), ("two", "NN")]
    fastq = read_sequences(
        written(tmp_path, save("@one x\nac\n+\n@+\n@empty\n\n+\n\n@two\nG\nT\n+two\n!\nI\n"))
    )
    expected = [("one", "AC", [31, 10]), ("empty", "", []), ("two", "GT", [0, 40])]
    assert [(name, bases, qualities.tolist()) for name, bases, qualities in fastq] == expected


@ways_of_saving
def test_references(tmp_path, save):
    assert Reference(written(tmp_path, save(">one note\nacgt\nNN\n>two\nACG\n"))).contigs == {
        "one": 6,
        "two": 3,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no sequences"),
        (b"@one\nACGT\n+\nII", "truncated"),
        (b"@one\nACGT\n", "truncated"),
        (gzip.compress(b">one\n" + b"ACGT\n" * 99)[:-9], "truncated"),
        (">one\nACGT\n".encode("utf-16"), "UTF-8"),
        (b">one\n1 ACGT\n", "line 2 has '1'"),
        (b">one\nACGT\n>one\nAC\n", "2 sequences are named 'one'"),
        (b">one\n>two\nACGT\n", "'one' has no bases"),
    ],
)
def test_bad_references_are_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        Reference(written(tmp_path, content))


def test_an_index_is_used_only_if_it_is_whole(tmp_path):
    index = tmp_path / "genome.mmi"
    mappy.Aligner(
        str(written(tmp_path, b">one\n" + b"ACGGTCATTGCA" * 25)), preset="map-ont", fn_idx_out=str(index)
    )
    assert Reference(index).contigs == {"one": 300}
    for missing in 4, 50_000:
        index.write_bytes(index.read_bytes()[:-missing])
        with pytest.raises(InputError, match="truncated"):
            Reference(index)
