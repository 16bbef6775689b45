"""Starting one of our modules as a child process, and ending it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def launch(module: str) -> subprocess.Popen[bytes]:
    """Run a module on this process's import path, with pipes to its stdin and from its stdout.

    Raises OSError if the system allows no more processes, or if there is no Python to start. The child's own
    errors are not shown: the caller then does the work itself, and so meets their cause.
    """
    if not Path(sys.executable).name.lower().startswith("python"):
        raise OSError(f"{sys.executable} is a program that embeds Python")
    environment = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],  # -P: import nothing from the working folder
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment,
    )


def end(process: subprocess.Popen[bytes]) -> None:
    """Kill a child, close its pipes and wait for it."""
    with suppress(OSError), process:  # closing a pipe flushes it, and nobody reads
        process.kill()
