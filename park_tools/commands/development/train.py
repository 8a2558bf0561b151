"""`park train` and `park teach`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from park_tools.commands.options import Seed
from park_tools.console import console
from park_tools.extras import TEACHING, TRAINING, require_extra

SCRATCH_STEPS = 90_000
FINE_TUNING_STEPS = 2_000


def train(
    labels: Annotated[list[Path], Argument(help="Label files or ps2.0 directories.")],
    out: Annotated[Path, Option(help="The ONNX model to write. A stopped run resumes from the checkpoint beside it.")],
    steps: Annotated[
        int | None, Option(min=1, help=f"Batches. Default: {SCRATCH_STEPS}, or {FINE_TUNING_STEPS} when fine-tuning.")
    ] = None,
    batch_size: Annotated[int, Option(min=2, max=1024, help="Crops per batch. Use more on a GPU.")] = 16,
    learning_rate: Annotated[
        float | None, Option(min=1e-6, max=0.1, help="Its peak. Default: 0.003, or 0.0004 when fine-tuning.")
    ] = None,
    shares: Annotated[
        list[float] | None,
        Option("--share", help="Relative share of the crops. Give it once per label file. Default: equal shares."),
    ] = None,
    fine_tune: Annotated[bool, Option("--fine-tune", help="Start from the shipped weights.")] = False,
    initial_model: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Fine-tune this model instead.")
    ] = None,
    validate: Annotated[
        list[Path] | None, Option(metavar="LABELS", help="Report metrics on these during the run. May be repeated.")
    ] = None,
    seed: Seed = 0,
    threads: Annotated[int, Option(min=1, help="CPU threads.")] = 2,
) -> None:
    """Train the slot network, on CUDA if it is available."""
    with require_extra(TRAINING):
        from park_tools.training.detector.train import TrainingRequest, train_detector
    from park_perception.detector import INT8_SUFFIX, SHIPPED_MODEL

    if fine_tune and initial_model is None:
        initial_model = SHIPPED_MODEL
    if steps is None:
        steps = FINE_TUNING_STEPS if initial_model else SCRATCH_STEPS
    train_detector(
        TrainingRequest(
            labels,
            out,
            steps,
            batch_size,
            seed,
            shares,
            initial_model,
            validate or (),
            threads,
            learning_rate,
        )
    )
    console.print(f"Wrote {out}, and {out.with_suffix(INT8_SUFFIX)}, which is faster on a CPU")


def teach(
    data: Annotated[
        list[Path],
        Argument(
            help="Directories of labelled frames or patches, or bird's-eye label files; drawn from equally often."
        ),
    ],
    out: Annotated[Path, Option(help="The ONNX model to write. A stopped run resumes from the checkpoint beside it.")],
    steps: Annotated[int, Option(min=1, help="Batches.")] = 5000,
    batch_size: Annotated[int, Option(min=2, max=8192, help="Crops per batch.")] = 192,
    dilated: Annotated[bool, Option("--dilated/--plain", help="Whether the convolutions are dilated.")] = True,
    backbone: Annotated[
        str, Option(help="The teacher's name on Hugging Face, or its directory. `none`: labels alone.")
    ] = "facebook/dinov2-small",
    initial_model: Annotated[Path | None, Option("--from", metavar="MODEL", help="Fine-tune this model.")] = None,
    test: Annotated[Path | None, Option(metavar="DIRECTORY", help="Score the teacher and the model on these.")] = None,
    seed: Seed = 0,
) -> None:
    """Train the lot camera's network, on CUDA if it is available."""
    with require_extra(TEACHING):
        from park_tools.training.occupancy import distillation
        from park_tools.training.occupancy.teacher import Teacher

    distillation.check_paths(out, initial_model)
    teacher = None if backbone == "none" else Teacher(backbone)
    dataset = distillation.prepare_dataset(data, teacher, steps * batch_size, seed)
    distillation.train_student(dataset, out, steps, batch_size, seed, 2 if dilated else 1, initial_model)
    console.print(f"Wrote {out}")
    if test:
        print(*map(json.dumps, distillation.score_models(test, teacher, out)), sep="\n")
