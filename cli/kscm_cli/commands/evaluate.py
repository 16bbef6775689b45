"""kscm evaluate"""

from typing import Annotated, Any

from typer import Option

from kscm_cli.options import Data, Features, Learning, Report, Run
from kscm_cli.output import note, say, say_json, say_table
from kscm_dask.errors import SettingsError

DEFAULT_FOLDS = 5


def evaluate(
    data: Data,
    features: Features,
    learning: Learning,
    run: Run,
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
    report: Report = None,
) -> None:
    """Measure accuracy on held-out images."""
    from kscm_cli.running import FEW, labelled_images, open_model, running
    from kscm_cli.settings import merge
    from kscm_cli.training import check_images, masks_from, plan_from
    from kscm_dask.pipeline import evaluate as pipeline
    from kscm_dask.pipeline.train import train

    if sum(each is not None for each in (model, test, train_per_class, folds)) > 1:
        raise SettingsError("choose one of --model, --test, --train-per-class and --folds")
    if repeats and not train_per_class:
        raise SettingsError("--repeats goes with --train-per-class")
    if report is not None:
        from kscm_cli.report.pages import check_target

        check_target(report)
    values = merge(run, features, learning)
    skip = values.get("skip_unreadable", False)
    images, test_images = labelled_images(data), test and labelled_images(test)
    if model is None:
        plan = plan_from(values, [*images, *(test_images or ())])
    else:
        _refuse_training_options(vars(features) | vars(learning))
        trained, outside = open_model(model, values)
        if "masks" in values and trained.keywords is None:
            raise SettingsError(f"{model} was trained without masks, so it has no keywords to test")
        masks = masks_from(values, images, trained.keywords.names if trained.keywords else ())
    with running(values, data, cluster=model is None or len(images) > FEW) as runtime:
        if model is not None:
            evaluation = pipeline.Evaluation(f"the model {model}")
            pipeline.score(runtime, evaluation, trained, outside, images, skip, masks)
        else:
            pool, plan = check_images(runtime, images, plan, values)
            if test_images:
                evaluation = pipeline.Evaluation("the given split")
                trained = train(runtime, pool, plan)
                pipeline.score(runtime, evaluation, trained, plan.outside, test_images, skip, plan.masks)
            elif train_per_class:
                evaluation = pipeline.on_random_splits(runtime, pool, plan, train_per_class, repeats or 1)
            else:
                evaluation = pipeline.on_folds(runtime, pool, plan, folds or DEFAULT_FOLDS)
        if report is not None:
            from kscm_cli.report.evaluation import say_contributions, write_report

            contributions = write_report(report, runtime, evaluation)
    summary = evaluation.summary()
    warn_of_mismatch(summary)
    say_json(summary) if run.json else say_summary(summary)
    if report is not None and not run.json:
        say_contributions(contributions)


def _refuse_training_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value and name not in ("masks", "keywords"):
            raise SettingsError(f"--{name.replace('_', '-')} is for training, and --model trains nothing")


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


def say_summary(summary: dict[str, Any]) -> None:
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
    say(f"Calibration error  {summary['calibration_error']:.3f}")
    if len(voters := summary.get("voters", {})) > 1:
        say("Each voter alone   " + ", ".join(f"{name} {alone:.1%}" for name, alone in voters.items()))
    if "pixel_accuracy" in summary:
        say(f"Pixel accuracy     {summary['pixel_accuracy']:.1%}")
