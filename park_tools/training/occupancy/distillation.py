"""Trains the lot camera's small network on labels, and optionally on a pretrained teacher's features."""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from park_core.enums import SlotState
from park_core.settings import Settings
from park_io.output_files import check_replaceable, write_output
from park_perception.occupancy import CROP_FORMAT, CROP_FORMAT_KEY, OccupancyClassifier
from park_tools.console import console, show_progress
from park_tools.evaluation.states import compute_state_metrics
from park_tools.training.common.config import DataSource, TrainingConfig, compute_checksum
from park_tools.training.common.export import export_model
from park_tools.training.common.loop import Losses, Trainer, enable_autocast, select_device
from park_tools.training.occupancy.composition import CropComposer
from park_tools.training.occupancy.masks import MASK_PX
from park_tools.training.occupancy.network import EMBEDDING_SIZE, OccupancyNetwork
from park_tools.training.occupancy.photometric import compute_contrast, randomise_appearance
from park_tools.training.occupancy.teacher import Teacher
from park_tools.training.occupancy.tiles import TileSet, load_tiles

EPOCH_COUNT = 12  # how often the student sees each composed crop, until MAX_CROP_COUNT is reached
MAX_CROP_COUNT = 200_000
CROPS_PER_MASK = 40
COMPOSITION_BATCH_SIZES = {"cpu": 64, "cuda": 2048}
LEARNING_RATE = 3e-3
FINE_TUNING_LEARNING_RATE = 1.5e-3
TEACHER_SHARE = 0.3  # of a labelled crop's target; the rest is the label
FEATURE_LOSS_WEIGHT = 1.0
OCCUPIED_LOSS_WEIGHT = 1.5  # a false vacant is the worst error
MIN_CAR_CONTRAST = 1.5  # grey levels
MAX_GROUND_PROBABILITY = 0.7  # of being occupied, for a crop without a target to count as vacant


@dataclass(frozen=True, eq=False)
class DistillationDataset:
    """N crops, with their targets, on the training device."""

    crops: Tensor  # (N, 3, side, side) of uint8, in BGR
    targets: Tensor  # (N,) the probability of being occupied; NaN if unknown
    features: Tensor | None  # (N, features) from the teacher's backbone, standardised
    sources: tuple[DataSource, ...]
    teacher_backbone: str | None


def check_paths(model_path: Path, initial_model: Path | None) -> None:
    """Raise an InputError unless `train_student` can read `initial_model`, and write `model_path` and a checkpoint."""
    if initial_model:
        OccupancyNetwork(1).load_weights(initial_model)
    check_replaceable(model_path, model_path.with_suffix(".checkpoint"))


def prepare_dataset(paths: list[Path], teacher: Teacher | None, sample_count: int, seed: int) -> DistillationDataset:
    """Compose crops equally from `paths`, enough to draw `sample_count`, and train the head of `teacher` on them."""
    device = select_device()
    crop_count = min(sample_count / EPOCH_COUNT, MAX_CROP_COUNT)
    with console.status("Reading images"):
        tiles_by_path = {path: load_tiles(path) for path in set(paths)}
    tile_sets = [tiles_by_path[path] for path in paths]
    composer = CropComposer(tile_sets, math.ceil(crop_count / CROPS_PER_MASK), np.random.default_rng(seed), device)
    torch.manual_seed(seed)
    batch_count = math.ceil(crop_count / COMPOSITION_BATCH_SIZES[device])
    batches = []
    feature_batches = []
    with show_progress("Composing crops", batch_count) as advance:
        for _ in range(batch_count):
            images, image_labels = composer.compose_crops(COMPOSITION_BATCH_SIZES[device])
            reduced = functional.interpolate(images, CROP_FORMAT.side_px, mode="bilinear")
            batches.append((reduced.round().byte(), image_labels))
            if teacher:
                feature_batches.append(teacher.compute_features(images))
            advance()
    crops, labels = (torch.cat(parts) for parts in zip(*batches, strict=True))
    sources = tuple(_describe_source(path, tiles_by_path[path], 1 / len(paths)) for path in paths)
    if teacher is None:
        return DistillationDataset(crops, labels, None, sources, None)
    features = torch.cat(feature_batches)
    is_labelled = ~labels.isnan()
    teacher.train_head(features[is_labelled], labels[is_labelled], seed)
    probabilities = teacher.head(features).sigmoid()
    return DistillationDataset(
        crops=crops,
        targets=torch.where(is_labelled, labels.lerp(probabilities, TEACHER_SHARE), probabilities),
        features=(features - features.mean(0)) / (features.std(0) + 1e-3),
        sources=sources,
        teacher_backbone=teacher.name,
    )


def _describe_source(path: Path, tiles: TileSet, share: float) -> DataSource:
    checksum = compute_checksum(tiles.images)
    return DataSource(name=path.name, sample_count=len(tiles.labels), share=share, checksum=checksum)


def train_student(
    dataset: DistillationDataset,
    model_path: Path,
    steps: int,
    batch_size: int,
    seed: int,
    dilation: int,
    initial_model: Path | None = None,
) -> None:
    """Write the model, and beside it a checkpoint from which a stopped run resumes."""
    config = TrainingConfig(
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        sources=dataset.sources,
        teacher_backbone=dataset.teacher_backbone,
        dilation=dilation,
        initial_model=initial_model.name if initial_model else None,
        peak_learning_rate=FINE_TUNING_LEARNING_RATE if initial_model else LEARNING_RATE,
    )
    torch.manual_seed(seed)
    device = select_device()
    student = OccupancyNetwork(dilation)
    if initial_model:
        student.load_weights(initial_model)
    networks = nn.ModuleDict({"student": student})
    if dataset.features is not None:
        networks["projection"] = nn.Linear(EMBEDDING_SIZE, dataset.features.shape[1])
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainer = Trainer(networks, config, model_path.with_suffix(".checkpoint"))

    def compute_losses() -> Losses:
        rows = torch.randint(len(dataset.crops), (batch_size,), device=device)
        crops = randomise_appearance(dataset.crops[rows].float()).contiguous(memory_format=torch.channels_last)
        with enable_autocast(device):
            embeddings = student.compute_embeddings(crops)
        embeddings = embeddings.float()
        logits = student.state(embeddings).flatten()
        losses = {"state": _compute_state_loss(logits, dataset.targets[rows], crops)}
        if dataset.features is not None:
            projected = networks["projection"](embeddings.flatten(1))
            losses["features"] = FEATURE_LOSS_WEIGHT * functional.smooth_l1_loss(projected, dataset.features[rows])
        return losses

    with show_progress("Training", steps, done=trainer.step) as advance:
        for _ in trainer.run_steps(compute_losses):
            advance()
    export_student(trainer.build_final_network().get_submodule("student"), model_path, config)


def _compute_state_loss(logits: Tensor, targets: Tensor, crops: Tensor) -> Tensor:
    """Return the weighted cross-entropy of `logits` (N,) for the augmented `crops`.

    A car that darkness or foliage hides is left out, or the network would learn that featureless ground is occupied.
    A crop whose target is NaN lies clear of the labelled cars, and counts as vacant unless the network sees a car.
    """
    is_hidden_car = (targets > 0.5) & (compute_contrast(crops) < MIN_CAR_CONTRAST)
    is_unlabelled_car = targets.isnan() & (logits.sigmoid() > MAX_GROUND_PROBABILITY)
    weights = torch.where(targets > 0.5, OCCUPIED_LOSS_WEIGHT, 1.0) * ~(is_hidden_car | is_unlabelled_car)
    return functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), weights)


def export_student(student: nn.Module, model_path: Path, config: TrainingConfig) -> None:
    """Write `student` as an ONNX model, whose metadata holds `config` and the format of its crops."""
    example = torch.zeros(2, CROP_FORMAT.side_px, CROP_FORMAT.side_px, 3, dtype=torch.uint8)
    with TemporaryDirectory() as directory:
        path = Path(directory, "student.onnx")
        export_model(student, path, example, ("crops", "taken"), {0: torch.export.Dim("slots")}, config)
        model = onnx.load(path)
    model.metadata_props.add(key=CROP_FORMAT_KEY, value=CROP_FORMAT.model_dump_json())
    write_output(model_path, model.SerializeToString())


def score_models(path: Path, teacher: Teacher | None, model_path: Path) -> list[dict[str, object]]:
    """Return the state metrics on the data at `path` of the teacher, and of the model with its default thresholds."""
    all_tiles = load_tiles(path)
    is_labelled = ~np.isnan(all_tiles.labels)
    tiles = TileSet(all_tiles.images[is_labelled], all_tiles.labels[is_labelled], all_tiles.is_padded[is_labelled])
    truths = [SlotState.OCCUPIED if label else SlotState.VACANT for label in tiles.labels]
    states_by_model = {}
    if teacher:
        crops = torch.from_numpy(tiles.extract_plain_crops(MASK_PX)).permute(0, 3, 1, 2)
        batches = torch.split(crops, COMPOSITION_BATCH_SIZES[select_device()])
        logits = teacher.head(torch.cat([teacher.compute_features(batch.float()) for batch in batches])).tolist()
        states_by_model["teacher"] = [SlotState.OCCUPIED if logit > 0 else SlotState.VACANT for logit in logits]
    classifier = OccupancyClassifier(Settings().updated({"occupancy.model": str(model_path)}))
    results = classifier.classify_crops(tiles.extract_plain_crops(CROP_FORMAT.side_px))
    states_by_model[model_path.name] = [state for state, _ in results]
    return [
        {"model": name, **compute_state_metrics(zip(truths, states, strict=True))}
        for name, states in states_by_model.items()
    ]
