"""Ctrl-C, SIGTERM and a closed terminal all end a command in the same, orderly way. Ctrl-Z stops all of it."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """The first signal raises KeyboardInterrupt. Later ones are ignored, so that saving and cleaning up finish."""
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if threading.current_thread() is threading.main_thread() else ()
    before = {getattr(signal, name): signal.getsignal(getattr(signal, name)) for name in names if hasattr(signal, name)}
    # Under nohup a closed terminal must stay ignored.
    numbers = [n for n, handler in before.items() if handler != signal.SIG_IGN or n != getattr(signal, "SIGHUP", None)]

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)
    if names and sys.platform != "win32" and signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
        before[signal.SIGTSTP] = signal.signal(signal.SIGTSTP, _suspend)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _suspend(*_: object) -> None:
    """Workers have process groups of their own, which Ctrl-Z does not reach."""
    import psutil

    workers = psutil.Process().children(recursive=True)
    for worker in workers:
        with contextlib.suppress(psutil.Error):
            worker.suspend()
    psutil.Process().suspend()
    for worker in workers:
        with contextlib.suppress(psutil.Error):
            worker.resume()
