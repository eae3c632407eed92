"""Runs a recipe from its flags, a YAML file, or a YAML file with flags that override it."""

import argparse
import dataclasses
import gc
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import yaml
from torch import distributed
from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from hf_genome.errors import InputError, OutputError
from hf_genome.io.text import read_lines


def option(description: str, default: Any = dataclasses.MISSING) -> Any:
    """A field of a recipe's arguments. Without a default it is required."""
    if isinstance(default, list):
        return dataclasses.field(default_factory=default.copy, metadata={"help": description})
    return dataclasses.field(default=default, metadata={"help": description})


def check_shares(group: object, *names: str) -> None:
    for name in names:
        if not 0 <= (share := getattr(group, name)) <= 1:
            raise InputError(f"--{name} must be from 0 to 1, got {share}.")


def check_at_least(group: object, **least: float) -> None:
    for name, limit in least.items():
        if not (value := getattr(group, name)) >= limit:
            raise InputError(f"--{name} must be at least {limit}, got {value}.")


def run_recipe(main: Callable[..., None], *groups: type, words: Sequence[str] | None = None) -> None:
    """Call `main` with an instance of each dataclass in `groups`. A mistake in the input has no traceback."""
    description = sys.modules[main.__module__].__doc__
    try:
        main(*parse_arguments(groups, sys.argv[1:] if words is None else words, description))
    except (InputError, OutputError) as error:
        # An error from a data-loading worker has that worker's traceback in front of its message.
        sys.exit(f"error: {str(error).rpartition(f'{type(error).__name__}: ')[2].strip()}")
    if distributed.is_available() and distributed.is_initialized():
        # The model's wrapper must go first. If it holds the last reference to the group, it waits for gloo's
        # threads while holding the GIL, and they may be waiting for the GIL.
        gc.collect()
        distributed.destroy_process_group()


def parse_arguments(groups: Sequence[type], words: Sequence[str], description: str | None = None) -> tuple:
    parser, words = _Parser(groups, description=description), list(words)
    if words and not words[0].startswith("-"):
        _take_defaults(parser, Path(words.pop(0)))
    if unknown := parser.parse_known_args(words)[1]:
        raise InputError(f"this recipe does not take {' '.join(unknown)}. See --help.")
    try:
        return parser.parse_args_into_dataclasses(words, look_for_args_file=False)
    except ValueError as error:  # That is how transformers refuses its own arguments.
        raise InputError(str(error)) from error


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Leaves out the usage, whose 150 flags would bury the message."""
        raise InputError(f"{message}.")


class _Loader(yaml.SafeLoader):
    """Reads 1e-5 as a number, which YAML 1.1 does not."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+[eE]-\d+$"), list("0123456789"))


def _take_defaults(parser: HfArgumentParser, path: Path) -> None:
    try:
        settings = yaml.load("\n".join(line for _, line in read_lines(path, keep_indent=True)), _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML ({getattr(error, 'problem', error)}).") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path}: must hold lines of `name: value`.")
    actions = {action.dest: action for action in reversed(parser._actions)}  # --x, rather than --no_x.
    if unknown := settings.keys() - actions.keys():
        raise InputError(f"{path}: this recipe has no setting {', '.join(sorted(map(str, unknown)))}.")
    for name, value in settings.items():
        if value is not None:  # A blank leaves the default.
            actions[name].required = False
            parser.set_defaults(**{name: _as_default(actions[name], value, path)})


def _as_default(action: argparse.Action, value: Any, path: Path) -> Any:
    """argparse checks a default only if it is text, so single values go back to being that."""
    if action.nargs == "+":
        values = value if isinstance(value, list) else [value]
        return list(map(str, values)) if action.type is str else values
    if isinstance(value, list) and action.dest != "report_to":
        raise InputError(f"{path}: {action.dest} takes one value, not a list.")
    if value is False and action.type is not string_to_bool:
        return "no"  # YAML reads `save_strategy: no` as false.
    return value if isinstance(value, list | dict) else str(value)
