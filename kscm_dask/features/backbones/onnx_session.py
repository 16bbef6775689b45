"""Starting ONNX Runtime: one thread for each call, no telemetry, and no silent fall back to the CPU."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import first_line

_CUDA = "CUDAExecutionProvider"
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_environment = threading.Lock()


def start_session(graph: bytes | str, name: str, device: str, sizes: Mapping[str, int]) -> Any:
    """Load a serialised graph or an ONNX file, and fix some free `sizes`. Errors call it `name`."""
    with _without_telemetry():
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # an image on each core is faster than all cores on one image
        options.log_severity_level = 4  # errors are raised, and need not be printed too
        for dimension, size in sizes.items():
            options.add_free_dimension_override_by_name(dimension, size)
        providers: list[Any] = ["CPUExecutionProvider"]
        if device != "cpu":
            providers.insert(0, (_CUDA, {"device_id": _gpu_number(device)}))
            _require_cuda(onnxruntime.get_available_providers(), device)
        try:
            session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
        except Exception as error:  # its errors share no base class
            raise KSCMError(f"cannot load the backbone {name}: {first_line(error)}") from error
    if device != "cpu":
        _require_cuda(session.get_providers(), device)  # it is dropped if its libraries do not load
    return session


def _gpu_number(device: str) -> int:
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise KSCMError(f"`device` must be cpu or cuda, not {device!r}")
    return int(match[1] or 0)


def _require_cuda(providers: list[str], device: str) -> None:
    if _CUDA not in providers:
        raise KSCMError(
            f"`device` {device} needs a GPU, CUDA's libraries, and the package onnxruntime-gpu in place of "
            "onnxruntime, and this machine lacks one of them"
        )


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """Keep ONNX Runtime from reporting to its maker. It reads this variable once, as it starts."""
    with _environment:
        unset = _NO_TELEMETRY not in os.environ
        os.environ.setdefault(_NO_TELEMETRY, "1")
        try:
            yield
        finally:
            if unset:
                del os.environ[_NO_TELEMETRY]
