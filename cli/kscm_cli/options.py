"""The arguments that commands share, and an option for each parameter that the API declares."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

from kscm_dask.config import PARAMETERS, Declared
from kscm_dask.errors import parameters_shown_as

Data = Annotated[
    list[str], Argument(metavar="DATA...", help="Folders of class folders, or CSV lists with path and label.")
]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Images, folders or CSV lists.")]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model file.")]
ModelOutput = Annotated[str, Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
Report = Annotated[str | None, Option(metavar="FILE.html", help="Also write a self-contained page.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.", rich_help_panel="Running")]
Verbose = Annotated[
    bool, Option("--verbose", help="Show every stage of the work, and tracebacks.", rich_help_panel="Running")
]
Config = Annotated[
    str | None,
    Option(help="Settings, which options override.", metavar="FILE.toml", rich_help_panel="Running"),
]


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


_OF_IMAGES = "reference", "pool"  # options that name images, and may be repeated
_OF_ONE_COMMAND = (
    "folds",
    "model",
    "reject",
    "repeats",
    "sort_into",
    "stride",
    "test",
    "tile",
    "top",
    "top_k",
    "train_per_class",
)
FLAGS = {name: flag(name) for name in _OF_ONE_COMMAND} | {n: flag(p.option) for n, p in PARAMETERS.items()}


@dataclass(frozen=True)
class Call:
    """The options of one command, by their Python names."""

    typed: dict[str, Any]
    from_file: dict[str, Any]
    json: bool

    @property
    def options(self) -> dict[str, Any]:
        return self.from_file | self.typed

    def beside_a_model(self, *also: str) -> dict[str, Any]:
        """Give the options without a file's settings for training, as one file may serve all commands."""
        kept = {*self.typed, *also, *(name for name, each in PARAMETERS.items() if each.about.scope == "any")}
        return {name: value for name, value in self.options.items() if name in kept}

    @property
    def skips_unreadable(self) -> bool:
        return bool(self.options.get("skip_unreadable"))


def _option(parameter: Declared) -> inspect.Parameter:
    """Make typer's description of a parameter. The API parses lists and tables, and checks ranges."""
    about, more = parameter.about, dict[str, Any]()
    kind: Any = parameter.kind if parameter.kind in (bool, int, float) else str
    flags = [flag(parameter.option), *["-C"] * (parameter.name == "C")]
    metavar = {bool: None, int: "N", float: "NUMBER"}.get(kind, "TEXT")
    if len(parameter.alternatives) == 1 and parameter.choices:
        kind, metavar = Literal[parameter.choices], "|".join(parameter.choices)
    if parameter.name in _OF_IMAGES:
        kind = list[str]
    if parameter.name == "scheduler":
        more["envvar"] = "DASK_SCHEDULER_ADDRESS"
    if parameter.name == "n_jobs":
        more["min"] = 1
    option = Option(
        *flags,
        help=about.help,
        metavar=about.metavar or metavar,
        rich_help_panel=about.section,
        show_default=False,
        **more,
    )
    return _keyword(
        parameter.name,
        Annotated[kind if kind is bool else kind | None, option],
        False if kind is bool else None,
    )


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def with_options(*scopes: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options that all take and those of more scopes, in place of its parameter `call`."""
    shared = [each for each in PARAMETERS.values() if each.about.scope in ("any", *scopes)]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(config: str | None, json: bool, verbose: bool, **values: Any) -> None:
            from kscm_cli.progress import progress_lines
            from kscm_dask.api.inputs import Places
            from kscm_dask.api.request import watched
            from kscm_dask.api.settings_file import read_settings

            given = {each.name: values.pop(each.name) for each in shared}
            typed = {name: value for name, value in given.items() if value is not None and value is not False}
            typed |= {name: Places(typed[name]) for name in _OF_IMAGES if name in typed}
            with watched(functools.partial(progress_lines, verbose)), parameters_shown_as(FLAGS):
                command(call=Call(typed, read_settings(config) if config else {}, json), **values)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "call"]
        parameters = [
            *(each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in own),
            *map(_option, shared),
            *(
                _keyword(*each)
                for each in (("config", Config, None), ("json", Json, False), ("verbose", Verbose, False))
            ),
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
