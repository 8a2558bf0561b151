"""The steps of `park adapt` that follow the labelling: simulate, fine-tune, compare and recommend."""

from pathlib import Path

import cv2
import torch

from park_core.errors import InputError
from park_core.settings import Settings
from park_io.labels import Dataset
from park_perception.detector import INT8_SUFFIX, SlotDetector
from park_tools.console import console
from park_tools.simulator.datasets.views import write_views
from park_tools.training.adaptation.comparison import compare_models, compute_miss_rate, list_objections
from park_tools.training.adaptation.fine_tuning import fine_tune_model
from park_tools.training.adaptation.workspace import HELD_OUT_TAG, Workspace
from park_tools.training.detector.examples import load_examples

HELD_OUT_LOT_SHARE = 0.25
MAX_EXTRA_COPIES = 12  # of a frame in which the old model misses every slot; such frames are rare, and teach most


def adapt_model(
    initial_model: Path,
    model_path: Path,
    settings: Settings,
    *,
    steps: int,
    lot_count: int,
    seed: int,
    thread_count: int,
) -> None:
    """Fine-tune the float `initial_model` on the labels beside `model_path`, and print how the result compares.

    `settings.detector.model` is the model that it is compared with.
    """
    torch.set_num_threads(thread_count)
    cv2.setNumThreads(0)
    workspace = Workspace(model_path)
    site = Dataset(workspace.label_path)
    held_out = [label for label in site.labels if HELD_OUT_TAG in label.tags]
    if len(held_out) == len(site.labels):
        raise InputError(f"all {len(held_out)} frames in {workspace.label_path} are held out; record a longer drive")
    lot_path = workspace.directory / f"lots-{lot_count}-{seed}" / "labels.jsonl"
    if not lot_path.exists():
        console.print(f"Simulating {lot_count} car parks")
        write_views(lot_path.parent, lot_count, seed)
    lots = Dataset(lot_path)
    lot_split = round(len(lots.labels) * HELD_OUT_LOT_SHARE)
    old = SlotDetector(settings.detector)
    site_examples = []
    for example, label in zip(load_examples(workspace.label_path), site.labels, strict=True):
        if HELD_OUT_TAG not in label.tags:
            site_examples += [example] * (1 + round(MAX_EXTRA_COPIES * compute_miss_rate(old, site, label) ** 2))
    console.print(f"Fine-tuning {initial_model} on {len(site.labels) - len(held_out)} frames for {steps} steps")
    lot_examples = load_examples(lot_path)[lot_split:]
    checkpoint_path = workspace.compute_checkpoint_path(steps, lot_count, seed)
    fine_tune_model(initial_model, site_examples, lot_examples, model_path, checkpoint_path, steps, seed)

    int8_path = model_path.with_suffix(INT8_SUFFIX)
    print(f"Wrote {model_path}, and {int8_path}, which is faster on a CPU")
    new_path = int8_path if settings.detector.provider == "cpu" else model_path
    new = SlotDetector(settings.detector.model_copy(update={"model": str(new_path)}))
    with console.status("Comparing the models"):
        site_comparison = compare_models(old, new, site, held_out)
        lot_comparison = compare_models(old, new, lots, lots.labels[:lot_split])
    print(site_comparison.format_table("Held-out stretches"))
    print(lot_comparison.format_table("Simulated car parks"))
    if objections := list_objections(site_comparison, lot_comparison):
        print(f"Keep the old model. The new one is not recommended: {'; '.join(objections)}")
    else:
        print(f"The new model is better. To use it, set detector.model to {new_path.resolve()}")
