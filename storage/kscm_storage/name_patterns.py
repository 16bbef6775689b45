"""Labels and groups taken from file names by a regular expression."""

import posixpath
import re
from dataclasses import replace

from kscm_storage.errors import KSCMError
from kscm_storage.file_names import as_label
from kscm_storage.listing import ListOptions, Source
from kscm_storage.summaries import few


class NamePattern:
    """The user's `label_pattern`. Without one, it gives neither labels nor groups."""

    def __init__(self, options: ListOptions) -> None:
        self.text = options.label_pattern or ""
        try:
            self.pattern = re.compile(self.text)
        except re.error as error:
            raise KSCMError(f"`label_pattern` {self.text} is not a regular expression: {error}") from error
        named = self.pattern.groupindex
        others = (number for number in range(1, self.pattern.groups + 1) if number != named.get("group"))
        self.label = named.get("label") or next(others, None)  # the number of a group of the pattern
        self.group = named.get("group") if options.wants_groups else None
        if self.text and not self.pattern.groups:
            raise KSCMError(
                f"`label_pattern` {self.text} marks no part of the name; put the label in parentheses, "
                r"as in ^(.+)_\d+ for cat_001.jpg"
            )

    def fill(self, source: Source) -> Source:
        """Give an image the label and the group that it lacks, as far as its name holds them."""
        if not (self.label or self.group):
            return source
        name = as_label(source.relative if "/" in self.text else posixpath.basename(source.relative))
        match = self.pattern.search(name) or self.pattern.search(posixpath.splitext(name)[0])
        label, group = ((match[at] or "").strip() if match and at else "" for at in (self.label, self.group))
        return replace(source, label=source.label or label or None, group=source.group or group or None)

    def fill_all(self, sources: list[Source]) -> list[Source]:
        """Do as `fill`, and refuse the names that the pattern does not fit."""
        filled = [self.fill(source) for source in sources]
        if unfit := [each.name for each in filled if not each.label or (self.group and not each.group)]:
            raise KSCMError(
                f"`label_pattern` {self.text} does not fit {len(unfit):,} of {len(filled):,} file names "
                f"({few(unfit)}); change it, or move those files away"
            )
        return filled
