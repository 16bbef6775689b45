"""Deciding, for a set of masks as a whole, which keyword each value or colour stands for.

One mask cannot settle it: 0 and 255 are two keywords in a black and white set, but one keyword and the
unlabelled rest in a set of scribbles. docs/masks.md gives the rules.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from kscm_dask.compute.arrays import Bools, Ints, Pixels
from kscm_dask.errors import ImageError, KSCMError
from kscm_dask.images.masks import (
    COLOUR,
    HIDDEN,
    UNLABELLED,
    Contents,
    MaskImage,
    colour_code,
    colour_of,
    spell,
)

UNKNOWN = -1
_WHITE = 255
_VOC_OUTLINE = colour_code((224, 224, 192))
_NEAR = 12  # in each channel: how far compression or a colour profile moves a colour
_OFTEN_UNDRAWN = re.compile(r"background|^(bg|void|none|other|unknown)$", re.IGNORECASE)

# Pairs of a value or colour and its keyword's index. Every colour lies above COLOUR here, greys included.
Codes = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Vocabulary:
    """What the user has said about the keywords. The index UNLABELLED may stand in either map."""

    names: tuple[str, ...]  # by index; "" where there is none
    values: Mapping[int, int]  # a mask's value -> index
    colours: Mapping[int, int]  # a colour's code -> index
    unlabelled: frozenset[int] = frozenset()  # codes
    numbered: bool = False  # the values were given, and are not just the names' places
    from_zero: bool = False  # the names' places are known to be the values

    def codes(self, legend: "Legend") -> Codes:
        """List what the values and colours stood for in a set, so that later masks can be read alike."""
        is_binary = len(legend.ranked) == 2 and 0 in legend.ranked  # such masks explain themselves
        values = legend.ranked if legend.ranked and not is_binary else self.values
        colours = {
            code if code >= COLOUR else COLOUR + code * 0x010101: i for code, i in self.colours.items()
        }
        return tuple(sorted({**values, **colours}.items()))

    def as_in_training(self, codes: Codes) -> "Vocabulary":
        """Fill in the values and colours that a model's training masks had."""
        values = {code: index for code, index in codes if code < COLOUR} or self.values
        colours = {colour_code((code - COLOUR).to_bytes(3)): index for code, index in codes if code >= COLOUR}
        numbered = any(index not in (value, UNLABELLED) for value, index in values.items())
        return replace(
            self, values=values, colours=self.colours or colours, numbered=numbered, from_zero=True
        )


@dataclass(frozen=True)
class Legend:
    """How the masks of one set are read."""

    index_of: Mapping[int, int]  # a code -> a keyword's index, or UNLABELLED
    unlabelled: frozenset[int] = frozenset()  # codes, as stored or as shown
    through_palette: bool = False
    by_colour: bool = False
    among_colours: Mapping[int, int] = field(default_factory=dict)  # for a mask of indices in a coloured set
    pair: tuple[int, ...] = ()  # the indices of False and True, if there are two keywords
    settled: bool = False  # more masks would not change this legend
    ranked: Mapping[int, int] = field(default_factory=dict)  # if the lowest value is the first keyword

    def indices(self, contents: Contents) -> Ints:
        """The index of each entry of `contents`: a keyword's, UNLABELLED or UNKNOWN."""
        codes = contents.codes(self.through_palette)
        index_of, held = self.index_of, set(codes.tolist()) - {HIDDEN, UNLABELLED}
        if contents.is_boolean and self.pair:
            index_of = dict(enumerate(self.pair))
        elif held <= self.among_colours.keys() and held - {0, *index_of}:
            index_of = {UNLABELLED: UNLABELLED, **self.among_colours}
        indices = np.array([index_of.get(code, UNKNOWN) for code in codes.tolist()])
        if self.by_colour and UNKNOWN in indices:
            indices = np.where(indices == UNKNOWN, self._of_unlisted_colours(codes), indices)
        return np.where(_ignored(contents, self.unlabelled) | (codes == HIDDEN), UNLABELLED, indices)

    def apply(self, mask: MaskImage) -> Pixels:
        """Turn a mask into keyword indices. Raises ImageError if it holds something without a keyword."""
        indices = self.indices(mask.contents)
        if (unknown := indices == UNKNOWN).any():
            if self.by_colour:
                unknown &= _is_solid(mask)  # smoothed edges blend the colours of their two sides
            if unknown.any():
                code = int(
                    mask.contents.codes(self.through_palette)[(unknown * mask.contents.counts).argmax()]
                )
                remark = f" (the set's other masks hold {_some(self.ranked)})" if self.ranked else ""
                raise ImageError(
                    f"the mask holds the {'colour' if code >= COLOUR else 'index'} {spell(code)}, which has "
                    f"no keyword{remark}; list it in `keywords`, or name it with `unlabelled`"
                )
        return mask.paint(np.where(indices == UNKNOWN, UNLABELLED, indices).astype(np.uint8))

    def _of_unlisted_colours(self, codes: Ints) -> Ints:
        """Take a colour very near a listed one for it. Black, grey and white are otherwise unlabelled."""
        colours, listed = colour_of(codes), colour_of(np.array(list(self.index_of)))
        gaps = np.abs(listed[:, None] - listed).max(axis=2)
        reach = min(_NEAR, gaps[gaps > 0].min(initial=255) // 3)
        is_neutral = (np.ptp(colours, axis=1) <= _NEAR) | (codes == _VOC_OUTLINE)
        indices = np.where(is_neutral, UNLABELLED, UNKNOWN)
        for colour, index in zip(listed, self.index_of.values(), strict=True):
            indices[np.abs(colours - colour).max(axis=1) <= reach] = index
        return indices


def decide_legend(masks: Mapping[str, Contents], words: Vocabulary) -> Legend:
    """Choose how to read a set from the contents of some of its masks, by name.

    Raises KSCMError where they allow several readings, or none.
    """
    order = list(dict.fromkeys(index for _, index in sorted(words.values.items()) if index != UNLABELLED))
    base = Legend(words.values, words.unlabelled, pair=tuple(order) if len(order) == 2 else ())
    shown = set[int]().union(*_held(masks, words, True).values())
    listed = {code for code in shown if code in words.colours}
    by_colour = replace(
        base,
        index_of=words.colours,
        among_colours=words.values,
        through_palette=True,
        by_colour=True,
        settled=True,
    )
    if any(code >= COLOUR for code in listed) or (shown and listed == shown != {0}):
        return by_colour
    base = replace(base, through_palette=_palettes_disagree(masks.values()))
    held = _held(masks, words, base.through_palette)
    if any(code >= COLOUR for codes in held.values() for code in codes):
        if words.colours and any(_shows_keywords(contents, by_colour) for contents in masks.values()):
            return by_colour  # compression has moved every colour a little
        return _by_customary_colours(held, words, order, replace(base, through_palette=True))
    if base.pair and _has_soft_edges(masks.values(), held):
        halves = {level: base.pair[level >= 128] for level in range(256)}
        return replace(base, index_of=halves, settled=True)
    return _by_value(held, words, base)


def _by_value(held: Mapping[str, set[int]], words: Vocabulary, base: Legend) -> Legend:
    """Read the values as indices if they are, and otherwise as the keywords from the lowest value up."""
    seen = set[int]().union(*held.values())
    named = {value: index for value, index in sorted(words.values.items()) if index != UNLABELLED}
    seen -= set(words.values) - set(named)
    as_indices = replace(base, index_of={_WHITE: UNLABELLED, -1: UNLABELLED, **words.values})
    strays = seen - set(as_indices.index_of)
    indices = seen & set(named) - {0}  # 0 is as likely in any other reading
    if not strays and (indices or _WHITE not in seen):
        if indices and base.pair and _WHITE not in named and _is_mixed(held, indices):
            raise KSCMError(_mixed_message(held, indices))
        # Until the lowest value shows, the masks may count from 1.
        if indices and 0 not in seen and 0 in named:
            _refuse_unclear_start(held, indices, words)
        return replace(as_indices, settled=bool(indices) and (0 in seen or 0 not in named))
    levels = sorted(seen - {-1})
    if _WHITE in seen and 0 not in seen and len(levels) == len(named) + 1:
        levels.remove(_WHITE)
    counts_from_one = not words.numbered and levels == list(range(1, len(named) + 1))
    # A list that skips numbers, or starts at 1, means them.
    is_plain = list(named) == list(range(len(named))) or not words.numbered
    if len(levels) == len(named) and is_plain and (counts_from_one or not indices):
        ranked = dict(zip(levels, named.values(), strict=True))
        return replace(base, index_of={_WHITE: UNLABELLED, -1: UNLABELLED, **ranked}, ranked=ranked)
    astray = [name for name, codes in held.items() if codes & strays]
    if strays and (len(astray) > len(held) / 2 or (_WHITE in seen and not indices)):
        raise KSCMError(
            f"the masks hold the values {_some(seen)}, and the {len(named)} keywords are for {_some(named)}, "
            f"so it is unclear what {_some(strays)} means in {_examples(astray, len(held))}. Give each "
            "keyword its value in `keywords`, as in '128 road', and name any other with `unlabelled`"
        )
    return as_indices  # reading names each mask with a stray value


def _refuse_unclear_start(held: Mapping[str, set[int]], indices: set[int], words: Vocabulary) -> None:
    """Stop if masks without a 0 could as well lack the last keyword as the first."""
    if words.numbered or words.from_zero or _OFTEN_UNDRAWN.search(first := words.names[words.values[0]]):
        return
    name = next(name for name, codes in held.items() if codes & indices)
    raise KSCMError(
        f"the masks, such as {name}, hold the values {_some(indices)} but no 0, so it is unclear whether "
        f"they count from 0 or from 1. Give each keyword its value in `keywords`, starting with '0 {first}' "
        f"or '1 {first}'"
    )


def _is_mixed(held: Mapping[str, set[int]], indices: set[int]) -> bool:
    """Whether some masks hold 0 and 1, others 0 and 255, and none shows 255 to be a third thing."""
    with_white = [codes for codes in held.values() if _WHITE in codes]
    return {0, _WHITE} in with_white and not any(codes & indices for codes in with_white)


def _mixed_message(held: Mapping[str, set[int]], indices: set[int]) -> str:
    white = [name for name, codes in held.items() if _WHITE in codes]
    other = next(name for name, codes in held.items() if codes & indices)
    return (
        f"{other} marks the second keyword with {_some(indices)}, yet there are only 0 and 255 in "
        f"{_examples(white, len(held))}. If 255 is that keyword too, list it under both values in "
        "`keywords`; if not, set `unlabelled` to 255"
    )


def _shows_keywords(contents: Contents, legend: Legend) -> bool:
    """Whether some colour of a mask, other than a grey, is a keyword's."""
    return bool(set(legend.indices(contents)[contents.shown >= COLOUR].tolist()) - {UNKNOWN, UNLABELLED})


def _by_customary_colours(
    held: Mapping[str, set[int]], words: Vocabulary, order: Sequence[int], base: Legend
) -> Legend:
    """Read colours that the keywords do not give: Pascal VOC's, or one colour on black."""
    seen = set[int]().union(*held.values())
    voc = {_voc_colour(value): index for value, index in words.values.items() if 0 <= value < 255}
    if not words.colours and len(order) == 2 and len(seen) == 2 and 0 in seen:
        return replace(base, index_of=dict(zip(sorted(seen), order, strict=True)))
    if not words.colours and seen <= {*voc, _VOC_OUTLINE}:
        return replace(base, index_of=voc | {_VOC_OUTLINE: UNLABELLED})
    coloured = [name for name, codes in held.items() if max(codes, default=0) >= COLOUR]
    given = f"gives the colours {_some(words.colours)}" if words.colours else "gives no colours"
    raise KSCMError(
        f"there are the colours {_some(code for code in seen if code >= COLOUR)} in "
        f"{_examples(coloured, len(held))}, and `keywords` {given}. Write each keyword with its colour in "
        f"the masks, as in '{spell(max(seen))} {words.names[order[-1]]}'"
    )


def _voc_colour(index: int) -> int:
    """Pascal VOC deals the bits of an index out to red, green and blue, from the top bit down."""
    channels = [sum((index >> 3 * at + channel & 1) << 7 - at for at in range(3)) for channel in range(3)]
    return colour_code(channels)


def _ignored(contents: Contents, unlabelled: Collection[int]) -> Bools:
    """Which entries the user has named: by their value or, in a palette, by their colour."""
    codes = list(unlabelled)
    return np.isin(contents.stored, codes) | np.isin(contents.shown, codes)


def _held(masks: Mapping[str, Contents], words: Vocabulary, through_palette: bool) -> dict[str, set[int]]:
    """The codes in each mask that need a meaning. Those of a boolean mask have one."""
    return {
        name: set(each.codes(through_palette)[~_ignored(each, words.unlabelled)].tolist()) - {HIDDEN}
        for name, each in masks.items()
        if not each.is_boolean
    }


def _palettes_disagree(masks: Iterable[Contents]) -> bool:
    """Whether a colour is stored in two ways, as when a PNG optimiser gives each file its own palette."""
    stored_as: dict[int, int] = {}
    for contents in masks:
        pairs = dict(zip(contents.shown.tolist(), contents.stored.tolist(), strict=True))
        if contents.is_boolean or len(pairs) < len(contents.stored):
            continue
        if any(stored_as.setdefault(shown, stored) != stored for shown, stored in pairs.items()):
            return True
    return False


def _has_soft_edges(masks: Collection[Contents], held: Mapping[str, set[int]]) -> bool:
    """Whether the masks are black and white, but smoothed or saved as JPEG."""
    seen = set[int]().union(*held.values())
    if len(seen) < 5 or not seen <= set(range(256)) or not any(128 <= level < _WHITE for level in seen):
        return False
    return bool(np.mean([contents.share_of_black_and_white() for contents in masks]) >= 0.85)


def _is_solid(mask: MaskImage) -> Bools:
    """Which entries of a mask's contents fill a square of 3 x 3 pixels somewhere."""
    places = mask.paint(np.arange(len(mask.contents.stored), dtype=np.float32))
    square = np.ones((3, 3), np.uint8)
    inner = places[cv2.erode(places, square) == cv2.dilate(places, square)]
    return np.bincount(inner.astype(np.intp), minlength=len(mask.contents.stored)) > 0


def _some(codes: Iterable[int]) -> str:
    ordered = sorted(codes)
    if len(ordered) > 8:
        return f"{', '.join(map(spell, ordered[:6]))}, ..., {spell(ordered[-1])}"
    return ", ".join(map(spell, ordered))


def _examples(names: Sequence[str], among: int) -> str:
    """Count the masks with some fault, and name the first few."""
    if len(names) == 1:
        return names[0]
    return f"{len(names)} of the {among} masks that were read, such as {', '.join(names[:3])}"
