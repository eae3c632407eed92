"""The wall time of `hf-genome basecall` with each kind of language model, against none.

python -m benchmarks.fusion_speed ../shared --model bonito-v2
"""

import tempfile
import time
from pathlib import Path

from benchmarks.fusion_inputs import parser, unrelated_models
from benchmarks.shipped_accuracy import command
from benchmarks.table import machine


def main(arguments, output):
    def seconds(*options, max_reads=arguments.max_reads):
        start, reads = time.perf_counter(), arguments.shared / "data/nanopore/r9_lambda"
        own = "--model", arguments.model, "--max-reads", str(max_reads), "-o", output
        command("basecall", reads, *own, *options)
        return time.perf_counter() - start

    ngram, gru = unrelated_models(arguments)
    choices = {"12-gram": ngram, "run model": "run", "GRU of 128 units": gru}
    for name in choices.values() if arguments.warm_up else ():
        seconds("--lm", name, max_reads=1)
    plain = seconds()
    print(f"{machine()}\nno model: {plain:.1f} s")
    for label, name in choices.items():
        print(f"{label}: {seconds('--lm', name) / plain:.2f}x", flush=True)


if __name__ == "__main__":
    own = parser(__doc__)
    own.add_argument("--max-reads", type=int, default=50)
    own.add_argument("--no-warm-up", dest="warm_up", action="store_false", help="the kernels are compiled")
    with tempfile.TemporaryDirectory() as folder:
        main(own.parse_args(), Path(folder, "calls.fastq"))
