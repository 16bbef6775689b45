"""Keeping the warnings of a call, so that its page can repeat them."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kscm_dask.errors import for_the_caller


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Yield a list that receives each different warning which this thread logs."""
    log, thread, warned = logging.getLogger("kscm"), threading.get_ident(), list[str]()

    def record(entry: logging.LogRecord) -> bool:
        is_ours = entry.levelno >= logging.WARNING and threading.get_ident() == thread
        if is_ours and (message := for_the_caller(entry.getMessage())) not in warned:
            warned.append(message)
        return True

    log.addFilter(record)  # a handler would stop Python from printing the warnings by default
    try:
        yield warned
    finally:
        log.removeFilter(record)
