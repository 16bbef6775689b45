"""What the terminal and the page say of an explanation."""

from collections.abc import Mapping
from typing import Any

from kscm_dask.reports.cues import WHAT_IS_A_CUE, meaning
from kscm_dask.reports.outline import Figure, Outline, Section, Table
from kscm_dask.text import counted

Summary = Mapping[str, Any]  # as `Explanation.to_dict` gives it

LIKELIEST = 5  # classes


def explanation_outline(summary: Summary, unfamiliar: bool, stored: int) -> Outline:
    """Put an explanation into words. The model compared the image with so many `stored` images."""
    label, answer = summary["label"], summary["predicted"]
    facts = [
        ("Image", summary["path"]),
        ("The model's answer", f"{answer}, {summary['probabilities'][answer]:.1%}"),
    ]
    title, warnings = f"Why {'not ' * (label != answer)}{label}?", []
    if unfamiliar:
        title = "This image is unlike the training images"
        facts[1] = ("The model's answer", f"{answer}, which is only a guess")
        warnings.append(
            "this image is unlike the training images, so it may be of none of the classes. The model must "
            "share 100% among them all the same: do not trust its probability or its heat map"
        )
    novelty = Figure(
        "Novelty", f"{summary['novelty']:.2f}", "from 0 to 1; familiar images average 0.5", unfamiliar
    )
    figures = [
        Figure("Probability", f"{summary['probability']:.1%}", f"of {label}"),
        Figure("Score", f"{summary['score']:+.2f}", f"for {label}; the highest score wins"),
    ]
    sections = [_cues(summary), _training_images(summary, stored)]
    if unfamiliar:
        return Outline(title, facts, warnings, [novelty], sections)
    return Outline(title, facts, warnings, [*figures, novelty], [*sections, _classes(summary)])


def _cues(summary: Summary) -> Section:
    terms = summary["terms"]
    rows = [(name, f"{t['effect']:+.2f}", f"{t['share']:.0%}", meaning(name)) for name, t in terms.items()]
    table = Table(
        ("cue", "adds to the score", "share", "looks at"), rows, [t["share"] for t in terms.values()], 2
    )
    text = (
        f"{WHAT_IS_A_CUE} Without a cue, the score for {summary['label']} would fall by what that cue adds."
    )
    return Section("terms", "Cues", text, table)


def _training_images(summary: Summary, stored: int) -> Section:
    rows = [
        (each["path"], each["label"], f"{each['effect']:+.2f}", f"{each['divergence']:.2f}")
        for each in [*summary["supports"], *summary["opponents"]]
    ]
    text = (
        f"The model compares this image with {counted(stored, 'training image')}. Each adds to the score for "
        f"{summary['label']} or takes from it, by the weight that training gave it and by how alike the two "
        "are. These add and take the most. The divergence says how much two images differ; 0 is the same "
        "picture."
    )
    table = Table(("training image", "label", "adds to the score", "divergence"), rows)
    return Section("supports", "The training images that decide", text, table)


def _classes(summary: Summary) -> Section:
    ranked = enumerate(summary["probabilities"].items())
    shown = {name: chance for rank, (name, chance) in ranked if rank < LIKELIEST or name == summary["label"]}
    rows = [(name, f"{chance:.1%}") for name, chance in shown.items()]
    table = Table(("class", "probability"), rows, list(shown.values()))
    return Section("classes", "The likeliest classes", table=table)
