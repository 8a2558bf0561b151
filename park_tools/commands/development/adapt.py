"""`park adapt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from park_core.errors import InputError
from park_tools.commands.options import Config, Origin, Scale, Seed, load_command_settings
from park_tools.extras import SIMULATOR, TRAINING, require_extra

if TYPE_CHECKING:
    from park_core.settings import Detector


def adapt(
    bags: Annotated[list[Path], Argument(metavar="BAG...", help="Unlabelled drives through the site.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The ONNX model to write. A stopped run resumes.")],
    initial_model: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Start from this. Default: the configured model.")
    ] = None,
    labels_only: Annotated[
        bool, Option("--labels-only", help="Write only the label file and a sheet of images to review.")
    ] = False,
    steps: Annotated[int, Option(min=1, help="Batches of the fine-tuning.")] = 500,
    lots: Annotated[int, Option(min=1, max=1000, help="Simulated car parks that keep the model general.")] = 32,
    seed: Seed = 0,
    threads: Annotated[int, Option(min=1, help="CPU threads for the fine-tuning.")] = 2,
    config: Config = None,
    metres_per_pixel: Scale = None,
    origin: Origin = None,
) -> None:
    """Adapt the slot detector to a site, with labels from the drives' own map, and compare it with the old one."""
    from park_io.output_files import check_replaceable
    from park_perception.detector import INT8_SUFFIX
    from park_tools.training.adaptation.workspace import Workspace

    settings = load_command_settings(config, metres_per_pixel, origin)
    float_model, running_model = _select_models(initial_model, settings.detector)
    settings = settings.updated({"detector.model": str(running_model)})
    if not labels_only:
        if out.suffix != ".onnx" or out.name.endswith(INT8_SUFFIX):
            raise InputError(f"--out is {out}; expected a name that ends in .onnx, but not in {INT8_SUFFIX}")
        if out.resolve() == float_model:
            raise InputError(f"--out is {out}, the model to start from; write elsewhere, so that it is kept")
        check_replaceable(out, out.with_suffix(INT8_SUFFIX))
        with require_extra(TRAINING):
            from park_tools.training.detector.network import load_slot_network
        with require_extra(SIMULATOR):
            from park_tools.training.adaptation.adapt import adapt_model
        load_slot_network(float_model)  # fails before any long work
    workspace = Workspace(out)
    workspace.label_drives(bags, settings)
    print(f"Labels: {workspace.label_path}\nReview sheet: {workspace.review_path}")
    if not labels_only:
        adapt_model(float_model, out, settings, steps=steps, lot_count=lots, seed=seed, thread_count=threads)


def _select_models(path: Path | None, settings: "Detector") -> tuple[Path, Path]:
    """Return the float model to fine-tune, and the version of it that a vehicle would run."""
    from park_perception.detector import INT8_SUFFIX, select_model_path

    path = (path or select_model_path(settings)).resolve(strict=True)
    if path.name.endswith(INT8_SUFFIX):
        return path.with_name(path.name.removesuffix(INT8_SUFFIX) + ".onnx"), path
    int8_path = path.with_suffix(INT8_SUFFIX)
    return path, int8_path if settings.provider == "cpu" and int8_path.exists() else path
