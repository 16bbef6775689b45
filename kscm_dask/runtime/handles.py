"""Handles to values that are too large to travel in a task graph."""

from typing import Any, Protocol
from weakref import WeakValueDictionary

from kscm_storage.records import fingerprint

_alive: WeakValueDictionary[int, "InMemory[Any]"] = WeakValueDictionary()


class Handle[T](Protocol):
    """A value in the workspace or in memory, and the hash of its content."""

    @property
    def key(self) -> str: ...

    def read(self) -> T: ...


class InMemory[T]:
    """A handle for the workers of a local run. While it lives, it pickles as a reference."""

    def __init__(self, value: T, key: str = "") -> None:
        self.value, self._key = value, key
        _alive[id(self)] = self

    @property
    def key(self) -> str:
        self._key = self._key or fingerprint(self.value)
        return self._key

    def read(self) -> T:
        return self.value

    def __reduce__(self) -> tuple[object, ...]:
        return _find, (id(self),)


def _find(identity: int) -> InMemory[Any]:
    return _alive[identity]
