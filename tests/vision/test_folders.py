"""Folders of pictures, as people have them."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from engine.processes import python
from PIL import Image

import rushlight as rl
from rushlight.utils.data import DataLoader, Subset, default_collate
from rushlight.vision import transforms as T
from rushlight.vision._pillow import pillow
from rushlight.vision.datasets import DatasetFolder, ImageFolder
from rushlight.vision.datasets._ahead import read_ahead
from rushlight.vision.datasets.folder import default_loader


def fill(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 1), "red").save(root / name, "png")


def test_pictures_are_found_in_order_and_litter_is_not(tmp_path):
    wanted = ["cat/a.PNG", "cat/b.JpEg", "cat/deep/a.png", "dog é/a.gif"]
    litter = ["cat/._a.png", "cat/notes.txt", "cat/.ipynb_checkpoints/a.png", "__MACOSX/a.png"]
    fill(tmp_path, *reversed(wanted), *litter, ".git/a.png", "cover.png")
    data = ImageFolder(tmp_path, transform=lambda picture: picture.size, target_transform=str)
    assert data.class_to_idx == {"cat": 0, "dog é": 1}
    assert [os.path.relpath(path, tmp_path) for path, _ in data.imgs] == wanted
    assert data.targets == [0, 0, 0, 1]
    assert data[-1] == ((2, 1), "1")
    assert "Number of datapoints: 4" in repr(data)


def test_files_and_classes_can_be_chosen(tmp_path):
    class Dogs(ImageFolder):
        def find_classes(self, directory):
            return ["dog"], {"dog": 7}

    fill(tmp_path, "cat/a.dat", "dog/b.dat", "dog/c.png")
    assert Dogs(tmp_path, is_valid_file=lambda path: path.endswith("dat")).targets == [7]
    assert list(DatasetFolder(tmp_path, os.path.basename, ".DAT")) == [("a.dat", 0), ("b.dat", 1)]


def test_missing_classes_and_pictures_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no class folders"):
        ImageFolder(tmp_path)
    fill(tmp_path, "cat/a.png", "dog/notes.txt")
    with pytest.raises(FileNotFoundError, match="classes dog"):
        ImageFolder(tmp_path)
    assert ImageFolder(tmp_path, allow_empty=True).classes == ["cat", "dog"]


def palette():
    picture = Image.new("P", (1, 1), 1)
    picture.putpalette([0, 0, 0, 10, 20, 30])
    return picture


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "picture", "options", "colour"),
    [
        ("grey.png", Image.new("L", (1, 1), 9), {}, (9, 9, 9)),
        ("bits.png", Image.new("1", (1, 1), 1), {}, (255, 255, 255)),
        ("palette.gif", palette(), {}, (10, 20, 30)),
        ("clear.png", palette(), {"transparency": b"\xff\0"}, (255, 255, 255)),
        ("alpha.png", Image.new("RGBA", (1, 1), (0, 0, 255, 128)), {}, (127, 127, 255)),
        ("grey-alpha.png", Image.new("LA", (1, 1), (9, 255)), {}, (9, 9, 9)),
        ("deep.png", Image.new("I;16", (1, 1), 100 * 257), {}, (100, 100, 100)),
        ("deep.pgm", Image.new("I", (1, 1), 100 * 257), {}, (100, 100, 100)),
        ("float.tif", Image.new("F", (1, 1), 0.2), {}, (51, 51, 51)),
        ("print.tif", Image.new("CMYK", (1, 1), (255, 0, 0, 0)), {}, (0, 255, 255)),
    ],
)
def test_every_kind_of_picture_loads_as_it_looks(tmp_path, name, picture, options, colour):
    picture.save(tmp_path / name, **options)
    assert default_loader(tmp_path / name).getpixel((0, 0)) == colour


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_photograph_is_turned_upright(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # the stored left edge is the top
    Image.fromarray(np.tile(np.uint8([255] * 8 + [0] * 8), (8, 1))).save(tmp_path / name, exif=exif)
    picture = default_loader(tmp_path / name)
    assert picture.size == (8, 16)
    assert picture.getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kept", [0, 200])
def test_a_damaged_picture_is_named(tmp_path, kept):
    path = tmp_path / "broken.png"
    Image.effect_noise((40, 40), 50).save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(OSError, match=r"broken\.png"):
        default_loader(path)


def test_without_pillow_digits_load_and_pictures_say_what_to_install(tmp_path):
    fill(tmp_path / "pets", "cat/a.png")
    printed = python(f"""
        sys.modules["PIL"] = None
        import shutil
        from rushlight.vision import datasets, idx, transforms as T
        shutil.copytree(idx.SAMPLE, {str(tmp_path / "MNIST" / "raw")!r})
        transform = T.Compose([T.RandomCrop(28, 2), T.ToTensor(), T.Lambda(rl.flatten)])
        print(len(datasets.MNIST({str(tmp_path)!r}, transform=transform)[0][0]))
        try:
            datasets.ImageFolder({str(tmp_path / "pets")!r})[0]
        except ImportError as error:
            print(error)
    """)
    assert printed.startswith("784\nPictures need Pillow. Install the vision extra")


def test_a_thread_waits_for_the_import_that_another_has_begun(tmp_path, monkeypatch):
    (tmp_path / "Slow.py").write_text("import time\ntime.sleep(0.2)\nis_whole = True")
    monkeypatch.setattr("PIL.__path__", [str(tmp_path)])
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(pillow, "Slow")
        while "PIL.Slow" not in sys.modules and not first.done():
            time.sleep(0.001)
        assert pillow("Slow").is_whole


@pytest.fixture
def photographs(tmp_path):
    """A folder of files that are large enough to be read in threads, and two threads."""
    rng, before = np.random.default_rng(0), rl.get_num_threads()
    for n in range(14):
        (tmp_path / "ab"[n % 2]).mkdir(exist_ok=True)
        pixels = rng.integers(256, size=(80 + n, 100 - n, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / "ab"[n % 2] / f"{n}.png")
    rl.set_num_threads(2)
    yield tmp_path
    rl.set_num_threads(before)


@pytest.fixture
def readers(monkeypatch):
    """The thread in which each picture is opened."""
    threads, open_picture = [], Image.open

    def noting(file):
        threads.append(threading.current_thread())
        return open_picture(file)

    monkeypatch.setattr(Image, "open", noting)
    return threads


@pytest.mark.parametrize(
    "steps",
    [
        [T.Resize(20), T.CenterCrop(16)],
        [T.Compose([T.Resize(20)]), T.RandomCrop(18), T.CenterCrop(16), T.ColorJitter(0.5)],
        [T.RandomResizedCrop(16), T.RandomHorizontalFlip()],
    ],
)
def test_a_batch_read_in_threads_equals_its_samples(photographs, readers, steps):
    def noisy(label):
        assert threading.current_thread() is threading.main_thread()
        return label + rl.rand(()).item()

    data = Subset(ImageFolder(photographs, T.Compose([*steps, T.ToTensor()]), noisy), range(1, 13))
    rl.manual_seed(0)
    [found] = DataLoader(data, 12, generator=rl.Generator())
    assert len(readers) == 12 and threading.main_thread() not in readers
    rl.manual_seed(0)
    expected = default_collate([data[at] for at in range(12)])
    assert all(map(rl.equal, found, expected))


def test_a_users_own_reading_stays_in_the_callers_thread(photographs, readers):
    class WithIndex(ImageFolder):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    class AtOnce(ImageFolder):
        def __getitems__(self, keys):
            return [(*self[key], key) for key in keys]

    small = T.Compose([T.CenterCrop(4), T.ToTensor()])
    for kind in (WithIndex, AtOnce):
        assert next(iter(DataLoader(kind(photographs, small), 3)))[2].tolist() == [0, 1, 2]
    next(iter(DataLoader(ImageFolder(photographs, small, loader=lambda x: default_loader(x)), 3)))
    assert readers == [threading.main_thread()] * 9


def test_a_damaged_picture_in_a_batch_is_named_and_leaves_no_thread(photographs):
    (photographs / "a/4.png").write_bytes((photographs / "a/4.png").read_bytes()[:20_000])
    data = ImageFolder(photographs, T.Compose([T.CenterCrop(4), T.ToTensor()]))
    with pytest.raises(OSError, match=r"4\.png: the picture cannot be read"):
        list(DataLoader(data, 14))
    assert not [each for each in threading.enumerate() if "Executor" in each.name]


def test_only_a_few_pictures_are_read_ahead():
    paths = iter(range(10_000))
    assert next(read_ahead(str, paths)) == "0"
    assert next(paths) <= 2 * rl.get_num_threads() + 1
