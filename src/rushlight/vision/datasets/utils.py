"""Downloads that either arrive whole or leave nothing behind."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from rushlight.serialization._atomic import open_atomic
from rushlight.vision.datasets.vision import Root

_PATIENCE_SECONDS = 30
_CHUNK = 1 << 16


def _md5() -> "hashlib._Hash":
    return hashlib.md5(usedforsecurity=False)


def check_integrity(fpath: Root, md5: str | None = None) -> bool:
    """Whether the file exists and, if `md5` is given, has that checksum."""
    if not os.path.isfile(fpath) or md5 is None:
        return os.path.isfile(fpath)
    with open(fpath, "rb") as file:
        return hashlib.file_digest(file, _md5).hexdigest() == md5


def _fetch(url: str, path: Path, md5: str | None) -> None:
    from http.client import HTTPException  # these imports are slow, and seldom needed
    from urllib.request import urlopen

    from tqdm.auto import tqdm

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with urlopen(url, timeout=_PATIENCE_SECONDS) as reply, open_atomic(path) as file:
            digest, size = _md5(), getattr(reply, "length", None)
            with tqdm(desc=path.name, total=size, unit="B", unit_scale=True, disable=None) as bar:
                while piece := reply.read(_CHUNK):
                    digest.update(piece)
                    bar.update(file.write(piece))
            if size is not None and file.tell() != size:
                raise OSError(f"it broke off after {file.tell()} of {size} bytes")
            if md5 not in (None, digest.hexdigest()):
                raise OSError(f"its MD5 checksum is {digest.hexdigest()}, but should be {md5}")
    except HTTPException as error:
        raise OSError(repr(error)) from error


def download_files(mirrors: Sequence[str], files: Sequence[tuple[str, str]], folder: Root) -> None:
    """Fetch each `(name, md5)` that `folder` lacks from the first mirror that has it intact."""
    missing = [each for each in files if not check_integrity(Path(folder, each[0]), each[1])]
    for at, (name, md5) in enumerate(missing):
        failures = ""
        for mirror in mirrors:
            try:
                _fetch(mirror + name, Path(folder, name), md5)
                break
            except OSError as error:
                failures += f"  {mirror}{name}: {error}\n"
        else:
            raise RuntimeError(
                f"Could not download {name}.\n{failures}To go on without downloading, put "
                f"{', '.join(name for name, _ in missing[at:])} in {os.path.abspath(folder)}."
            )
