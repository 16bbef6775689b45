"""kscm map"""

from typing import Annotated

from typer import Argument, Option

from kscm_cli.options import Call, ModelPath, with_options
from kscm_cli.output import say, say_json, say_table
from kscm_dask.config import EXTRA_INPUTS


@with_options()
def map_raster(
    model: ModelPath,
    raster: Annotated[str, Argument(metavar="RASTER", help="A scene, a slide or any large image.")],
    output: Annotated[
        list[str],
        Option("--output", "-o", metavar="OUT", help="A .tif, .png, .zarr or .geojson; may be repeated."),
    ],
    call: Call,
    tile: Annotated[
        int | None,
        Option(min=1, metavar="PIXELS", help="A tile's side; as the training images', by default."),
    ] = None,
    stride: Annotated[
        int | None, Option(min=1, metavar="PIXELS", help="The step between tiles; their side, by default.")
    ] = None,
) -> None:
    """Map one large image, such as a satellite scene or a whole slide."""
    from kscm_dask.api.map_raster import map_raster

    options = {name: value for name, value in call.options.items() if name not in EXTRA_INPUTS}
    summary = map_raster(model, raster, output, tile=tile, stride=stride, **options).to_dict()
    if call.json:
        say_json(summary)
        return
    rows = [
        (name, f"{area['share']:.1%}", f"{area['pixels']:,}", _on_the_ground(area["square_metres"]))
        for name, area in summary["areas"].items()
    ]
    say_table(("name", "share", "pixels", "area"), rows)
    say(f"\nWrote {', '.join(output)}: {summary['columns']:,} x {summary['rows']:,} labels.")


def _on_the_ground(square_metres: float | None) -> str:
    if not square_metres:
        return ""
    unit, size = (
        ("km2", 1e6) if square_metres >= 1e4 else ("m2", 1) if square_metres >= 1e-2 else ("mm2", 1e-6)
    )
    return f"{square_metres / size:,.3f} {unit}"
