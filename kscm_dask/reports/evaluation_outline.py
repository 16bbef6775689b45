"""What the terminal and the page say of an evaluation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kscm_dask.reports.cues import WHAT_IS_A_CUE, meaning
from kscm_dask.reports.insight import Contributions
from kscm_dask.reports.outline import Figure, Outline, Section, Table
from kscm_dask.text import counted
from kscm_storage.summaries import few

Summary = Mapping[str, Any]  # as `Evaluation.to_dict` gives it

NAMED = 20  # classes in one warning
BRIEF_LEAKS = 5


def evaluation_outline(
    summary: Summary, sources: Sequence[tuple[str, str]], warned: Sequence[str], cues: Contributions | None
) -> Outline:
    """Put an evaluation into words. `sources` name its images, and `warned` is what the run warned of."""
    figures, sections = list[Figure](), list[Section]()
    if "mean_iou" in summary:
        figures += [
            Figure("Mean IoU", f"{summary['mean_iou']:.1%}", f"of {counted(len(summary['iou']), 'keyword')}"),
            Figure("Pixel accuracy", f"{summary['pixel_accuracy']:.1%}", "of the labelled pixels"),
        ]
        sections.append(_keywords(summary))
    if len(summary["classes"]) > 1 or not sections:  # one class is always right
        figures += _figures(summary)
        sections += [_classes(summary), *_voters(summary), *([_cues(cues)] if cues else [])]
    if leaks := [(each["path"], each["shares"]) for each in _distinct_leaks(summary)]:
        text = "These test images share a picture or a group with the training images. Keep each on one side."
        table = Table(("test image", "shares"), leaks, brief=BRIEF_LEAKS)
        sections.append(Section("leaks", "Leaks", text, table))
    facts = [*sources, ("Protocol", summary["protocol"]), ("Grouping", summary["grouping"]["description"])]
    return Outline("Evaluation", facts, [*warned, *_warnings(summary)], figures, sections)


def _distinct_leaks(summary: Summary) -> list[dict[str, str]]:
    return list({each["path"]: each for each in summary["leaks"]}.values())


def _warnings(summary: Summary) -> Iterator[str]:
    if leaks := _distinct_leaks(summary):
        images = counted(len(leaks), "test image")
        yield f"training shares a picture or a group with {images}, which flatters the result"
    if new := summary["classes_not_in_model"]:
        yield f"the model lacks these test classes, whose images all count as errors: {few(new, NAMED)}"
    if untested := summary["classes_not_tested"]:
        yield f"no test image is of these classes: {few(untested, NAMED)}"


def _figures(summary: Summary) -> Iterator[Figure]:
    low, high = summary["balanced_accuracy_interval"]
    yield Figure(
        "Balanced accuracy", f"{summary['balanced_accuracy']:.1%}", f"95% interval {low:.1%} to {high:.1%}"
    )
    wrong = summary["predictions"] - np.trace(summary["confusion"])
    yield Figure("Accuracy", f"{summary['accuracy']:.1%}", f"{wrong:,} wrong of {summary['predictions']:,}")
    if (clean := summary.get("without_leaks")) and clean["predictions"]:
        note = f"balanced, on {counted(clean['predictions'], 'other test image')}"
        yield Figure("Without the leaks", f"{clean['balanced_accuracy']:.1%}", note, True, "leaks")
    yield from _of_two_classes("ROC AUC", summary)
    if grouped := summary.get("by_group"):
        mixed = f", {grouped['mixed_groups']:,} of them scored class by class" * bool(grouped["mixed_groups"])
        note = f"balanced, on {counted(grouped['groups'], 'group')}{mixed}"
        yield Figure("By group", f"{grouped['balanced_accuracy']:.1%}", note)
        yield from _of_two_classes("ROC AUC by group", grouped)
    if len(splits := summary["splits"]) > 1:
        yield Figure("Weakest split", f"{min(splits):.1%}", f"the best has {max(splits):.1%}")
    yield Figure("Calibration error", f"{summary['calibration_error']:.3f}", "0 if probabilities come true")


def _of_two_classes(name: str, scores: Summary) -> Iterator[Figure]:
    if "roc_auc" in scores:
        note = "for {positive_class}: sensitivity {sensitivity:.1%}, specificity {specificity:.1%}"
        yield Figure(name, f"{scores['roc_auc']:.3f}", note.format(**scores))


def _classes(summary: Summary) -> Section:
    classes, confusion, tested = summary["classes"], np.array(summary["confusion"]), summary["per_class"]
    said, rows = confusion.sum(axis=0), {}
    for label, name in enumerate(classes):
        if name in tested:
            errors = confusion[label] * (np.arange(len(classes)) != label)
            tied = [classes[other] for other in np.flatnonzero(errors == errors.max())]
            rows[name] = (
                name,
                f"{tested[name]['predictions']:,}",
                f"{tested[name]['recall']:.1%}",
                f"{confusion[label, label] / said[label]:.1%}" if said[label] else "",
                f"{few(tied)} ({errors.max():,}{' each' * (len(tied) > 1)})" if errors.any() else "",
            )
    order = sorted(rows, key=lambda name: tested[name]["recall"])
    header = ("class", "tested", "recall", "precision", "most often taken for")
    text = (
        "The weakest first. Recall is the share of a class that was found, and precision is how often its "
        "name was right. Balanced accuracy is the mean recall."
    )
    bars = [tested[name]["recall"] for name in order]
    return Section("classes", "Classes", text, Table(header, [rows[name] for name in order], bars, 2))


def _keywords(summary: Summary) -> Section:
    iou, recalls, areas = summary["iou"], summary["per_keyword"], summary["area_ratio"]
    order = sorted(iou, key=iou.__getitem__)
    rows = [
        (
            name,
            f"{iou[name]:.1%}",
            *((f"{recalls[name]:.1%}", f"{areas[name]:.2f}") if name in recalls else ("", "")),
        )
        for name in order
    ]
    text = (
        "The weakest first. IoU is the area where both the masks and the model have a keyword, over the area "
        "where either has it. Area is the model's over the masks'."
    )
    table = Table(("keyword", "IoU", "recall", "area"), rows, [iou[name] for name in order])
    return Section("keywords", "Keywords", text, table)


def _voters(summary: Summary) -> Iterator[Section]:
    if len(voters := summary.get("voters", {})) > 1:
        rows = [(name, f"{alone:.1%}") for name, alone in voters.items()]
        text = "The answer combines several models' votes. This is how each would do alone."
        table = Table(("voter", "balanced accuracy"), rows, list(voters.values()))
        yield Section("voters", "Each voter alone", text, table)


def _cues(found: Contributions) -> Section:
    rows = [
        (
            term.name,
            f"{term.weight:.3g}",
            f"{term.alone:.1%}",
            "" if term.left_out is None else f"{term.left_out:.1%}",
            meaning(term.name),
        )
        for term in found.terms
    ]
    text = (
        f"{WHAT_IS_A_CUE} This is the balanced accuracy with each cue alone, and with it left out. It is "
        f"cross-validated on {counted(found.images, 'training image')}, where all cues together reach "
        f"{found.together:.1%} and one image is worth {100 / found.images:.1f} points."
    )
    header = ("cue", "weight", "alone", "left out", "looks at")
    table = Table(header, rows, [term.alone for term in found.terms], 2)
    return Section("terms", "What each cue contributes", text, table)
