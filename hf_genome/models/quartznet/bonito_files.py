"""Finds the config and weights of a Bonito model in a folder or a release archive. Nothing is executed."""

import re
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hf_genome.errors import InputError

LARGEST_FILE = 2**30  # The largest QuartzNet release has 27 MB of weights.

_WEIGHTS = re.compile(r"weights_(\d+)\.tar")
_LICENCE = "LICENCE.txt"


class BonitoFiles(NamedTuple):
    """`weights` is read on demand, so that the config can be refused first. It is None if there are none."""

    name: str
    config: bytes
    weights: Callable[[], bytes] | None
    licence: bytes | None


def find_bonito_files(source: Path) -> BonitoFiles:
    if source.is_dir():
        paths = {
            PurePosixPath(source.resolve().name, path.relative_to(source)): path for path in source.rglob("*")
        }
        return _choose(source, {name: path.read_bytes for name, path in paths.items() if _is_wanted(name)})
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    try:
        with tarfile.open(source) as archive:
            contents = {
                PurePosixPath(member.name): _extract(source, archive, member)
                for member in archive
                if member.isfile() and _is_wanted(PurePosixPath(member.name))
            }
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(
            f"{source}: not a complete tar archive. Give a Rockfish .ckpt, a Bonito folder, or a "
            "release from `pip download --no-deps ont-bonito==0.2.3`."
        ) from error
    return _choose(source, contents)


def _is_wanted(name: PurePosixPath) -> bool:
    return name.name in ("config.toml", _LICENCE) or _WEIGHTS.fullmatch(name.name) is not None


def _extract(source: Path, archive: tarfile.TarFile, member: tarfile.TarInfo) -> Callable[[], bytes]:
    if member.size > LARGEST_FILE:
        raise InputError(f"{source}: {member.name} is over 1 GiB, so it is no QuartzNet model.")
    stream = archive.extractfile(member)
    content = stream.read() if stream else b""
    return lambda: content


def _choose(source: Path, files: dict[PurePosixPath, Callable[[], bytes]]) -> BonitoFiles:
    folders = sorted(name.parent for name in files if name.name == "config.toml")
    if not folders:
        raise InputError(
            f"{source}: holds no Bonito model (a config.toml beside weights_N.tar). "
            "The 0.1.5 and 0.2.3 releases of ont-bonito each have one. For Rockfish, give the .ckpt file."
        )
    if len(folders) > 1:
        names = ", ".join(folder.name for folder in folders)
        raise InputError(f"{source}: holds several models ({names}). Give the folder of one of them.")
    [folder] = folders
    matches = {name: _WEIGHTS.fullmatch(name.name) for name in files if name.parent == folder}
    epochs = {int(match[1]): files[name] for name, match in matches.items() if match}
    licence = next((read() for name, read in files.items() if name.name == _LICENCE), None)
    return BonitoFiles(
        folder.name, files[folder / "config.toml"](), epochs[max(epochs)] if epochs else None, licence
    )
