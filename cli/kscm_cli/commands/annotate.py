"""kscm annotate"""

from typing import Annotated, Any

from typer import Exit, Option

from kscm_cli.options import Inputs, ModelPath, Run
from kscm_cli.output import note, say, say_json
from kscm_dask.errors import KSCMError


def annotate(
    model: ModelPath,
    inputs: Inputs,
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="Where the files go.")],
    run: Run,
    keywords: Annotated[str | None, Option(metavar="FILE", help="Names for the regions or keywords.")] = None,
) -> None:
    """Name each part of each image: an index PNG, a coloured overlay and JSON."""
    from kscm_cli.annotations import AnnotationFolder
    from kscm_cli.running import applying, open_model
    from kscm_cli.settings import merge
    from kscm_dask.pipeline import annotate as pipeline
    from kscm_dask.pipeline.images import batched
    from kscm_storage.masks import read_keywords

    values = merge(run)
    trained, outside = open_model(model, values)
    if trained.keywords is None:
        names = [f"region {index}" for index in range(pipeline.region_count(trained))]
    else:
        names = list(trained.keywords.names)
    given = read_keywords(keywords) if keywords else ()
    if len(given) > len(names):
        raise KSCMError(f"{keywords} names {len(given)} indices, and the model has only {len(names)}")
    names[: len(given)] = [new or old for new, old in zip(given, names, strict=False)]
    folder, errors, written = AnnotationFolder(output, trained, names), [], 0
    folder.prepare(inputs)

    def write(job: tuple[Any, Any, str]) -> str:
        image, found, stem = job
        if isinstance(found, str):
            return found
        try:
            folder.write(image, found, stem)
        except KSCMError as error:
            return str(error)
        return ""

    with applying(values, inputs) as (runtime, images):
        for group in batched(pipeline.annotate(runtime, trained, outside, images), 256):
            problems = runtime.map_on_driver(
                write, [(image, found, folder.claim(image)) for image, found in group]
            )
            written += problems.count("")
            for (image, _), problem in zip(group, problems, strict=True):
                if problem:
                    errors.append({"path": image.source.name, "error": problem})
                    note(f"error: {image.source.name}: {problem}")
    to_name = folder.write_sheets() if trained.keywords is None and written else None
    if run.json:
        say_json({"output": output, "images": written, "keywords": names, "errors": errors})
    else:
        say(f"Wrote the annotations of {written} images to {output}.")
        if to_name and not keywords:
            say(f"Name the regions in {to_name} after the sheets beside it, then pass it as --keywords.")
    if errors and not values.get("skip_unreadable"):
        raise Exit(1)
