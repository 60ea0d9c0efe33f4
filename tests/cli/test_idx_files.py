"""The IDX reader and the shipped sample."""

import gzip

import numpy as np
import pytest

from rushlight.vision.idx import SAMPLE, IdxError, read_idx, read_split, write_idx

TWO_BY_THREE = bytes([0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3, 1, 2, 3, 4, 5, 6])


def test_known_bytes(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(gzip.compress(TWO_BY_THREE))  # gzip is told by content, not by name
    assert read_idx(path).tolist() == [[1, 2, 3], [4, 5, 6]]
    path.write_bytes(bytes([0, 0, 0x0B, 1, 0, 0, 0, 1, 1, 2]))
    assert read_idx(path).tolist() == [258]


@pytest.mark.parametrize("name", ["file", "file.gz"])
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "f4", "f8"])
def test_round_trip(tmp_path, name, dtype):
    array = np.arange(6, dtype=dtype).reshape(2, 3).T
    write_idx(tmp_path / name, array)
    np.testing.assert_array_equal(read_idx(tmp_path / name), array, strict=True)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "needs 4 bytes, but only 0"),
        (b"<html>", "starts with 3c 68"),
        (TWO_BY_THREE[:6], "list of sizes"),
        (TWO_BY_THREE[:-1], "needs 6 bytes, but only 5"),
        (TWO_BY_THREE + b"\0", "more than the 6 bytes"),
        (bytes([0, 0, 8, 3]) + b"\xff" * 20, "4294967295.*only 8"),
        (gzip.compress(TWO_BY_THREE)[:-12], "gzip data is cut off"),
        (gzip.compress(TWO_BY_THREE)[:-8] + bytes(8), "CRC"),
    ],
    ids=["empty", "html", "header", "short", "long", "huge", "gzip-cut", "gzip-checksum"],
)
def test_damaged_file(tmp_path, content, message):
    (tmp_path / "digits").write_bytes(content)
    with pytest.raises(IdxError, match=f"digits: .*{message}"):
        read_idx(tmp_path / "digits")


@pytest.mark.parametrize("train, each", [(True, 500), (False, 100)])
def test_sample_is_balanced(train, each):
    images, labels = read_split(SAMPLE, train=train)
    assert images.shape == (10 * each, 28, 28)
    assert np.bincount(labels).tolist() == [each] * 10
