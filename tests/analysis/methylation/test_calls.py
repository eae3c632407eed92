import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.analysis.methylation.calls import CallReader
from hf_genome.analysis.methylation.contexts import Stretches
from hf_genome.io.genome import Genome
from hf_genome.io.modbam import AlignedModBam
from tests.analysis.methylation.samples import named, slow_calls, write_genome
from tests.analysis.pileup.modbams import alignments, write_modbam

GENOME = {name: "".join(random.Random(name).choices(["CG", "CG", "A"], k=300)) for name in ("chr1", "chr2")}


@given(st.lists(alignments(st.integers(0, 3) | st.integers(0, 300)), min_size=1, max_size=8))
def test_calls_are_where_pysam_puts_them_for_any_tags_and_cigar(tmp_path_factory, lines):
    folder, lengths = tmp_path_factory.mktemp("calls"), {name: len(bases) for name, bases in GENOME.items()}
    path = write_modbam(folder / "calls.bam", [named(str(n), line) for n, line in enumerate(lines)], lengths)
    reader = CallReader(AlignedModBam(path), Genome(write_genome(folder / "genome.fa", GENOME)))
    [calls] = map(reader.read, reader.modbam.batches(path))
    contigs = np.array(list(GENOME))[calls.records["contig"]]
    found = {
        (str(owner), (contigs[owner], site // 2 + site % 2)): probability / 512
        for owner, site, probability in zip(calls.owner, calls.site, calls.probability, strict=True)
    }
    assert found == slow_calls(path, GENOME)
    assert len(set(calls.reads)) == calls.counts.counted == len(lines)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 20)), max_size=6), st.integers(0, 4))
def test_stretches_contain_what_any_of_them_does(pairs, margin):
    stretches = Stretches(("chr1", (start, start + size)) for start, size in pairs)
    expected = [
        any(start - margin <= at < start + size + margin for start, size in pairs) for at in range(80)
    ]
    assert stretches.contain("chr1", np.arange(80), margin).tolist() == expected
