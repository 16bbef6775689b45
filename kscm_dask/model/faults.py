"""Checks of single values in a model file, and the naming of a part that fails one."""

from collections.abc import Iterator, Sized

import numpy as np

from kscm_dask.model import schema


class Fault(ValueError):
    """A part of a model file is not as it must be. The part is an array or a record of the schema."""

    def __init__(self, part: object, problem: str) -> None:
        super().__init__(problem)
        self.part = part

    def within(self, model: schema.Model) -> str:
        """Say what is wrong and where, as in "gallery.rows has the shape (3,), not (4,)"."""
        where = next(path for path, each in _parts(model, "") if each is self.part)
        return f"{where.removeprefix('.') or 'the model'} {self}"


def _parts(value: object, path: str) -> Iterator[tuple[str, object]]:
    yield path, value
    if isinstance(value, schema.Part):
        for name in value.__struct_fields__:
            yield from _parts(getattr(value, name), f"{path}.{name}")
    elif isinstance(value, tuple):
        for index, each in enumerate(value):
            yield from _parts(each, f"{path}[{index}]")


def require(holds: object, part: object, problem: str) -> None:
    if not holds:
        raise Fault(part, problem)


def counted(part: schema.Part, count: int, *fields: str) -> None:
    """Require that each of the named lists has `count` entries."""
    for name in fields:
        entries: Sized = getattr(part, name)
        require(len(entries) == count, part, f"has {len(entries)} {name}, not {count}")


def shaped(array: np.ndarray, *shape: int | None) -> tuple[int, ...]:
    """Require a shape, in which None stands for any length but 0, and return it."""
    fits = array.ndim == len(shape) and all(
        found > 0 if wanted is None else found == wanted
        for found, wanted in zip(array.shape, shape, strict=True)
    )
    require(fits, array, f"has the shape {array.shape}, not {shape}".replace("None", "any"))
    return array.shape


def bounded(array: np.ndarray, least: float, most: float) -> None:
    """Require that all values lie in a closed range."""
    fits = not array.size or (least <= array.min() and array.max() <= most)
    require(fits, array, f"has values outside {least:g} to {most:g}")


def distributions(array: np.ndarray, *shape: int | None) -> tuple[int, ...]:
    """Require a shape, and positive probabilities that sum to 1 along its last axis."""
    found = shaped(array, *shape)
    bounded(array, 1e-9 if array.dtype == np.float32 else 1e-30, 1.001)  # so that no product underflows
    require(np.abs(array.sum(axis=-1) - 1).max() < 1e-3, array, "has probabilities that do not sum to 1")
    return found
