"""Saving a model to its file, and loading it with every part checked."""

from collections.abc import Callable
from typing import Any, get_args

import msgspec
import numpy as np

from kscm_dask.errors import KSCMError
from kscm_dask.model import schema
from kscm_dask.model.checks import check_model
from kscm_dask.model.conversion import from_schema, to_schema
from kscm_dask.model.model import Model
from kscm_dask.model.upgrade import upgrade
from kscm_storage import model_file


def save_model(model: Model, typed: str) -> None:
    """Write a model file, whole or not at all. A model that `load_model` would refuse is not written.

    Parameters
    ----------
    model : Model
        A trained model, or that of a kernel store.
    typed : str
        A path or URL, as the user gave it. It may replace a model, but no other file.
    """
    arrays: list[np.ndarray] = []

    def set_aside(value: Any) -> object:
        if isinstance(value, np.generic):
            return value.item()
        arrays.append(value)
        return len(arrays) - 1

    try:
        stored = _checked(msgspec.to_builtins(to_schema(model), enc_hook=set_aside), arrays.__getitem__)
    except (ValueError, msgspec.ValidationError) as error:
        raise KSCMError(
            f"cannot write {typed}, as the model is not sound: {model_file.cause(error)}"
        ) from error
    model_file.save(stored, typed, schema.VERSION)


def load_model(typed: str) -> Model:
    """Read a model file of any released format, and check that all its parts fit.

    Parameters
    ----------
    typed : str
        A path or URL, as the user gave it.

    Returns
    -------
    Model
        Its arrays are C-contiguous, writable and of the types that the compiled kernels take.

    Raises
    ------
    KSCMError
        If the file is missing, foreign, too new or damaged. The message names the file and the part.
    """
    with model_file.opened(typed, schema.VERSION) as file:
        upgrade(file.content, file.version)
        return from_schema(_checked(file.content, file.array))


def _checked(content: object, fetch: Callable[[Any], np.ndarray]) -> schema.Model:
    """Make the schema's records from JSON values, and check them. `fetch` gives the array for a value."""
    stored = msgspec.convert(content, schema.Model, dec_hook=lambda kind, value: _as_kind(fetch(value), kind))
    check_model(stored)
    return stored


def _as_kind(array: np.ndarray, kind: Any) -> np.ndarray:
    """Give an array the type that the schema declares, if its own is the same or narrower."""
    (scalar,) = get_args(get_args(kind)[1])
    wanted = [np.dtype(each) for each in get_args(scalar) or [scalar]]
    for dtype in wanted:
        if array.dtype.kind == dtype.kind and array.itemsize <= dtype.itemsize:
            break
    else:
        raise ValueError(f"an array has the type {array.dtype}, not {' or '.join(map(str, wanted))}")
    # A comparison with NaN is false, and min and max need no second array.
    if (
        dtype.kind == "f"
        and array.size
        and not -schema.LARGEST <= array.min() <= array.max() <= schema.LARGEST
    ):
        raise ValueError("an array has values that are not finite, or absurdly large")
    return array.astype(dtype, copy=False)
