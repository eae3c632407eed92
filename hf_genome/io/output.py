"""Output that appears under its final name only when it is complete."""

import contextlib
import errno
import gzip
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Protocol, TypeVar

from safetensors import SafetensorError

from hf_genome.errors import InputError, OutputError


class _Closable(Protocol):
    def close(self) -> object: ...


Closable = TypeVar("Closable", bound=_Closable)


@contextlib.contextmanager
def naming_write_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OutputError:
        raise
    except (OSError, SafetensorError) as error:
        number = getattr(error, "errno", None)
        if number == errno.EPIPE:
            raise
        cause = os.strerror(number) if number else error
        raise OutputError(
            f"{'standard output' if path in (None, Path('-')) else path}: cannot be written ({cause}). "
            "Check that its folder exists, is writable and has free space."
        ) from error


@contextlib.contextmanager
def closing_output(stream: Closable) -> Iterator[Closable]:
    """Close on leaving. A failure to close is an error, unless it would hide an earlier one."""
    try:
        yield stream
    except BaseException:
        with contextlib.suppress(OSError):
            stream.close()
        raise
    stream.close()


@contextlib.contextmanager
def atomic_file(path: Path | None) -> Iterator[IO[bytes]]:
    """A binary stream to `path`, or to standard output. After a failure, an earlier file is untouched."""
    with naming_write_errors(path):
        if path is None or is_stream(path):
            number = _descriptor(path)
            # Opening /dev/stdout by name would empty a file that the shell is appending to.
            with closing_output(open(str(path) if number is None else os.dup(number), "wb")) as stream:  # noqa: PTH123
                yield stream
        else:
            target = path.resolve()
            partial = _partial_name(target)
            try:
                with closing_output(partial.open("xb")) as stream:
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)


@contextlib.contextmanager
def text_writer(path: Path | None, header: str = "") -> Iterator[Callable[[str], None]]:
    """A function that writes text to an atomic file, compressed if its name ends in .gz.

    `header` is compressed on its own, so that such files can be joined without it.
    """
    with atomic_file(path) as raw, contextlib.ExitStack() as stack:
        stream: IO[bytes] | gzip.GzipFile = raw
        is_compressed = path is not None and path.suffix.lower() == ".gz"
        raw.write(gzip.compress(header.encode(), mtime=0) if header and is_compressed else header.encode())
        if is_compressed:
            stream = stack.enter_context(closing_output(gzip.GzipFile("", "wb", 4, raw, mtime=0)))

        def write(text: str) -> None:
            with naming_write_errors(path):
                stream.write(text.encode())

        yield write


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `path`. A folder that holds anything is never replaced."""
    refuse_used_folder(path)
    target = path.resolve()
    partial = _partial_name(target)
    with naming_write_errors(path):
        try:
            partial.mkdir(parents=True)
            yield partial
            # safetensors makes its files private, whatever the umask.
            for file in filter(Path.is_file, partial.rglob("*")):
                file.chmod(partial.stat().st_mode & 0o666)
            partial.replace(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def refuse_used_folder(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: already exists. Remove it, or choose another name.")


def is_stream(path: Path | None) -> bool:
    """Whether `path` is standard output (None or "-"), another open descriptor, a pipe or a device."""
    return path is None or _descriptor(path) is not None or (path.exists() and not path.is_file())


def refuse_overwriting(outputs: Sequence[Path | None], inputs: Iterable[Path | None]) -> None:
    """Check a command's outputs before its work. If the first is None, it is standard output."""
    taken: set[Path | int] = {path.resolve() for path in inputs if path is not None}
    for output in [outputs[0], *filter(None, outputs[1:])]:
        number = _descriptor(output)
        place = output.resolve() if output and number is None else number or 0
        if place in taken:
            raise InputError(f"{output}: is already an input or output of this command. Choose another name.")
        taken.add(place)
        if isinstance(place, Path) and (place.is_dir() or not place.parent.is_dir()):
            raise InputError(f"{output}: {'is a folder' if place.is_dir() else 'its folder does not exist'}.")


def _descriptor(path: Path | None) -> int | None:
    name = "-" if path is None else str(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(numbered[1]) if numbered else {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _partial_name(target: Path) -> Path:
    return target.with_name(f".{target.name[:200]}.{secrets.token_hex(4)}.partial")
