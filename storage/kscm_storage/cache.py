"""The images and results that this process read or wrote last, so that the next stage need not fetch them."""

import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache

CACHE_BYTES = 512 * 2**20

_recent: LRUCache[Hashable, tuple[Any, int]] = LRUCache(CACHE_BYTES, getsizeof=lambda entry: entry[1])
_lock = threading.Lock()


def recall(key: Hashable) -> Any:
    """Return what is kept under the key, or None. The caller must not change it."""
    with _lock:
        return _recent.get(key, (None,))[0]


def keep(key: Hashable, value: object, size: int) -> None:
    """Keep a value of `size` bytes, and drop the oldest ones to make room."""
    if size <= CACHE_BYTES:
        with _lock:
            _recent[key] = value, size


def forget_cached() -> None:
    """Drop everything."""
    with _lock:
        _recent.clear()
