"""What `kscm info` says of a model or a store, and what an evaluation's page says of the settings."""

import math
from collections.abc import Mapping
from typing import Any

from kscm_dask.config import SETTINGS
from kscm_dask.reports.outline import Outline, Section, Table
from kscm_dask.text import counted

Values = Mapping[str, Any]

ACCURACY = "Cross-validated accuracy"
FITTED = {
    "side": "Images are scaled to about side x side pixels.",
    "ranges": "The values that count as black and as white.",
    "band_ranges": "For each band, the values that count as black and as white.",
    "backbone": "The pretrained network.",
    "backbone_sha256": "The hash of its weights.",
    "symmetry": "Whether a mirrored (mirror) or also a turned (full) image counts as the same.",
    "model_sizes": "Hidden states x Gaussians, of each HMM.",
    "em_steps": "The steps that adapt the HMM to an image.",
    "vector_length": "The numbers that describe one image.",
    "stored_images": "The images that a new one is compared with.",
    "projection": "Whether blur, noise and exposure are ignored.",
    "weights": "How much each cue counts.",
    "gamma": "How fast likeness falls as two images differ.",
    "C": "How closely the SVM fits the training images.",
    "diagonal_shift": "What was added to the kernel to make it positive definite.",
    "keywords": "The names that regions can get.",
    "scale": "The scale of the blocks that get keywords.",
}


def info_outline(about: Values) -> Outline:
    """Put the values of `kscm info --json` into words."""
    facts = [("Kind", about["kind"])]
    if "stages" in about:
        rows = [(name, f"{each['tasks']:,}", f"{each['bytes']:,}") for name, each in about["stages"].items()]
        stages = Section("stages", "Stored work", table=Table(("stage", "tasks", "bytes"), rows))
        return Outline("Workspace", facts, sections=[stages])
    if "complete" in about:
        tiles = (
            f"; {about['tiles_written']:,} of {counted(about['tiles'], 'tile')}" if "tiles" in about else ""
        )
        facts.append(("State", ("complete" if about["complete"] else "unfinished") + tiles))
    if "settings" not in about:
        return Outline("Kernel store", facts)
    facts += [("Images", f"{about['images']:,}"), ("Grouping", about["grouping"]["description"])]
    facts += training_facts(about)
    return Outline(
        "Model",
        facts,
        sections=[*_classes(about), *_voters(about), *settings_sections(about, explained=False)],
    )


def training_facts(about: Values) -> list[tuple[str, str]]:
    """Say what became of a model's pool, if it had one, and how accurate the model is."""
    pool, found, facts = about.get("pool"), about.get("cross_validation"), []
    if pool:
        use = "learned from and measured on" if pool["learned_from"] else "novelty is measured on"
        facts.append(("Pool", f"{use} {counted(pool['images'], 'unlabelled image')}"))
    if found and pool:
        # The estimate rests on the labels, so it is about as sure as a test on that many images.
        labels, accuracy = about["images"], found["accuracy"]
        moderate = (accuracy * labels + 2) / (labels + 4)
        margin = 200 * math.sqrt(moderate * (1 - moderate) / (labels + 4))
        figures = f"about {found['balanced_accuracy']:.0%} balanced, {accuracy:.0%} in all"
        facts.append((ACCURACY, f"{figures}, give or take {margin:.0f} points, estimated for the pool"))
    elif found:
        figures = f"{found['balanced_accuracy']:.1%} balanced, {found['accuracy']:.1%} in all"
        facts.append((ACCURACY, f"{figures}, on {counted(found['images'], 'held-out training image')}"))
    elif pool:
        facts.append((ACCURACY, "unknown, as chosen images are no fair test; evaluate on some random ones"))
    return facts


def settings_sections(about: Values, explained: bool = True) -> list[Section]:
    """List what was fitted, and the other settings that have an effect. A terminal has no room to explain."""
    fitted = {name: value for name, value in about["fitted"].items() if name != "accuracy_tables"}
    given = {name: value for name, value in _in_effect(about).items() if name not in fitted}
    header = ("setting", "value", "meaning")[: 2 + explained]
    chosen = [(name, _in_words(value), FITTED.get(name, ""))[: len(header)] for name, value in fitted.items()]
    others = [
        (name, _in_words(value), SETTINGS[name].about.help)[: len(header)] for name, value in given.items()
    ]
    return [
        Section("fitted", f"Fitted to {counted(about['images'], 'image')}", table=Table(header, chosen)),
        Section("settings", "Other settings", table=Table(header, others)),
    ]


def _in_effect(about: Values) -> dict[str, Any]:
    """Leave out the settings that were left to the fit, and those of parts which the model lacks."""
    settings = about["settings"]
    parts = {settings["method"], *["svm"] * (settings["method"] == "kernel" or settings["kernel_votes"])}
    return {
        name: value
        for name, value in settings.items()
        if name != "backbone"  # one that is used is among the fitted; older files name one in any case
        and value not in (None, "auto", (), [], {})
        and not parts.isdisjoint(SETTINGS[name].about.parts)
        and (about["classes"] or SETTINGS[name].about.scope != "learning")
    }


def _in_words(value: Any, inner: bool = False) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(each, True)}" for name, each in value.items())
    if isinstance(value, list | tuple):  # one inside another is a range
        return (" to " if inner else ", ").join(_in_words(each, True) for each in value if each != "")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "auto" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _classes(about: Values) -> list[Section]:
    recalls = about.get("cross_validation", {}).get("recall", {})
    header = ("class", "images", "held-out recall")[: 2 + bool(recalls)]
    rows = [
        (name, f"{count:,}", f"{recalls[name]:.1%}" if name in recalls else "")[: len(header)]
        for name, count in about["classes"].items()
    ]
    return [Section("classes", counted(len(rows), "class"), table=Table(header, rows))] if rows else []


def _voters(about: Values) -> list[Section]:
    if not (tables := about["fitted"].get("accuracy_tables")):
        return []
    rows = [
        (name, *(f"{table[name][label]:.1%}" for table in tables.values()))
        for label, name in enumerate(about["classes"])
    ]
    text = "How often each voter is right when it votes for a class. --json has the whole accuracy_tables."
    return [Section("voters", "Voters", text, Table(("vote", *tables), rows))]
