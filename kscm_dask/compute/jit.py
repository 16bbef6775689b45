"""The one place that sets how numba compiles.

A kernel is optimised again inside each kernel that calls it, so deep nesting makes the first run slow.
Kernels are best called from Python, with at most a level of small `inner` helpers below them.
"""

import hashlib
import logging
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable

from kscm_dask.compute.cache import code_folder

# Serial, as Dask supplies the threads. These fastmath flags keep NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # less to compile
}

_sources: dict[object, frozenset[str]] = {}  # for each kernel, the files whose code it may hold
_config: Any = numba.config  # its attributes are made at run time
_configuring = threading.Lock()


class _CompileNotice(event.Listener):
    """Says why a run is slow. numba raises this event only when its cache has no answer."""

    said = False

    def on_start(self, started: Any) -> None:
        kernel = started.data["dispatcher"]
        if self.said or kernel not in _sources:
            return
        self.said = True
        logging.getLogger("kscm").info(
            "compiling for this processor, which only the first run has to do"
            if kernel.stats.cache_path
            else "compiling for this processor; to do so only once, set NUMBA_CACHE_DIR to a writable folder"
        )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def _files_of(function: Callable[..., Any]) -> frozenset[str]:
    """Return the function's file, this one, and those behind every kernel that its module imports."""
    imported = (_sources.get(each, ()) for each in function.__globals__.values() if callable(each))
    return frozenset({function.__code__.co_filename, __file__}).union(*imported)


@cache
def _folder_for(files: frozenset[str]) -> Path | None:
    """Name a cache folder after the files' paths and contents: numba watches only a kernel's own file."""
    digest = hashlib.sha256(numba.__version__.encode())  # two versions would overwrite each other's code
    for file in sorted(files):
        digest.update(os.fsencode(file) + Path(file).read_bytes())
    return code_folder(digest.hexdigest()[:16], _config.CACHE_DIR)


def _compile[Function: Callable[..., Any]](function: Function, nogil: bool) -> Function:
    files = _files_of(function)
    # numba reads its cache's place when it decorates, so the caller's own setting is back at once.
    with _configuring:
        folder, callers = _folder_for(files), _config.CACHE_DIR
        _config.CACHE_DIR = str(folder or callers)
        try:
            kernel = numba.njit(cache=folder is not None, nogil=nogil, **_OPTIONS)(function)
        finally:
            _config.CACHE_DIR = callers
    _sources[kernel] = files
    return cast(Function, kernel)


def note_source(operation: object, function: Callable[..., Any]) -> None:
    """Record the function behind an operation, so that a change to it compiles its users again."""
    _sources[operation] = _files_of(function)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a kernel that only other kernels call, which compiles faster."""
    note_source(function, function)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel with numba on its first call, and keep the code in the user's cache.

    A kernel must import by name those of other files that it calls, so that a change to them is noticed.
    Every call hands the GIL over, and may have to wait to get it back. So an image should take few calls.
    Returning an array runs Python code under the GIL, so a kernel had better fill one that it is given.
    """
    return _compile(function, nogil=True)


def brief[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel of microseconds. It keeps the GIL, which would take longer than that to get back."""
    return _compile(function, nogil=False)


def awaits_compiling(kernel: Any) -> bool:
    """Tell whether a kernel has a cache folder, and no code in it yet."""
    folder = kernel.stats.cache_path
    return bool(folder) and not any(Path(folder).glob(f"*.{kernel.__name__}-*.nbi"))


def primitive(typer: Callable[..., Any]) -> Any:
    """Make a numba intrinsic from a function of argument types that returns a signature and emits code."""
    note_source(made := intrinsic(typer), typer)
    return made


def processor_has(feature: str) -> bool:
    """Tell whether the processor that numba compiles for has a feature, which is named as LLVM does."""
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
