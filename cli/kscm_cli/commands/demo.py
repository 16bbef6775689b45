"""kscm demo"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from kscm_cli.commands.evaluate import say_summary
from kscm_cli.options import Run
from kscm_cli.output import say, say_json
from kscm_dask.errors import KSCMError

FOLDER = "kscm-demo"
MARK = ".kscm-demo"


def demo(
    run: Run,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where everything goes.")] = Path(
        FOLDER
    ),
) -> None:
    """Draw a small image set, train on it and evaluate. Nothing is downloaded."""
    from kscm_cli import scenes
    from kscm_cli.running import labelled_images, running
    from kscm_cli.settings import merge
    from kscm_cli.training import check_images, plan_from
    from kscm_dask.pipeline.evaluate import Evaluation, score
    from kscm_dask.pipeline.train import train
    from kscm_storage import model_file

    folder = output if _is_free(output) else output / FOLDER
    if not _is_free(folder):
        raise KSCMError(f"{folder} holds other files; choose a new folder with -o")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    values = merge(run)
    plan = plan_from(values)
    scenes.write_set(folder, plan.settings.seed)
    model_path, evaluation = str(folder / "model.kscm"), Evaluation("on images that it had not seen")
    with running(values, [str(folder)]) as runtime:
        model = train(runtime, *check_images(runtime, labelled_images([str(folder / "train")]), plan, values))
        model_file.save(model, model_path)
        score(runtime, evaluation, model, plan.outside, labelled_images([str(folder / "test")]), False)
    if run.json:
        say_json({"folder": str(folder), "model": model_path} | evaluation.summary())
        return
    say_summary(evaluation.summary())
    say(f"\nThe images and the model are in {folder}. Try next:")
    say("  " + shlex.join(["kscm", "predict", model_path, str(folder / "test")]))


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (
        folder.is_dir() and ((folder / MARK).exists() or not any(folder.iterdir()))
    )
