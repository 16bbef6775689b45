"""kscm kernel"""

from typing import Annotated

from typer import Option

from kscm_cli.options import Features, Inputs, Run
from kscm_cli.output import say, say_json


def kernel(
    inputs: Inputs,
    output: Annotated[str, Option("--output", "-o", metavar="STORE", help="The zarr store to write.")],
    features: Features,
    run: Run,
    top_k: Annotated[
        int | None, Option(min=1, metavar="K", help="Keep only each image's K neighbours.")
    ] = None,
) -> None:
    """Write the divergence between every two images. Labels are not needed."""
    from kscm_cli.running import input_images, running
    from kscm_cli.settings import merge
    from kscm_cli.training import check_images, plan_from
    from kscm_dask.pipeline.all_pairs import write_store
    from kscm_storage.matrix_store import MatrixStore

    values = merge(run, features)
    plan, store = plan_from(values), MatrixStore(output)
    store.check_target()
    images = input_images(inputs)
    with running(values, inputs) as runtime:
        pool, plan = check_images(runtime, images, plan, values)
        runtime.repair_and_retry(lambda: write_store(runtime, pool, plan, store, top_k))
    count = len(pool.images)
    say_json({"store": output, "images": count}) if run.json else say(f"Wrote {output}: {count} images.")
