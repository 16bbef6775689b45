"""Faults of the network, which may pass, and of the disk, which the user must mend."""

import errno
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from kscm_storage.errors import KSCMError

T = TypeVar("T")

log = logging.getLogger("kscm")
PAUSES = (0.5, 1, 2, 4, 8, 15, 30, 30, 30)  # seconds before each new attempt

_NETWORK_PACKAGES = ("aiobotocore", "aiohttp", "botocore")
_FINAL = ("Credential", "ParamValidation", "Profile")
_BUSY = (408, 429)
_STORE = re.compile(r"[\w+.-]+://[^/]*")
_known: set[str] = set()


class UnreachableError(OSError):
    """A store has stopped answering. No KSCMError, as those are blamed on the file being read."""


def is_remote(error: BaseException) -> bool:
    return type(error).__module__.partition(".")[0] in _NETWORK_PACKAGES


def may_pass(error: BaseException | None) -> bool:
    if error is None or isinstance(error, FileNotFoundError | PermissionError | UnreachableError):
        return False
    if not is_remote(error):
        return isinstance(error, ConnectionError | TimeoutError) or may_pass(error.__cause__)
    status = getattr(error, "status", None)  # aiohttp
    if isinstance(response := getattr(error, "response", None), dict):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if status:
        return bool(status >= 500 or status in _BUSY)
    return not any(word in type(error).__name__ for word in _FINAL)


def vouch_for(url: str) -> None:
    """The host or bucket is known to exist, so its silence is worth waiting out."""
    _known.update(_STORE.findall(url))


def patiently(url: str, operation: Callable[[], T]) -> T:
    """Wait out an outage of a store that has answered before. A mistyped address fails at once."""
    pauses = iter(PAUSES)
    while True:
        try:
            result = operation()
        except Exception as error:
            if not may_pass(error) or _known.isdisjoint(_STORE.findall(url)):
                raise
            cause = str(error) or type(error).__name__
        else:
            vouch_for(url)
            return result
        # Outside the handler: the original holds the signed request, which must not travel with the error.
        if (pause := next(pauses, None)) is None:
            raise UnreachableError(f"{url}: {cause}; once it is back, run the same command again")
        log.warning("%s: %s; trying again", url, cause)
        time.sleep(pause)


@contextmanager
def minding_space(url: str) -> Iterator[None]:
    """The system's own message for a full disk does not say which one."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise KSCMError(
            f"cannot write {url}: the disk is full; make room, then run the same command again"
        ) from error
