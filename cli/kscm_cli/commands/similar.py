"""kscm similar"""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from kscm_cli.options import Inputs, Report, Run
from kscm_cli.output import note, say_json, say_table


def similar(
    model: Annotated[str, Argument(metavar="MODEL", help="A model file or a kernel store.")],
    inputs: Inputs,
    run: Run,
    k: Annotated[int, Option("-k", min=1, metavar="K", help="How many for each input.")] = 5,
    report: Report = None,
) -> None:
    """Find the nearest stored images."""
    from kscm_cli.report.neighbours import GALLERY_PICTURES, listed, write_gallery
    from kscm_cli.report.pages import check_target
    from kscm_cli.running import applying, open_model
    from kscm_cli.settings import merge
    from kscm_dask.pipeline import predict as pipeline
    from kscm_storage.sources import Source

    values = merge(run)
    if report is not None:
        check_target(report)
    stored, outside = open_model(model, values)
    results: list[dict[str, Any]] = []
    first: list[tuple[Source, pipeline.Neighbours | str]] = []
    with applying(values, inputs) as (runtime, images):
        for image, found in pipeline.similar(runtime, stored, outside, images, k):
            neighbours, error = ([], found) if isinstance(found, str) else (listed(stored, found), None)
            results.append({"path": image.source.name, "neighbours": neighbours, "error": error})
            if len(first) * (k + 1) < GALLERY_PICTURES:
                first.append((image.source, found))
        if report is not None:
            write_gallery(report, runtime, stored, first, len(results))
    say_json({"results": results}) if run.json else _say_results(results, labelled=bool(stored.classes))
    failed = [result for result in results if result["error"]]
    for result in failed:
        note(f"error: {result['path']}: {result['error']}")
    if failed and not values.get("skip_unreadable"):
        raise Exit(1)


def _say_results(results: list[dict[str, Any]], labelled: bool) -> None:
    header = ("input", "rank", "divergence", "stored image", "label")[: 4 + labelled]
    rows = [
        (result["path"], rank, f"{each['divergence']:.4f}", each["path"], each["label"])[: len(header)]
        for result in results
        for rank, each in enumerate(result["neighbours"], 1)
    ]
    say_table(header, rows)
