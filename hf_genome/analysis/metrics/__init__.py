"""Metrics for the `evaluate` library, each a script beside this file.

`evaluate` copies a script to its cache and finds its imports by text, so they are absolute, one to a line.
"""

from pathlib import Path

from hf_genome.errors import InputError


def metric(name: str) -> str:
    """The script of one of the package's metrics, for `evaluate.load`."""
    scripts = {path.stem: path for path in sorted(Path(__file__).resolve().parent.glob("[!_]*.py"))}
    if name not in scripts:
        raise InputError(f"{name}: no such metric ships with hf_genome. It has {', '.join(scripts)}.")
    return str(scripts[name])
