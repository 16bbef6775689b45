"""kscm add"""

from kscm_cli.options import Data, ModelOutput, ModelPath, Run


def add(model: ModelPath, data: Data, output: ModelOutput, run: Run) -> None:
    """Teach a model more images or classes, under the same reference model."""
    from kscm_cli.running import FEW, labelled_images, open_model, running
    from kscm_cli.settings import merge
    from kscm_cli.training import save_and_say
    from kscm_dask.pipeline import add as pipeline
    from kscm_dask.pipeline.survey import readable
    from kscm_storage import model_file

    values = merge(run)
    model_file.check_target(output)
    old, outside = open_model(model, values)
    pipeline.check_extensible(old)
    images = labelled_images(data)
    with running(values, [model, *data], cluster=len(images) > FEW) as runtime:
        pool = readable(runtime, images, old.settings, values.get("skip_unreadable", False), old.framing)
        save_and_say(
            runtime.repair_and_retry(lambda: pipeline.add(runtime, old, outside, pool)), output, run.json
        )
