"""Transforms as functions: on known values, and the form for tensors against Pillow's."""

import colorsys
import io

import numpy as np
import pytest
import torch
from PIL import Image

import rushlight as rl
from rushlight.vision.transforms import InterpolationMode as Mode
from rushlight.vision.transforms import functional as F
from rushlight.vision.utils import make_grid, save_image

PIXELS = np.random.default_rng(0).integers(40, 216, (12, 18, 3), dtype=np.uint8)
PICTURE = Image.fromarray(PIXELS)
BYTES = rl.tensor(PIXELS).permute(2, 0, 1)


def pixels_of(image):
    return image.permute(1, 2, 0).numpy() if isinstance(image, rl.Tensor) else np.asarray(image)


def padded(rows, columns, mode="constant", **options):
    return np.pad(PIXELS, (rows, columns, (0, 0)), mode, **options)


@pytest.mark.parametrize("image", [PICTURE, BYTES], ids=["picture", "tensor"])
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("hflip", (), PIXELS[:, ::-1]),
        ("vflip", (), PIXELS[::-1]),
        ("invert", (), 255 - PIXELS),
        ("solarize", (100,), np.where(PIXELS < 100, PIXELS, 255 - PIXELS)),
        ("crop", (2, 3, 5, 6), PIXELS[2:7, 3:9]),
        ("crop", (-2, 15, 20, 6), padded((2, 6), (0, 3))[:, 15:]),
        ("crop", (20, -9, 2, 3), np.zeros((2, 3, 3))),
        ("center_crop", (7,), PIXELS[2:9, 6:13]),
        ("center_crop", ((15, 4),), padded((1, 2), (0, 0))[:, 7:11]),
        ("pad", (2, 7), padded((2, 2), (2, 2), constant_values=7)),
        ("pad", ((1, 3), 0, "edge"), padded((3, 3), (1, 1), "edge")),
        ("pad", ((1, 2, 3, 4), 0, "reflect"), padded((2, 4), (1, 3), "reflect")),
        ("pad", ((-1, 2, 0, 0), 0, "symmetric"), padded((2, 0), (0, 0), "symmetric")[:, 1:]),
        ("resize", (24, Mode.NEAREST), PIXELS.repeat(2, 0).repeat(2, 1)),
        ("rotate", (90, Mode.NEAREST, True), np.rot90(PIXELS)),
        ("affine", (0, (2, -1), 1, 0), padded((0, 1), (2, 0))[1:, :18]),
    ],
)
def test_exact_results(image, name, arguments, expected):
    np.testing.assert_array_equal(pixels_of(getattr(F, name)(image, *arguments)), expected)


@pytest.mark.parametrize(
    ("name", "arguments", "levels"),
    [
        ("resize", (7,), 1),
        ("resize", ((20, 9), Mode.BICUBIC), 1),
        ("resized_crop", (1, 2, 8, 9, (5, 5)), 1),
        ("rotate", (31, Mode.NEAREST, False, (3, 4), (9, 8, 7)), 0),
        ("affine", (20, (1, 2), 1.2, (5, 9)), 0),
        ("affine", (10, (0, 0), 2, 0, Mode.BILINEAR), 1),
        ("rgb_to_grayscale", (3,), 1),
        ("adjust_brightness", (1.6,), 1),
        ("adjust_contrast", (0.4,), 1),
        ("adjust_saturation", (1.5,), 1),
        ("adjust_gamma", (0.6, 1.1), 1),
    ],
)
def test_tensors_agree_with_pillow(name, arguments, levels):
    ours, pillows = (pixels_of(getattr(F, name)(x, *arguments)) for x in (BYTES, PICTURE))
    assert ours.dtype == np.uint8
    np.testing.assert_allclose(ours.astype(int), pillows, atol=levels)


def test_the_hue_turns():
    colours = [colorsys.rgb_to_hsv(*pixel) for pixel in PIXELS.reshape(-1, 3) / 255]
    expected = [colorsys.hsv_to_rgb((hue - 0.2) % 1, *others) for hue, *others in colours]
    turned = pixels_of(F.adjust_hue(BYTES.double() / 255, -0.2))
    np.testing.assert_allclose(turned.reshape(-1, 3), expected, atol=1e-12)
    assert F.adjust_hue(Image.new("RGB", (1, 1), "red"), 1 / 3).getpixel((0, 0)) == (0, 255, 0)


def test_blur_is_a_convolution_with_mirrored_edges():
    x = torch.tensor(PIXELS / 255).permute(2, 0, 1)
    across, down = (
        torch.exp(-0.5 * (torch.arange(-r, r + 1.0) / s) ** 2) for r, s in [(1, 0.8), (2, 1.1)]
    )
    kernel = torch.outer(down, across).double()
    mirrored = torch.nn.functional.pad(x[:, None], (1, 1, 2, 2), "reflect")
    expected = torch.conv2d(mirrored, (kernel / kernel.sum())[None, None])[:, 0]
    np.testing.assert_allclose(F.gaussian_blur(rl.tensor(x.numpy()), (3, 5)), expected, atol=1e-6)


def test_a_batch_is_warped_like_its_images_and_has_a_gradient():
    batch = rl.rand(2, 1, 1, 5, 4, dtype=rl.float64, requires_grad=True)
    rl.testing.assert_close(F.rotate(batch, 20, Mode.BILINEAR)[1, 0], F.rotate(batch[1, 0], 20, 2))
    assert rl.autograd.gradcheck(lambda x: F.rotate(x, 20, Mode.BILINEAR), batch)


def test_the_shorter_edge_and_its_limit():
    assert F.resize(PICTURE, 7).size == (10, 7)
    assert F.resize(PICTURE, [10], max_size=12).size == (12, 8)


def test_ten_crops_are_corners_then_middle_then_mirrored():
    crops = [pixels_of(each) for each in F.ten_crop(PICTURE, 4)]
    for at, expected in (1, PIXELS[:4, -4:]), (4, PIXELS[4:8, 7:11]), (7, PIXELS[-4:, :-5:-1]):
        np.testing.assert_array_equal(crops[at], expected)


def test_padding_keeps_a_palette():
    picture = PICTURE.convert("P")
    expected = np.pad(picture.convert("RGB"), ((1, 1), (1, 1), (0, 0)), "edge")
    np.testing.assert_array_equal(F.pad(picture, 1, padding_mode="edge").convert("RGB"), expected)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "LA"])
def test_pictures_become_tensors_and_return(mode):
    picture = PICTURE.convert(mode)
    floats = F.to_tensor(picture)
    assert floats.dtype is rl.float32
    assert floats.is_contiguous()
    np.testing.assert_allclose(pixels_of(floats), np.atleast_3d(picture) / 255, rtol=1e-6)
    assert F.to_pil_image(floats) == F.to_pil_image(F.pil_to_tensor(picture)) == picture


def test_only_bytes_are_scaled():
    assert F.to_tensor(Image.new("1", (1, 1), 1)).tolist() == [[[1.0]]]
    assert F.to_tensor(Image.new("I;16", (1, 1), 60000)).tolist() == [[[60000]]]
    assert F.to_tensor(np.full((1, 1), 7.0)).tolist() == [[[7.0]]]


@pytest.mark.parametrize(
    ("values", "old", "new", "expected"),
    [
        ([0, 255], rl.uint8, rl.float32, [0, 1]),
        ([0, 0.5, 1], rl.float32, rl.uint8, [0, 127, 255]),
        ([1, 255], rl.uint8, rl.int16, [128, 32640]),
        ([127, 32767], rl.int16, rl.uint8, [0, 255]),
    ],
)
def test_types_keep_their_range(values, old, new, expected):
    assert F.convert_image_dtype(rl.tensor(values, dtype=old), new).tolist() == expected


def test_normalize():
    x = rl.ones(2, 1, 1)
    assert F.normalize(x, [0, 3], rl.tensor([0.5, 2])).flatten().tolist() == [2, -1]
    assert F.normalize(x, 0.5, 0.25, inplace=True) is x
    assert x.flatten().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: F.normalize(PICTURE, 0, 1), TypeError, "ToTensor"),
        (lambda: F.normalize(rl.ones(1, 2, 2), [0] * 3, [1] * 3), RuntimeError, "1 channels"),
        (lambda: F.normalize(rl.ones(1, 2, 2), 0, [0]), ValueError, "zero"),
        (lambda: F.to_tensor(BYTES), TypeError, "not Tensor"),
        (lambda: F.resize(PIXELS, 4), TypeError, "not ndarray"),
        (lambda: F.resize(PICTURE, (4, 4), max_size=9), ValueError, "max_size"),
        (lambda: F.pad(PICTURE, 1, padding_mode="wrap"), ValueError, "padding_mode"),
        (lambda: F.rotate(BYTES, 5, Mode.BICUBIC), ValueError, "BICUBIC"),
        (lambda: F.adjust_hue(BYTES, 0.6), ValueError, "-0.5 to 0.5"),
        (lambda: F.to_pil_image(rl.ones(8, 8, 3)), ValueError, "channels"),
        (lambda: F.convert_image_dtype(rl.ones(1), rl.int32), RuntimeError, "too coarse"),
        (lambda: make_grid(PIXELS), TypeError, "not ndarray"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_grid_is_filled_row_by_row():
    grid = make_grid(rl.arange(1.0, 4).view(3, 1, 1, 1), nrow=2, padding=1, pad_value=9)
    assert grid.tolist() == [[[9] * 5, [9, 1, 9, 2, 9], [9] * 5, [9, 3, 9, 9, 9], [9] * 5]] * 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 0.25, 0.5, 1]),
        ({"scale_each": True}, [0, 1, 0, 1]),
        ({"value_range": (1, 3)}, [0, 0, 0.5, 1]),
    ],
)
def test_a_grid_is_normalised(options, expected):
    images = [rl.tensor([[[0.0, 1]]]), rl.tensor([[[2.0, 4]]])]
    assert make_grid(images, padding=0, normalize=True, **options)[0, 0].tolist() == expected


def test_a_saved_image_is_rounded_and_clipped():
    file = io.BytesIO()
    save_image(rl.tensor([[-1, 0.5, 2]], requires_grad=True), file, "png")
    assert np.asarray(Image.open(file)).tolist() == [[[0] * 3, [128] * 3, [255] * 3]]
