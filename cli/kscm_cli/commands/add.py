"""kscm add"""

from kscm_cli.commands.train import say_model
from kscm_cli.options import Call, Data, ModelOutput, ModelPath, with_options


@with_options()
def add(model: ModelPath, data: Data, output: ModelOutput, call: Call) -> None:
    """Teach a model more images or classes, under the same reference model."""
    from kscm_dask.api import inputs, models, train

    models.check_model_target(output)
    grown = train.add(model, inputs.Places(data), **call.options)
    grown.save(output)
    say_model(output, grown.model.describe(), call.json)
