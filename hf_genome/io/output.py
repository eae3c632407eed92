"""Output that appears under its final name only when it is complete."""

import contextlib
import errno
import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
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
            f"{path or 'standard output'}: cannot be written ({cause}). "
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
        if path is None:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            with closing_output(path.open("wb")) as stream:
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
def text_writer(path: Path | None) -> Iterator[Callable[[str], None]]:
    """A function that writes text to an atomic file, compressed if its name ends in .gz."""
    with atomic_file(path) as raw, contextlib.ExitStack() as stack:
        stream: IO[bytes] | gzip.GzipFile = raw
        if path is not None and path.suffix.lower() == ".gz":
            stream = stack.enter_context(closing_output(gzip.GzipFile("", "wb", 4, raw, mtime=0)))

        def write(text: str) -> None:
            with naming_write_errors(path):
                stream.write(text.encode())

        yield write


@contextlib.contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `path`. A folder that holds anything is never replaced."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: already exists. Remove it, or choose another name.")
    target = path.resolve()
    partial = _partial_name(target)
    with naming_write_errors(path):
        try:
            partial.mkdir(parents=True)
            yield partial
            partial.replace(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path is not None}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise InputError(f"{output}: is already an input or output of this command. Choose another name.")
        taken.add(output.resolve())


def _partial_name(target: Path) -> Path:
    return target.with_name(f".{target.name[:200]}.{secrets.token_hex(4)}.partial")
