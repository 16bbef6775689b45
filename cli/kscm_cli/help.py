"""The help of one command: its options by section, with no Python type and no description cut short."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


def _is_option(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")


class Command(TyperCommand):
    """A command whose help names a value only by its metavar."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        needed = [each for each in self.get_params(ctx) if each.required]
        pieces = [f"{each.opts[-1]} " * _is_option(each) + str(each.metavar) for each in needed]
        return [*pieces, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for each in self.get_params(ctx):
            text = getattr(each, "help", None) or ""
            if _is_option(each):
                flags = ", ".join(sorted(each.opts, key=len))
                default = each.default if each.default and each.metavar else None
                text += f" The default is {default}." * (default is not None)
                text += f" The default is ${each.envvar}." * bool(each.envvar)
                title = getattr(each, "rich_help_panel", None) or "Options"
                sections[title].append((f"{flags} {each.metavar or ''}".strip(), text))
            else:
                sections["Arguments"].append((str(each.metavar), text))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
