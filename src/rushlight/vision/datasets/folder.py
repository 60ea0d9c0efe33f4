"""Data sets kept as one folder of files for each class."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight.utils.data import default_collate
from rushlight.vision._pillow import Picture, pillow
from rushlight.vision.datasets._ahead import read_ahead
from rushlight.vision.datasets.vision import Root, Transform, VisionDataset, applied
from rushlight.vision.transforms._batches import split_off_scaling
from rushlight.vision.transforms._composition import in_turn

IMG_EXTENSIONS = (
    *(".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"),
    *(".avif", ".gif", ".jfif"),
)
_BYTES_WORTH_A_THREAD = 16_000  # a smaller file is read mostly in Python, under the GIL

Extensions = str | Sequence[str]
Filter = Callable[[str], bool] | None


def default_loader(path: Root) -> Picture:
    """Read a picture as a viewer shows it: upright, in 8-bit RGB, on white where transparent."""
    Image = pillow()
    with open(path, "rb") as file:
        try:
            picture = Image.open(file)
            picture.load()
            pillow("ImageOps").exif_transpose(picture, in_place=True)
        except Image.UnidentifiedImageError:
            raise Image.UnidentifiedImageError(
                f"{path} is not a picture in a format that Pillow reads."
            ) from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise OSError(f"{path}: the picture cannot be read: {error}") from error
    if picture.mode[0] in "IF":
        picture = Image.fromarray(_eight_bits(np.asarray(picture)))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")


pil_loader = default_loader


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    """Scale deep greys, which Pillow would clip at 255. Floats run to 1, or else to 255."""
    white = 65535 if grey.dtype.kind != "f" else 255 if (grey > 1).any() else 1
    return np.nan_to_num(grey * (255 / white)).round().clip(0, 255).astype(np.uint8)


def has_file_allowed_extension(filename: str, extensions: Extensions) -> bool:
    """Whether a name, in any case, ends with one of the extensions."""
    endings = [extensions] if isinstance(extensions, str) else extensions
    return filename.lower().endswith(tuple(each.lower() for each in endings))


def is_image_file(filename: str) -> bool:
    """Whether a name has the extension of a picture."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def _is_litter(name: str) -> bool:
    """Whether a file manager, an archiver or a notebook is likely to have left this behind."""
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def find_classes(directory: Root) -> tuple[list[str], dict[str, int]]:
    """The sorted names of the folders in `directory`, and the label of each."""
    with os.scandir(directory) as entries:
        classes = sorted(e.name for e in entries if e.is_dir() and not _is_litter(e.name))
    if not classes:
        raise FileNotFoundError(
            f"{directory} has no class folders. Put the files of each class in a folder of "
            f"its own, as in {os.path.join(directory, 'cat', '1.jpg')}."
        )
    return classes, {name: label for label, name in enumerate(classes)}


def _files_under(top: str) -> Iterator[str]:
    found = []
    for folder, inner, names in os.walk(top, followlinks=True):
        inner[:] = [name for name in inner if not _is_litter(name)]
        found.append((folder, names))
    for folder, names in sorted(found):
        yield from (os.path.join(folder, name) for name in sorted(names) if not _is_litter(name))


def make_dataset(
    directory: Root,
    class_to_idx: dict[str, int] | None = None,
    extensions: Extensions | None = None,
    is_valid_file: Filter = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """List `(path, label)` for the files that `extensions` or else `is_valid_file` accepts."""
    directory = os.path.expanduser(directory)
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("make_dataset: needs exactly one of extensions and is_valid_file.")
    if class_to_idx is None:
        class_to_idx = find_classes(directory)[1]
    if not class_to_idx:
        raise ValueError("make_dataset: class_to_idx is empty, but needs at least one class.")
    accepts = is_valid_file or (lambda path: has_file_allowed_extension(path, extensions or ()))
    paths = {
        name: list(filter(accepts, _files_under(os.path.join(directory, name))))
        for name in sorted(class_to_idx)
    }
    if not allow_empty and (empty := [name for name in paths if not paths[name]]):
        wanted = "that is_valid_file accepts" if is_valid_file else f"ending in {extensions}"
        raise FileNotFoundError(
            f"{directory}: found no file {wanted} for the classes {', '.join(empty)}. "
            "Fill or remove those folders, or pass allow_empty=True."
        )
    return [(path, class_to_idx[name]) for name in paths for path in paths[name]]


class DatasetFolder(VisionDataset):
    """The files at any depth under `root/<class>/`, each read by `loader`, with their labels."""

    def __init__(
        self,
        root: Root,
        loader: Callable[[str], Any],
        extensions: Extensions | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: Filter = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.targets = [label for _, label in self.samples]

    find_classes = staticmethod(find_classes)
    make_dataset = staticmethod(make_dataset)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return applied(self.transform, self.loader(path)), applied(self.target_transform, label)

    def __len__(self) -> int:
        return len(self.samples)

    def _whole_batch(self, keys: Any) -> list[Any] | None:
        """What a `DataLoader` would collate from these samples, or None to leave that to it.

        Threads decode and scale. Whatever may be random, or the user's own, runs here and in order.
        """
        kind = type(self)
        if kind.__getitem__ is not DatasetFolder.__getitem__ or hasattr(kind, "__getitems__"):
            return None
        if self.loader is not default_loader or rl.get_num_threads() == 1 or len(keys) < 2:
            return None
        paths, labels = zip(*(self.samples[key] for key in keys), strict=True)
        if os.path.getsize(paths[0]) < _BYTES_WORTH_A_THREAD:
            return None
        scaling, rest = split_off_scaling(self.transform)
        pictures = read_ahead(lambda path: in_turn(scaling, default_loader(path)), paths)
        samples = [
            (in_turn(rest, picture), applied(self.target_transform, label))
            for picture, label in zip(pictures, labels, strict=True)
        ]
        return default_collate(samples)


class ImageFolder(DatasetFolder):
    """The pictures under `root/<class>/`, in RGB, with their labels. Other files are skipped."""

    def __init__(
        self,
        root: Root,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Filter = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples
