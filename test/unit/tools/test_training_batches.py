"""Crops and targets, held against the decoder, and the training loop."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from park_core.errors import InputError
from park_perception import fields
from park_perception.detector import SurfaceClass, pair_marks
from park_perception.detector.marks import find_marks
from park_tools.training.detector.examples import Example, ExampleSlot, join_strips

from support.builders import OCCUPIED, VACANT

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from park_tools.training.common.config import TrainingConfig  # noqa: E402
from park_tools.training.common.loop import MIN_CHECKPOINT_INTERVAL_STEPS, Trainer  # noqa: E402
from park_tools.training.common.muon import Muon  # noqa: E402
from park_tools.training.detector.batches import SQUARE_SIZE, STRIP_SIZE, BatchSampler  # noqa: E402
from park_tools.training.detector.crops import Placement, transform_labels  # noqa: E402
from park_tools.training.detector.frames import stack_labels  # noqa: E402
from park_tools.training.detector.targets import compute_targets  # noqa: E402

ROW = Example(  # two slots, a gap for a pillar, and a third slot; all extend to the left
    np.zeros((320, 320, 3), np.uint8),
    np.zeros((320, 320), np.uint8),
    marks=np.array([(160.0, v) for v in (60, 120, 180, 205, 265)]),
    is_hidden=np.zeros(5, bool),
    is_straddled=np.zeros(5, bool),
    is_fully_paired=np.ones(5, bool),
    slots=[
        ExampleSlot(pair, np.array([-1.0, 0]), 0, state)
        for pair, state in (((1, 0), VACANT), ((2, 1), OCCUPIED), ((4, 3), VACANT))
    ],
    gaps=[],
)


def compute_example_targets(example, linear=((1, 0), (0, 1))):
    """Return the labels and targets of `example` under the map `linear` about its centre."""
    linear = torch.tensor(np.array(linear), dtype=torch.float32)
    placement = Placement(linear[None], 160 - 160 * linear.sum(dim=1)[None], torch.tensor([[320, 320]]))
    labels = transform_labels(stack_labels([example]), placement)
    return labels, compute_targets(labels, placement, 320, 320)


@pytest.mark.parametrize("mirror", [-1, 1])
def test_exact_targets_decode_to_the_labelled_slots(mirror):
    for angle, scale in np.random.default_rng(0).uniform((-3.1, 0.85), (3.1, 1.2), (20, 2)):
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        labels, targets = compute_example_targets(ROW, scale * rotation * (mirror, 1))
        output = targets.values[0].numpy()
        for channels in (fields.MARK, fields.HAS_PARTNER):
            output[..., channels] = logit(output[..., channels].clip(1e-3, 0.999))
        marks = find_marks(output)
        found = np.array([marks.pixels[[first, second]] for first, second, _ in pair_marks(marks, 0.5)])
        assert (len(marks.pixels), len(found)) == (5, 3)
        for entrance, inward, state in zip(labels.entrances[0], labels.inwards[0], labels.states[0], strict=True):
            assert np.abs(found - entrance.numpy()).max(axis=(1, 2)).min() < 0.01
            column, row = ((entrance.mean(dim=0) + 9 * inward) / fields.STRIDE).long()
            assert output[row, column, fields.STATE].argmax() == state


def test_unlabelled_fields_have_no_weight():
    _, targets = compute_example_targets(replace(ROW, slots=[], is_fully_paired=np.zeros(5, bool)))
    assert targets.weights[..., fields.OFFSET].any()
    assert not targets.weights[..., fields.OFFSET.stop : fields.STRADDLED].any()


@pytest.mark.parametrize(("obstacle_u", "has_weight"), [(50, True), (-50, False)])
def test_blocked_state_has_weight_only_if_the_crop_shows_the_obstacle(obstacle_u, has_weight):
    blocked = replace(ROW.slots[1], is_blocked=True, obstacle=np.array([obstacle_u, 150]))
    _, targets = compute_example_targets(replace(ROW, slots=[blocked]))
    assert targets.weights[..., fields.STATE].any() == has_weight


@pytest.mark.parametrize("size", [SQUARE_SIZE, STRIP_SIZE])
def test_images_surface_labels_and_marks_stay_aligned_in_crops(size):
    image = np.full((300, 96, 3), 50, np.uint8)
    surface = np.full((300, 96), SurfaceClass.FREE, np.uint8)
    strip = replace(ROW, image=image, surface=surface, marks=ROW.marks - (110, 10))
    for u, v in strip.marks.astype(int):
        image[v - 3 : v + 4, u - 3 : u + 4] = (200, 150, 100)
        surface[v - 3 : v + 4, u - 3 : u + 4] = SurfaceClass.LOW_OBSTACLE
    torch.manual_seed(0)
    batch = BatchSampler([[strip], [join_strips(strip, strip, 50)]], [1, 1], 0, "cpu").draw_batch(size, 6)
    peaks = (batch.targets.values[..., fields.MARK] == 1).nonzero()
    assert len(peaks) > 20
    for crop, row, column in peaks:
        position = torch.stack([column, row]) + batch.targets.values[crop, row, column, fields.OFFSET]
        u, v = (position * fields.STRIDE + fields.CELL_CENTRE).round().long()
        assert batch.unaugmented_images[crop, :, v, u].tolist() == pytest.approx([200, 150, 100])
        assert batch.surface[crop, v, u] == SurfaceClass.LOW_OBSTACLE
    is_black = batch.unaugmented_images == 0
    assert is_black.any()
    assert not batch.images[is_black].any()


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (16, 4, 1, 1)])
def test_muon_agrees_with_torchs_version_for_matrices(shape):
    torch.manual_seed(0)
    filters = torch.randn(shape) / 10
    matrix = filters.flatten(1).clone()
    muon = Muon([filters], weight_decay=0.05)
    reference = torch.optim.Muon([matrix], lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        filters.grad = torch.randn(shape)
        matrix.grad = filters.grad.flatten(1).clone()
        muon.update_filters(torch.tensor(0.1))
        reference.step()
    assert torch.allclose(filters.flatten(1), matrix, atol=0.005)  # torch's version computes in bfloat16


def test_stopped_run_resumes_to_the_same_weights(tmp_path):
    def run_training(name, stop_step=None, seed=0):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        layers = torch.nn.Conv2d(1, 4, 1), torch.nn.Conv2d(4, 4, 1, bias=False), torch.nn.Conv2d(4, 1, 1)
        network = torch.nn.Sequential(*layers)
        steps = MIN_CHECKPOINT_INTERVAL_STEPS + 50
        trainer = Trainer(
            network, TrainingConfig(steps=steps, batch_size=1, seed=seed, peak_learning_rate=0.02), tmp_path / name
        )

        def compute_losses():
            inputs = torch.randn(4, 1, 1, 1)
            return {"fit": (network(inputs) - 2 * inputs).square().sum()}

        for _ in trainer.run_steps(compute_losses):
            if trainer.step == stop_step:
                break
        return trainer.build_final_network()(torch.ones(1, 1, 1)).item()

    expected = run_training("uninterrupted")
    run_training("stopped", stop_step=MIN_CHECKPOINT_INTERVAL_STEPS + 7)
    assert run_training("stopped") == expected == pytest.approx(2, abs=0.1)
    with pytest.raises(InputError, match="another run, with seed = 0 in place of 1"):
        run_training("stopped", seed=1)
    (tmp_path / "damaged").write_text("not a checkpoint")
    with pytest.raises(InputError, match="not a checkpoint of this release"):
        run_training("damaged")
