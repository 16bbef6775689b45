"""Telling which columns of a list hold the paths, the labels and the groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from kscm_storage.errors import KSCMError
from kscm_storage.file_names import as_label, image_stem
from kscm_storage.listing import NO_GROUPS, ListOptions
from kscm_storage.summaries import RowError, few

Cells = Sequence[str]

# Customary names, as `plain` spells them. Those for paths run from the most to the least telling.
_IMAGE = "(image|img|photo|picture|pic)"
_PATHS = [
    re.compile(pattern)
    for pattern in (
        "path",
        f"({_IMAGE}|rel|relative|full|local)?(file)?paths?",
        f"{_IMAGE}?(file(name)?|fname)s?|{_IMAGE}(s|names?)?",
        f"({_IMAGE}|file)?(url|uri)s?",
        f"({_IMAGE}|file|isic|external)(id|index)s?|idcode",
        "id|name",
    )
]
_LABELS = re.compile(
    f"{_IMAGE}?(label|class|category)(name|id|idx|index|label)?|labels|classes|categories|classification"
    "|target|y|truth|groundtruth|gt|truelabel|choices?|tags?|diagnosis|dx|species|breed"
)
_GROUPS = re.compile(
    "(id)?(group|patient|subject|subj|participant|slide|wsi|specimen|lesion|case|video)"
    "(s|id|ids|uid|uuid|identifier|no|nr|num|number|name|code|barcode|key|idx|index)?"
)
_TICKS = {"": False, "false": False, "no": False, "true": True, "yes": True, "x": True}
_NO_CLASS = ("unlabeled", "unlabelled")  # Roboflow's one-hot column for images without a label
_ESCAPED = re.compile(r"^'(?=\s*[=+\-@])")  # how a label that starts like a formula is kept as text
_COLUMNS_SHOWN = 12


def plain(name: str) -> str:
    """Spell a column's name without case, spaces and punctuation: `Patient ID` is `patientid`."""
    return re.sub(r"[\W_]", "", as_label(name).casefold())


def path_rank(name: str, options: ListOptions) -> int | None:
    """Rank a name as that of the path column, from 0 for the surest. None if it is not one."""
    if options.path_column:
        return 0 if plain(name) == plain(options.path_column) else None
    return next((rank for rank, pattern in enumerate(_PATHS) if pattern.fullmatch(plain(name))), None)


def names_labels(name: str, options: ListOptions) -> bool:
    """Whether this could be the name of the label column."""
    if options.label_column:
        return plain(name) == plain(options.label_column)
    return _LABELS.fullmatch(plain(name)) is not None


@dataclass(frozen=True)
class Columns:
    """The places of a list's cells."""

    path: int
    label: int | None = None
    group: int | None = None
    one_hot: dict[int, str] = field(default_factory=dict)  # in place of `label`: the class of each column
    guess: int | None = None  # in a file of predictions, filled where the image was rejected

    @property
    def has_labels(self) -> bool:
        return self.label is not None or bool(self.one_hot)

    def label_of(self, cells: Cells) -> str | None:
        if self.label is None:
            for at, name in self.one_hot.items():
                if _tick(cells[at]) is None:
                    raise RowError(
                        f"the column {name} holds '{cells[at]}'",
                        "write 0 or 1 in the classes' columns, or name a single column with `label_column`",
                    )
            ticked = [name for at, name in self.one_hot.items() if _tick(cells[at])]
            if len(ticked) > 1:
                raise RowError(
                    f"{cells[self.path]} is in several classes ({few(ticked)})",
                    "keep one class for each image, or name a single column with `label_column`",
                )
            return ticked[0] if ticked and plain(ticked[0]) not in _NO_CLASS else None
        label = cells[self.label]
        if label.startswith(('{"choices"', '[{"')):  # Label Studio's several choices, or its regions
            raise RowError(
                f"{cells[self.path]} has several labels or regions", "keep one label for each image"
            )
        if label == "unknown" and self.guess is not None and cells[self.guess]:
            return None
        return as_label(_ESCAPED.sub("", label)) or None

    def group_of(self, cells: Cells) -> str | None:
        return None if self.group is None else as_label(cells[self.group]) or None


@dataclass(frozen=True)
class Header:
    """A list's column names, with rows by which to judge them."""

    where: str  # for messages
    names: Cells
    rows: Sequence[Cells]  # each as long as `names`, or longer
    options: ListOptions

    def choose(self, strict: bool) -> Columns:
        """Choose the columns. Unless `strict`, a label or group column that is unclear is left out."""
        path = self._path()
        labels, one_hot = self._labels(path, strict)
        groups = self._groups({path, *labels, *one_hot})
        if strict and len(labels) > 1:
            raise KSCMError(f"{self._several(labels, 'labels')}; name one with `label_column`")
        if strict and len(groups) > 1:
            raise KSCMError(
                f"{self._several(groups, 'groups, which stay on one side of every split')}; "
                f"name one with `group_column`, or set that to {NO_GROUPS}"
            )
        guesses = [at for at, name in enumerate(self.names) if plain(name) in ("guess", "bestguess")]
        return Columns(path, _only(labels), _only(groups), one_hot, _only(guesses))

    def may_hold_labels(self) -> bool:
        """Whether any column could hold the labels."""
        return any(self._labels(self._path(), strict=False))

    def find(self, name: str) -> list[int]:
        """Find the columns of a name: as it is spelled or, failing that, whatever its case and spacing."""
        exact = [at for at, each in enumerate(self.names) if each == name]
        return exact or self._called(plain(name))

    def lacks(self, name: str, option: str) -> KSCMError:
        """Make the error for a column that is not there."""
        found = few([each for each in self.names if each], _COLUMNS_SHOWN)
        return KSCMError(
            f"{self.where}: no column is named '{name}' (found {found}); name the right one with `{option}`"
        )

    def _path(self) -> int:
        named = self.options.path_column
        found = self.find(named) if named else self._called("path")
        if len(found) > 1:
            raise KSCMError(f"{self.where}: two columns are named '{named or 'path'}'")
        if not found and not named:
            ranks = {at: path_rank(name, self.options) for at, name in enumerate(self.names)}
            customary = sorted((at for at in ranks if ranks[at] is not None), key=lambda at: ranks[at] or 0)
            files = [at for at in ranks if self._holds_files(at) and "mask" not in plain(self.names[at])]
            telling = [at for at in customary if ranks[at] != len(_PATHS) - 1]  # more than `id` or `name`
            found = [at for at in customary if at in files] or telling
            found = found or (files if len(files) == 1 else customary)
        if not found:
            raise self.lacks(named or "path", "path_column")
        return found[0]

    def _labels(self, path: int, strict: bool) -> tuple[list[int], dict[int, str]]:
        """Find the columns that could hold the labels, or else the one-hot columns."""
        if named := self.options.label_column:
            if not (found := self.find(named)) and strict:
                raise self.lacks(named, "label_column")
            return found, {}
        if found := self._called("label"):
            # In the rows of an evaluation, `label` is the model's answer.
            return found + (self._called("truth") if self._called("probability") else []), {}
        others = [at for at, name in enumerate(self.names) if at != path and name]
        found = [at for at in others if names_labels(self.names[at], self.options)]
        binary = [at for at in others if self._is_binary(at)]
        ticks = (sum(bool(_tick(row[at])) for at in binary) for row in self.rows)
        if len(binary) > 1 and (not found or (set(found) <= set(binary) and set(ticks) == {1})):
            return [], {at: as_label(self.names[at]) for at in binary}
        found = [at for at in found if self._is_filled(at)] or found[:1]
        if self._say_the_same(found):  # a class's number beside its name
            return [min(found, key=lambda at: all(row[at].isdigit() for row in self.rows if row[at]))], {}
        return found, {}

    def _groups(self, taken: set[int]) -> list[int]:
        """Find the columns that could hold the groups."""
        if not self.options.wants_groups:
            return []
        if self.options.group_column and (found := self.find(self.options.group_column)):
            return found
        customary = [at for at, name in enumerate(self.names) if _GROUPS.fullmatch(plain(name))]
        found = [at for at in customary if at not in taken and self._is_filled(at)]
        return [at for at in found if plain(self.names[at]) == "group"] or found

    def _called(self, name: str) -> list[int]:
        return [at for at, each in enumerate(self.names) if plain(each) == name]

    def _is_filled(self, at: int) -> bool:
        return any(row[at] for row in self.rows)

    def _is_binary(self, at: int) -> bool:
        """Whether nearly all cells are 0 or 1. A stray value must be reported, not make a class vanish."""
        ticks = [_tick(row[at]) for row in self.rows if row[at]]
        return 3 * ticks.count(None) < len(ticks)

    def _holds_files(self, at: int) -> bool:
        cells = [row[at] for row in self.rows[:100] if row[at]]
        return 2 * sum(image_stem(cell) is not None for cell in cells) > len(cells)

    def _say_the_same(self, places: list[int]) -> bool:
        """Whether several columns divide the rows in the same way."""
        if len(places) < 2:
            return False
        together = {tuple(row[at] for at in places) for row in self.rows}
        return all(len(set(column)) == len(together) for column in zip(*together, strict=True))

    def _several(self, places: list[int], what: str) -> str:
        count = "two" if len(places) == 2 else len(places)
        names = few([self.names[at] for at in places], _COLUMNS_SHOWN)
        return f"{self.where}: {count} columns ({names}) could hold the {what}"


@lru_cache(256)
def _tick(cell: str) -> bool | None:
    """Read a cell of a one-hot column, or give None if it is neither 0 nor 1."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _TICKS.get(cell.lower())


def _only(places: list[int]) -> int | None:
    return places[0] if len(places) == 1 else None
