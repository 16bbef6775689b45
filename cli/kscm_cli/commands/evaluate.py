"""kscm evaluate"""

from typing import Annotated, Any

from typer import Option

from kscm_cli.options import Call, Data, Report, with_options
from kscm_cli.output import note, say, say_json, say_table


@with_options("features", "learning")
def evaluate(
    data: Data,
    call: Call,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Test this model on DATA.")] = None,
    test: Annotated[list[str] | None, Option(metavar="DATA", help="Train on DATA and test on this.")] = None,
    train_per_class: Annotated[
        int | None, Option(min=2, metavar="N", help="Train on N random images a class.")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="R", help="How many such splits; 1 by default.")
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="K", help="Cross-validate; the default, with 5.")
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.csv", help="Also write a row for each prediction.")
    ] = None,
    report: Report = None,
) -> None:
    """Measure accuracy on held-out images."""
    from kscm_dask.api import evaluate, pages
    from kscm_dask.api.inputs import Places

    pages.check_target(report)
    evaluate.check_target(output)
    options = call.options if model is None else call.beside_a_model("masks", "keywords", "unlabelled")
    protocol: dict[str, Any] = {
        "folds": folds,
        "train_per_class": train_per_class,
        "repeats": repeats,
        "model": model,
    }
    evaluation = evaluate.evaluate(Places(data), test=test and Places(test), **protocol, **options)
    if output is not None:
        evaluation.save_csv(output)
    if report is not None:
        evaluation.save_html(report)
    warn_of_mismatch(summary := evaluation.to_dict())
    say_json(summary) if call.json else say_summary(summary)
    if report is not None and not call.json and (found := evaluation.contributions):
        say(f"\nCross-validated on {found.images} training images, all terms reach {found.together:.1%}:")
        rows = [
            (
                term.name,
                f"{term.weight:.3g}",
                f"{term.alone:.1%}",
                "" if term.left_out is None else f"{term.left_out:.1%}",
            )
            for term in found.terms
        ]
        say_table(("term", "weight", "alone", "left out"), rows)


def warn_of_mismatch(summary: dict[str, Any]) -> None:
    if new := summary["classes_not_in_model"]:
        note(
            f"warning: the model lacks these test classes, whose images all count as errors: {', '.join(new)}"
        )
    if untested := summary["classes_not_tested"]:
        note(f"warning: no test image is of these classes: {', '.join(untested)}")
    if leaks := summary["leaks"]:
        note(f"warning: {len(leaks)} test images share a picture or a group with the training images")
        for leak in leaks[:5]:
            note(f"  {leak['path']} shares {leak['shares']}")


def say_keywords(summary: dict[str, Any]) -> None:
    say(f"Mean IoU           {summary['mean_iou']:.1%}; {summary['protocol']}")
    say(f"Pixel accuracy     {summary['pixel_accuracy']:.1%}\n")
    recalls = {name: f"{recall:.1%}" for name, recall in summary["per_keyword"].items()}
    areas = {name: f"{ratio:.2f}" for name, ratio in summary["area_ratio"].items()}
    say_table(
        ("keyword", "IoU", "recall", "area over the true one"),
        (
            (name, f"{iou:.1%}", recalls.get(name, ""), areas.get(name, ""))
            for name, iou in summary["iou"].items()
        ),
    )


def _of_two_classes(scores: dict[str, Any]) -> str:
    return (
        f"{scores['roc_auc']:.3f}; for {scores['positive_class']}, sensitivity {scores['sensitivity']:.1%} "
        f"and specificity {scores['specificity']:.1%}"
    )


def say_summary(summary: dict[str, Any]) -> None:
    if "mean_iou" in summary:
        say_keywords(summary)
        if len(summary["classes"]) == 1:  # which is always right
            return
        say()
    classes, rows = summary["classes"], []
    for name, about in summary["per_class"].items():
        counts = summary["confusion"][classes.index(name)]
        count, other = max(
            (count, other)
            for count, other in zip(counts, classes, strict=True)
            if other != name or len(classes) == 1
        )
        confused = f"{other} ({count})" if count and other != name else ""
        rows.append((name, about["predictions"], f"{about['recall']:.1%}", confused))
    say_table(("class", "tested", "recall", "most often taken for"), rows)
    low, high = summary["balanced_accuracy_interval"]
    say(f"\nBalanced accuracy  {summary['balanced_accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})")
    say(f"Accuracy           {summary['accuracy']:.1%} of {summary['predictions']}; {summary['protocol']}")
    if "roc_auc" in summary:
        say(f"ROC AUC            {_of_two_classes(summary)}")
    if grouped := summary.get("by_group"):
        mixed = f", {grouped['mixed_groups']} of them scored class by class" * bool(grouped["mixed_groups"])
        figure = f"{grouped['balanced_accuracy']:.1%} balanced"
        say(f"By group           {figure}, on {grouped['groups']} groups{mixed}")
        if "roc_auc" in grouped:
            say(f"ROC AUC by group   {_of_two_classes(grouped)}")
    if clean := summary.get("without_leaks"):
        figure = f"{clean['balanced_accuracy']:.1%} balanced" if clean["predictions"] else "no figure"
        say(f"Without the leaks  {figure}, on the {clean['predictions']} other test images")
    say(f"Grouping           {summary['grouping']['description']}")
    say(f"Calibration error  {summary['calibration_error']:.3f}")
    if len(voters := summary.get("voters", {})) > 1:
        say("Each voter alone   " + ", ".join(f"{name} {alone:.1%}" for name, alone in voters.items()))
