"""Changing the settings of torch and transformers for a moment, and putting them back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import transformers
from huggingface_hub import utils as hub


class _OneThread:
    """Keeps torch to the calling thread, because the other cores belong to other tasks.

    A thread that is new to torch inherits the count that any thread set last, which may be our 1.
    So all threads that overlap restore the count that the first of them found.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._original = 1

    def __enter__(self) -> None:
        with self._lock:
            found = torch.get_num_threads()
            if not self._inside:
                self._original = found
            self._inside += 1
            torch.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            torch.set_num_threads(self._original)


one_thread = _OneThread()


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide transformers' reports and progress bars, and keep torch's random state."""
    logging = transformers.logging
    logger = logging.get_logger()
    level = logger.level
    bars, hub_bars = logging.is_progress_bar_enabled(), not hub.are_progress_bars_disabled()
    logger.setLevel(logging.ERROR)
    logging.disable_progress_bar()  # this and its opposite also switch the hub's bars
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        logger.setLevel(level)
        if bars:
            logging.enable_progress_bar()
        (hub.enable_progress_bars if hub_bars else hub.disable_progress_bars)()
