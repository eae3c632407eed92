import numpy as np

from hf_genome.dna import decode, encode, reverse_complement
from hf_genome.io.reference import Reference


def random_bases(length, seed=0):
    return decode(np.random.default_rng(seed).integers(4, size=length))


def write_reference(folder, *contigs):
    path = folder / "genome.fa"
    path.write_text("".join(f">contig{number}\n{bases}\n" for number, bases in enumerate(contigs)))
    return Reference(path)


def noisy_reads(molecule, count, error_rate=0.0, seed=0):
    """Named reads of alternate strands, with equal shares of substitutions, insertions and deletions."""
    generator, reads = np.random.default_rng(seed), []
    for number in range(count):
        kinds = generator.choice(4, len(molecule), p=[1 - error_rate, *[error_rate / 3] * 3])
        codes = (encode(molecule) + (kinds == 1) * generator.integers(1, 4, len(molecule))) % 4
        slots = np.stack([codes, generator.integers(4, size=len(molecule))], axis=1)
        read = decode(slots[np.stack([kinds != 3, kinds == 2], axis=1)])
        reads.append((f"read-{seed}-{number}", reverse_complement(read) if number % 2 else read))
    return reads
