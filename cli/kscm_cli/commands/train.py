"""kscm train"""

from kscm_cli.options import Data, Features, Learning, ModelOutput, Run


def train(data: Data, output: ModelOutput, features: Features, learning: Learning, run: Run) -> None:
    """Fit a model to labelled images."""
    from kscm_cli.running import labelled_images, running
    from kscm_cli.settings import merge
    from kscm_cli.training import check_images, plan_from, save_and_say
    from kscm_dask.pipeline import train as pipeline
    from kscm_storage import model_file

    values = merge(run, features, learning)
    model_file.check_target(output)
    images = labelled_images(data)
    plan = plan_from(values, images)
    with running(values, data) as runtime:
        model = pipeline.train(runtime, *check_images(runtime, images, plan, values))
        save_and_say(model, output, run.json)
