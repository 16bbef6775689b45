"""One short message for a fault that many files or rows share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from kscm_storage.errors import KSCMError

EXAMPLES = 3
LINES = 10  # of one message's list
_DETAILS = re.compile(r"\(.*\)|-?\d[\d.,]*(e[+-]?\d+)?")  # in which one cause differs from file to file


def few(names: Sequence[str], most: int = EXAMPLES, count: int | None = None) -> str:
    """Join the first names, and count the rest: "a, b, c and 997 more". They may be the first of `count`."""
    rest = (count or len(names)) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


@dataclass
class _Kind:
    """Files whose faults differ only in details."""

    first: list[tuple[str, str]] = field(default_factory=list)  # names and causes
    count: int = 0

    def __str__(self) -> str:
        names, causes = zip(*self.first[:EXAMPLES], strict=True)
        varies = len({cause for _, cause in self.first}) > 1
        return f"{few(names, count=self.count)}{'; in the first' * varies}: {causes[0]}"


class FileFaults:
    """Counts the faults of any number of files by kind, and keeps a few examples of each."""

    def __init__(self, faults: Iterable[tuple[str, object]] = ()) -> None:
        self._kinds: dict[str, _Kind] = {}
        for name, cause in faults:
            self.add(name, str(cause))

    def __len__(self) -> int:
        return sum(kind.count for kind in self._kinds.values())

    def add(self, name: str, cause: str) -> None:
        kind = self._kinds.setdefault(_DETAILS.sub("", cause.replace(name, "")), _Kind())
        kind.count += 1
        if len(kind.first) < LINES:
            kind.first.append((name, cause))

    def lines(self) -> list[str]:
        """Give a line to each file if they are few, and otherwise to each of the commonest kinds."""
        kinds = sorted(self._kinds.values(), key=lambda kind: -kind.count)
        if len(self) <= LINES:
            return [f"{name}: {cause}" for kind in kinds for name, cause in kind.first]
        rest = sum(kind.count for kind in kinds[LINES:])
        return [*map(str, kinds[:LINES]), *[f"and {rest:,} more"] * (rest > 0)]

    def message(self, heading: str, remedy: str = "") -> str:
        """List the faults between a heading and a remedy."""
        return "\n  ".join([f"{heading}:", *self.lines()]) + f"\n{remedy}" * bool(remedy)

    def error(self, things: str, remedy: str = "") -> KSCMError:
        """Make one error of all faults. `things` are the files, in the plural. A lone fault stands alone."""
        if len(self) == 1:
            return KSCMError(self.lines()[0])
        return KSCMError(self.message(f"cannot use {len(self):,} {things}", remedy))


class RowError(KSCMError):
    """A fault in one row of a list. Faults with the same remedy are of one kind."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy


@dataclass
class RowErrors:
    """Collects the faults of a list, to report each kind once."""

    name: str
    unit: str  # "line" or "row"
    kinds: dict[str, tuple[str, list[str]]] = field(default_factory=dict)  # remedy: first cause, row numbers

    def add(self, number: int, error: RowError) -> None:
        self.kinds.setdefault(error.remedy, (error.cause, []))[1].append(str(number))

    def raise_any(self) -> None:
        messages = []
        for remedy, (cause, numbers) in self.kinds.items():
            count = f" ({len(numbers):,} {self.unit}s in all: {few(numbers)})" if len(numbers) > 1 else ""
            messages.append(f"{self.name}, {self.unit} {numbers[0]}: {cause}{count}; {remedy}")
        if messages:
            raise KSCMError("\n".join(messages))
