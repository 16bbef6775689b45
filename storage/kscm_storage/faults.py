"""Telling the faults of one file from those of the network, which may pass, and of the disk."""

import errno
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from itertools import count

from kscm_storage.errors import KSCMError

log = logging.getLogger("kscm")
PAUSES = (0.5, 1, 2, 4, 8, 15, 30, 30, 30)  # seconds before each new attempt
DENIED = "permission denied"
MISSING = "no such file or folder"
NOT_A_FILE = "a folder, not a file"

_CAUSES: dict[type[BaseException], str] = {
    FileNotFoundError: MISSING,
    NotADirectoryError: MISSING,
    IsADirectoryError: NOT_A_FILE,
    PermissionError: DENIED,
    UnicodeEncodeError: "the name has characters that the system's locale lacks; set PYTHONUTF8=1",
}
_LOCAL_CAUSES = {
    errno.ELOOP: "a loop of symbolic links",
    errno.ENAMETOOLONG: "the name is too long",
    errno.ENXIO: "not a regular file",
}
# By the names of aiohttp's classes, as importing it would slow every start.
_WEB_CAUSES = {
    "TooManyRedirects": "a loop of redirects",
    "RedirectClientError": "a redirect to an invalid URL",
    "InvalidURL": "not a valid URL",
    "ClientSSLError": "the server's certificate or encryption was not accepted",
    "ClientConnectorDNSError": "no such host",
}
_NETWORK_PACKAGES = ("aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "requests")
_FINAL = ("Authentication", "Credential", "ParamValidation", "Profile", "Redirect", "InvalidU", "Certificate")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_BUSY = (408, 425, 429)
_UNSUPPORTED = (501, 505)
_WEB_FAILURE_RETRIES = 2
_STORE = re.compile(r"[\w+.-]+://[^/]*")
_known: set[str] = set()


class UnreachableError(OSError):
    """A store has stopped answering. No KSCMError, as those are blamed on the file being read."""


def is_remote(error: BaseException) -> bool:
    """Whether an error comes from the client of a web server or an object store."""
    return type(error).__module__.partition(".")[0] in _NETWORK_PACKAGES


def http_status(error: BaseException | None) -> int | None:
    """The status of the HTTP answer behind an error, wherever its library keeps that."""
    if error is None:
        return None
    if type(error) is OSError and str(error).startswith("Forbidden: "):  # gcsfs
        return 403
    if not is_remote(error):
        return http_status(error.__cause__)
    if isinstance(response := getattr(error, "response", None), dict):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:  # aiohttp, Azure, gcsfs, requests
        name = next((name for name in ("status", "status_code", "code") if hasattr(error, name)), None)
        status = getattr(error, name) if name else getattr(response, "status_code", None)
    return int(str(status)) if str(status).isdigit() and status else None


def may_pass(error: BaseException | None) -> bool:
    """Whether another attempt could succeed."""
    if error is None or isinstance(error, FileNotFoundError | PermissionError | UnreachableError):
        return False
    if not is_remote(error):
        return isinstance(error, ConnectionError | TimeoutError) or may_pass(error.__cause__)
    if status := http_status(error):
        return status in _BUSY or (status >= 500 and status not in _UNSUPPORTED)
    return not any(word in type(error).__name__ for word in _FINAL)


def lasting_cause(error: BaseException) -> str | None:
    """Why one file cannot be had, or None if the fault is the network's or the disk's."""
    if isinstance(error, KSCMError):
        return None
    if cause := _CAUSES.get(type(error)) or _LOCAL_CAUSES.get(getattr(error, "errno", None) or 0):
        return cause
    for kind in type(error).__mro__:
        if is_remote(error) and kind.__name__ in _WEB_CAUSES:
            return _WEB_CAUSES[kind.__name__]
    status = http_status(error)
    if status is None or (may_pass(error) and not _is_web_failure(error)):
        return None
    if status in (401, 403):
        return DENIED
    return f"the server answered HTTP {status} {_PHRASES.get(status, '')}".rstrip()


@contextmanager
def blaming_the_file(prefix: str = "") -> Iterator[None]:
    """Turn a lasting fault of one file into a KSCMError. Other errors propagate."""
    try:
        yield
    except Exception as error:
        if cause := lasting_cause(error):
            # A remote error holds the signed request, and does not survive the way from a worker.
            raise KSCMError(prefix + cause) from None
        raise


def vouch_for(url: str) -> None:
    """Note that a host or bucket exists, so that its silence is worth waiting out."""
    _known.update(_STORE.findall(url))


def patiently[T](url: str, operation: Callable[[], T]) -> T:
    """Wait out an outage of a store that has answered before. A mistyped address fails at once."""
    for attempt in count():
        try:
            result = operation()
        except Exception as error:
            if not may_pass(error) or _known.isdisjoint(_STORE.findall(url)):
                raise
            if _is_web_failure(error) and attempt >= _WEB_FAILURE_RETRIES:
                raise
            cause = str(error) or type(error).__name__
        else:
            vouch_for(url)
            break
        # Outside the handler: the original holds the signed request, which must not travel with the error.
        if attempt == len(PAUSES):
            raise UnreachableError(f"{url}: {cause}; once it is back, run the same command again")
        log.warning("%s: %s; trying again", url, cause)
        time.sleep(PAUSES[attempt])
    return result


def _is_web_failure(error: BaseException) -> bool:
    """Whether a web server answered 500. That often lasts for one file, while an outage gives 502 to 504."""
    return type(error).__module__.startswith("aiohttp") and http_status(error) == 500


@contextmanager
def minding_space(url: str) -> Iterator[None]:
    """Name the file when the disk is full, which the system's own message does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise KSCMError(
            f"cannot write {url}: the disk is full; make room, then run the same command again"
        ) from error
