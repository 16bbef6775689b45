"""Runs a Python script or module on one thread, and writes down how long each of its tasks took.

    python recording.py OUT.json (SCRIPT | -m MODULE) ARGUMENTS...

A phase is the life of one thread pool, and a task is what the pool was given. Each task runs below a
frame called `phase_N`, so that a sampling profiler can tell to which phase a sample belongs.
"""

import atexit
import json
import os
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

_phases: list[dict[str, Any]] = []
_submit = ThreadPoolExecutor.submit


def _timed(tasks: list[tuple[float, float]], function: Any, arguments: Any, named: Any) -> Any:
    cpu, wall = time.thread_time(), time.perf_counter()
    try:
        return function(*arguments, **named)
    finally:
        tasks.append((time.thread_time() - cpu, time.perf_counter() - wall))


def _stage() -> dict[str, Any]:
    """Name the stage that the submitting thread is in, and tell whether it would use child processes."""
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_name == "_compute":
            names = frame.f_locals
            spread = getattr(names.get("self"), "is_spreading", False)
            return {"stage": str(names.get("stage") or names.get("name")), "spread": spread}
        if frame.f_code.co_name in ("map_on_driver", "side_by_side"):
            return {"stage": f"({frame.f_back.f_code.co_name})"}
    return {"stage": "(other)"}


def _recorded_submit(pool: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
    if not hasattr(pool, "phase"):
        code = _timed.__code__.replace(co_name=(name := f"phase_{len(_phases)}"), co_qualname=name)
        _phases.append(_stage() | {"tasks": []})
        pool.phase = _phases[-1], type(_timed)(code, globals())
    phase, timed = pool.phase
    return _submit(pool, timed, phase["tasks"], function, arguments, named)


def main() -> None:
    output, leave = Path(sys.argv[1]), os._exit

    def write() -> None:
        output.write_text(json.dumps({"phases": _phases, "cpu": time.process_time()}))

    def write_and_leave(status: int) -> None:
        write()
        leave(status)

    ThreadPoolExecutor.submit, os._exit = _recorded_submit, write_and_leave
    atexit.register(write)
    if sys.argv[2] == "-m":
        sys.argv = sys.argv[3:]
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        sys.argv = sys.argv[2:]
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
