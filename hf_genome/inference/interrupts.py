"""Python hears a signal only between its own steps, and one call to minimap2 or samtools can take an hour."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def stopping_at_once() -> Iterator[None]:
    """In the block, Ctrl-C and SIGTERM end the process with no clearing up."""
    with contextlib.ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(number)):
                stack.callback(signal.signal, number, signal.signal(number, signal.SIG_DFL))
        yield
