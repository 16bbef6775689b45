"""Ending the process: at once on Ctrl-C or SIGTERM."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

INTERRUPTED = 130
GRACE_SECONDS = 1.0  # to remove drafts and restore the terminal

asked = threading.Event()
_leaving = threading.Lock()


def listen() -> None:
    """Have the first signal unwind the main thread.

    That may be deep in compiled code, or waiting for tasks to end, so a second thread sets a limit.
    """
    alarm, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.detach())
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # as a shell sets it for a background job
            signal.signal(number, _interrupt)
    threading.Thread(target=_enforce, args=(alarm,), daemon=True).start()


def _interrupt(*_: object) -> None:
    if not asked.is_set():
        asked.set()
        logging.disable()
        sys.unraisablehook = lambda _: None  # the exception may land in a finaliser
        raise KeyboardInterrupt


def _enforce(alarm: socket.socket) -> None:
    while alarm.recv(1)[0] not in (signal.SIGINT, signal.SIGTERM):
        pass
    time.sleep(GRACE_SECONDS)
    asked.set()
    leave(INTERRUPTED)


def leave(status: int) -> NoReturn:
    """End the process without unloading the libraries, which would take half a second."""
    try:
        _leaving.acquire()
        if asked.is_set():
            status = INTERRUPTED
            if sys.stderr.isatty():
                sys.stderr.write("\r\x1b[K")  # erase the line of progress
            print("Stopped. Run the same command again to go on from here.", file=sys.stderr)
        with suppress(OSError):
            sys.stderr.flush()
    finally:
        os._exit(status)
