"""The Palamut paper's Table II on the real reads that we have, with the run model and a model of the truth.

python -m benchmarks.language_models ../shared --model bonito-v2
"""

import numpy as np

from benchmarks.fusion_inputs import (
    REFERENCES,
    ReadSet,
    aligned_bases,
    decoded,
    parser,
    records,
    unrelated_models,
)
from benchmarks.shipped_accuracy import command
from hf_genome.analysis.consensus import consensus_accuracy
from hf_genome.inference.fusion_options import FusionOptions


def decoders(arguments, read_set):
    ngram, gru = unrelated_models(arguments)
    truth = arguments.cache / f"truth.{read_set.name}"
    if not truth.exists():
        command("lm", "build", read_set.fasta, "--order", "14,18", "--prior-weight", "0.5", "-o", truth)
    return {
        "no model": FusionOptions(),
        "12-gram, the paper's scoring": FusionOptions(ngram, alpha=0.228, beta=1.996),
        "12-gram": FusionOptions(ngram),
        "GRU, the paper's scoring": FusionOptions(gru, alpha=0.367, beta=1.302),
        "GRU": FusionOptions(gru),
        "run model": FusionOptions("run"),
        "true reference": FusionOptions(truth, alpha=1.0, beam_size=32),
    }


def main(arguments):
    print("| reads | decoder | mapped | median identity | mean | aligned bases | consensus | Q gap | CPU s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for read_set in (ReadSet(name, arguments) for name in arguments.sets):
        for name, options in decoders(arguments, read_set).items():
            if arguments.decoders and name not in arguments.decoders:
                continue
            fusion = options.load()
            decoded(read_set.reads[:8], fusion)  # Compiles.
            calls, seconds = decoded(read_set.reads, fusion)
            counts = read_set.accuracy(calls)
            report, identities = counts.report(), counts.identities
            consensus = consensus_accuracy(records(calls), read_set.reference, ())["consensus_identity"]
            print(
                f"| {read_set.name} | {name} | {len(identities)} | {np.median(identities):.4f} | "
                f"{np.mean(identities):.4f} | {aligned_bases(counts):,} | {consensus:.4f} | "
                f"{report['median_quality_gap']:+.1f} | {seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    own = parser(__doc__)
    own.add_argument("--sets", nargs="+", default=list(REFERENCES), choices=REFERENCES)
    own.add_argument("--decoders", nargs="+", help="only these rows")
    main(own.parse_args())
