"""Transforms as objects: what they pass on, and what they draw."""

import pickle
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import rushlight as rl
from rushlight.vision import transforms as T
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms import v2

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 18, 3), dtype=np.uint8))


@pytest.fixture(autouse=True)
def seeded():
    rl.manual_seed(0)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.Resize(10, Image.BICUBIC, 12), F.resize(PICTURE, (8, 12), T.InterpolationMode.BICUBIC)),
        (T.Pad(2, (1, 2, 3)), F.pad(PICTURE, 2, (1, 2, 3))),
        (T.CenterCrop(5), F.center_crop(PICTURE, 5)),
        (T.FiveCrop(5), F.five_crop(PICTURE, 5)),
        (T.TenCrop(5, True), F.ten_crop(PICTURE, 5, True)),
        (T.RandomCrop((14, 20), 1, padding_mode="edge"), F.pad(PICTURE, 1, 0, "edge")),
        (T.RandomResizedCrop(12, scale=(2, 3), ratio=(1, 1)), F.center_crop(PICTURE, 12)),
        (T.RandomHorizontalFlip(1), F.hflip(PICTURE)),
        (T.RandomVerticalFlip(1), F.vflip(PICTURE)),
        (T.RandomRotation((30, 30), expand=True), F.rotate(PICTURE, 30, expand=True)),
        (
            T.RandomAffine((9, 9), None, (2, 2), (3, 3, 4, 4)),
            F.affine(PICTURE, 9, (0, 0), 2, (3, 4)),
        ),
        (T.ColorJitter(contrast=(2, 2)), F.adjust_contrast(PICTURE, 2)),
        (T.ColorJitter(hue=(0.1, 0.1)), F.adjust_hue(PICTURE, 0.1)),
        (T.GaussianBlur(3, 0.7), F.gaussian_blur(PICTURE, 3, 0.7)),
        (T.Grayscale(), PICTURE.convert("L")),
        (T.RandomGrayscale(1), PICTURE.convert("L").convert("RGB")),
        (T.RandomSolarize(99, 1), F.solarize(PICTURE, 99)),
        (T.RandomApply([T.RandomInvert(1)], 1), F.invert(PICTURE)),
        (T.RandomApply([T.RandomInvert(1)], 0), PICTURE),
        (T.Compose([T.PILToTensor(), T.ConvertImageDtype(rl.float32), T.ToPILImage()]), PICTURE),
    ],
    ids=lambda each: type(each).__name__,
)
def test_settings_reach_the_function_even_after_pickling(transform, expected):
    assert pickle.loads(pickle.dumps(transform))(PICTURE) == expected


def test_the_seed_and_the_generator_s_state_decide_the_draws():
    transform = T.Compose([T.RandomResizedCrop(8), T.ColorJitter(0.5, 0.5), T.RandomRotation(90)])
    first, state, second = transform(PICTURE), rl.get_rng_state(), transform(PICTURE)
    assert first != second
    rl.set_rng_state(state)
    assert transform(PICTURE) == second
    rl.manual_seed(0)
    assert transform(PICTURE) == first
    rl.manual_seed(1)
    assert transform(PICTURE) != first


def assert_shares(outcomes, expected):
    counts = Counter(outcomes)
    shares = {outcome: count / counts.total() for outcome, count in counts.items()}
    assert shares == pytest.approx(expected, abs=0.03)


def test_outcomes_have_their_probabilities():
    trials = range(3000)
    corners = (T.RandomCrop.get_params(PICTURE, (11, 16))[:2] for _ in trials)
    assert_shares(corners, {(top, left): 1 / 6 for top in range(2) for left in range(3)})
    steps = [lambda text: text + "a", T.Lambda(lambda text: text + "b")]
    assert_shares((T.RandomOrder(steps)("") for _ in trials), {"ab": 0.5, "ba": 0.5})
    assert_shares((T.RandomChoice(steps, [1, 3])("") for _ in trials), {"a": 0.25, "b": 0.75})
    sometimes = T.RandomApply(steps, 0.2)
    assert_shares((sometimes("") for _ in trials), {"ab": 0.2, "": 0.8})


def test_resized_crops_span_their_scales_and_ratios():
    picture = Image.new("L", (1000, 1000))
    boxes = [T.RandomResizedCrop.get_params(picture, (0.1, 0.3), (1, 3)) for _ in range(500)]
    top, left, height, width = np.array(boxes).T
    assert max(top + height) <= 1000 >= max(left + width)
    for values, limits in (height * width / 1e6, (0.1, 0.3)), (width / height, (1, 3)):
        assert (values.min(), values.max()) == pytest.approx(limits, rel=0.03)


def test_a_small_picture_is_padded_if_needed():
    assert T.RandomCrop((20, 4), pad_if_needed=True)(PICTURE).size == (4, 20)


def test_erasing_fills_a_rectangle_of_a_copy():
    image = rl.zeros(2, 9, 9)
    erased = T.RandomErasing(1, (1 / 9, 1 / 9), (1, 1), value=(1, 2))(image)
    assert erased.sum((1, 2)).tolist() == [9, 18]
    assert not image.any()
    assert T.RandomErasing(1, value="random", inplace=True)(image) is image
    assert image.min() < 0 < image.max()


@pytest.mark.parametrize("image", [PICTURE, np.asarray(PICTURE), F.pil_to_tensor(PICTURE)])
def test_the_newer_spelling_of_to_tensor(image):
    for scale, white in (True, 1), (False, 255):
        result = v2.Compose([v2.ToImage(), v2.ToDtype(rl.float32, scale)])(image)
        rl.testing.assert_close(result, F.to_tensor(PICTURE) * white)


def test_a_pipeline_describes_itself():
    assert repr(T.Compose([T.ToTensor(), T.Normalize(0, 1)])) == (
        "Compose(\n    ToTensor()\n    Normalize(mean=0, std=1, inplace=False)\n)"
    )


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: T.RandomCrop(13)(PICTURE), ValueError, "does not fit"),
        (lambda: T.Resize(0.5), TypeError, "integers"),
        (lambda: T.Resize(32, 32), ValueError, "32"),
        (lambda: T.RandomRotation(-1), ValueError, "negative"),
        (lambda: T.RandomAffine(0, (4, 4)), ValueError, "translate"),
        (lambda: T.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: T.GaussianBlur(4), ValueError, "odd"),
        (lambda: T.RandomErasing(1)(PICTURE), TypeError, "ToTensor"),
        (lambda: T.RandomChoice([T.ToTensor()], [1, 1]), ValueError, "weights"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()
