"""One short message for a fault that many files or rows share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kscm_storage.errors import KSCMError

EXAMPLES = 3


def few(names: Sequence[str], most: int = EXAMPLES) -> str:
    """Join the first names, and count the rest: "a, b, c and 997 more"."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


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
