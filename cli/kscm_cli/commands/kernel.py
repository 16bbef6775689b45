"""kscm kernel"""

from typing import Annotated

from typer import Option

from kscm_cli.options import Call, Inputs, with_options
from kscm_cli.output import say, say_json
from kscm_dask.text import counted


@with_options("features")
def kernel(
    inputs: Inputs,
    output: Annotated[str, Option("--output", "-o", metavar="STORE", help="The zarr store to write.")],
    call: Call,
    top_k: Annotated[
        int | None, Option(min=1, metavar="K", help="Keep only each image's K neighbours.")
    ] = None,
) -> None:
    """Write the divergence between every two images. Labels are not needed."""
    from kscm_dask.api import kernel
    from kscm_dask.api.inputs import Places

    written = kernel.write_kernel_store(Places(inputs), output, top_k=top_k, **call.options)
    say_json(written) if call.json else say(f"Wrote {output}: {counted(written['images'], 'image')}.")
