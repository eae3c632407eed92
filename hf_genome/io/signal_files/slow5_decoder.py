"""Decodes the SLOW5 or BLOW5 file named on the command line, and pickles each record to standard output.

It runs as a process of its own, because pyslow5 can crash on a damaged record. None stands for a record that
could not be decoded. The reader knows how many there are, and stops this process when it has them all.
"""

import pickle
import sys

import pyslow5


def main(path: str) -> None:
    file = pyslow5.Open(path, "r")
    while True:
        # pyslow5 stops at a bad record, and carries on after it when asked again.
        for record in file.seq_reads(aux="all"):
            pickle.dump(record, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
        pickle.dump(None, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
