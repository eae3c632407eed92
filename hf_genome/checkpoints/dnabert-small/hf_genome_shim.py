"""Loads this checkpoint's classes from the installed hf_genome package."""

try:
    from hf_genome.registration import *  # noqa: F403
except ModuleNotFoundError as error:
    raise ImportError("This model needs hf_genome. Run `pip install .` in a clone of it.") from error
