"""MNIST and CIFAR: reading, batching, and downloading from a loopback server."""

import gzip
import hashlib
import io
import os
import pickle
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import rushlight as rl
from rushlight.utils.data import DataLoader, Subset, default_collate
from rushlight.vision import datasets
from rushlight.vision import transforms as T
from rushlight.vision.idx import SAMPLE, read_split

DIGITS = {path.name: path.read_bytes() for path in sorted(SAMPLE.glob("*.gz"))}
ROWS = np.random.default_rng(0).integers(0, 256, (4, 3072), dtype=np.uint8)


def md5(content):
    return hashlib.md5(content).hexdigest()


def cifar_files(protocol=2):
    batch = pickle.dumps({"data": ROWS, "labels": [0, 1, 1, 0]}, protocol)
    names = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    meta = pickle.dumps({"label_names": ["cat", "dog"]}, protocol)
    return dict.fromkeys(names, batch) | {"batches.meta": meta}


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "MNIST" / "raw", DIGITS)
    write(tmp_path / "cifar-10-batches-py", cifar_files())
    return tmp_path


@pytest.mark.parametrize("zipped", [True, False])
def test_digits(tmp_path, zipped):
    plain = {name.removesuffix(".gz"): gzip.decompress(data) for name, data in DIGITS.items()}
    write(tmp_path / "FashionMNIST" / "raw", DIGITS if zipped else plain)
    data, (images, labels) = datasets.FashionMNIST(tmp_path, False), read_split(SAMPLE, train=False)
    assert (len(data), data.data.dtype, data.targets.dtype) == (1000, rl.uint8, rl.int64)
    picture, label = data[rl.tensor(-3)]
    assert (picture.mode, label, type(label)) == ("L", labels[-3], int)
    np.testing.assert_array_equal(picture, images[-3])
    assert data.class_to_idx["Bag"] == 8


@pytest.mark.parametrize("protocol", [2, 4])
def test_cifar(tmp_path, protocol):
    write(tmp_path / "cifar-10-batches-py", cifar_files(protocol))
    data = datasets.CIFAR10(tmp_path)
    assert (data.data.shape, data.classes) == ((20, 32, 32, 3), ["cat", "dog"])
    assert [label for _, label in data] == data.targets == [0, 1, 1, 0] * 5
    np.testing.assert_array_equal(data[5][0], ROWS[1].reshape(3, 32, 32).transpose(1, 2, 0))


def test_cifar_100_as_python_2_pickled_it(tmp_path):
    content = b"T" + ROWS.size.to_bytes(4, "little") + ROWS.tobytes()
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1K\4M\0\x0c\x86"
        b"cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb\x89"
    )
    batch = b"\x80\2}(U\4data" + array + content + b"tbU\x0bfine_labels](K\0K\0K\0K\0eu."
    meta = pickle.dumps({"fine_label_names": ["apple"]})
    write(tmp_path / "cifar-100-python", {"test": batch, "meta": meta})
    data = datasets.CIFAR100(tmp_path, train=False).data
    np.testing.assert_array_equal(data.transpose(0, 3, 1, 2).reshape(4, -1), ROWS)


def test_cifar_s_pickles_run_no_code(root):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(root / "made"),)

    write(root / "cifar-10-batches-py", {"data_batch_2": pickle.dumps(MakesAFolder())})
    with pytest.raises(RuntimeError, match=r"data_batch_2 cannot be read: it asks for \w+\.mkdir"):
        datasets.CIFAR10(root)
    assert not (root / "made").exists()


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.CIFAR10])
def test_missing_files_say_where_they_belong(tmp_path, kind):
    with pytest.raises(RuntimeError, match=f"download=True, or put .*gz in {tmp_path}"):
        kind(tmp_path)


def test_fake_data_depends_on_the_index_alone():
    data, shifted = (datasets.FakeData(3, (3, 4, 5), random_offset=by) for by in (0, 1))
    assert list(data)[1:] == list(shifted)[:2] != list(data)[:2]


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.CIFAR10])
@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomCrop(28, 4), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.4], [0.2])],
        [
            T.RandomVerticalFlip(),
            T.RandomCrop((9, 20), (1, 2), padding_mode="reflect"),
            T.ToTensor(),
        ],
        [T.Compose([T.Pad((1, 2, 3, 4), fill=77), T.ToTensor()]), T.Lambda(rl.flatten)],
        [T.Pad(-2), T.ToTensor()],
        [T.RandomCrop(40, pad_if_needed=True), T.ToTensor()],
        [T.Resize(8), T.ToTensor()],
    ],
)
def test_batches_equal_pictures_taken_one_by_one(root, kind, steps):
    transform, rows = T.Compose(steps), [3, 1, 1, -1, 8, 0, 19]
    opaque = kind(root, transform=lambda picture: transform(picture), target_transform=float)
    data = kind(root, transform=transform, target_transform=float)
    results = []
    for source, collate in (opaque, None), (data, None), (data, lambda b: default_collate(b)):
        rl.manual_seed(0)
        results.append(list(DataLoader(Subset(source, rows), batch_size=4, collate_fn=collate)))
    rl.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)
    np.testing.assert_array_equal(data.data, opaque.data)


def test_batches_follow_replaced_data_and_overridden_reading(root):
    class MNIST(datasets.MNIST):
        def __getitem__(self, index):
            return index

    assert next(iter(DataLoader(MNIST(root, transform=T.ToTensor()), 3))).tolist() == [0, 1, 2]
    data = datasets.MNIST(root, transform=T.ToTensor())
    sevens = data.data[data.targets == 7]
    data.data, data.targets = sevens, [1] * len(sevens)
    [(images, labels)] = DataLoader(data, 1000)
    rl.testing.assert_close(images, sevens[:, None] / 255)
    assert labels.tolist() == [1] * 500


@pytest.fixture
def server(monkeypatch):
    """Serves `files` under /good/. Under /short/ they break off, and under /wrong/ they differ."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            _, way, name = self.path.split("/")
            content = served.files[name]
            self.send_response(404 if way == "absent" else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write({"good": content, "wrong": content[::-1]}.get(way, content[:9]))

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.asked, served.files = [], dict(DIGITS)
        served.url = f"http://127.0.0.1:{served.server_port}"
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{served.url}/good/"])
        monkeypatch.setattr(datasets.MNIST, "resources", [(n, md5(c)) for n, c in DIGITS.items()])
        monkeypatch.setattr(datasets.CIFAR10, "url", f"{served.url}/good/cifar.tar.gz")
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def test_only_what_is_missing_or_damaged_is_downloaded(tmp_path, server):
    datasets.MNIST.mirrors.insert(0, f"{server.url}/wrong/")
    assert len(datasets.MNIST(tmp_path, download=True)) == 5000
    server.asked.clear()
    datasets.MNIST(tmp_path, download=True)
    assert server.asked == []
    name = "train-images-idx3-ubyte.gz"
    write(tmp_path / "MNIST" / "raw", {name: DIGITS[name][:99]})
    assert len(datasets.MNIST(tmp_path, download=True)) == 5000
    assert server.asked == [f"/wrong/{name}", f"/good/{name}"]


@pytest.mark.parametrize(
    ("way", "cause"), [("absent", "404"), ("short", "after 9 of"), ("wrong", "checksum")]
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(tmp_path, server, way, cause):
    datasets.MNIST.mirrors[:] = [f"{server.url}/{way}/"]
    folder = tmp_path / "MNIST" / "raw"
    with pytest.raises(RuntimeError, match=f"{cause}.*\n.*put {', '.join(DIGITS)} in {folder}"):
        datasets.MNIST(tmp_path, download=True)
    assert list(folder.iterdir()) == []


def test_cifar_s_archive_is_downloaded_or_found_and_unpacked(tmp_path, server, monkeypatch):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in (cifar_files() | {"../stray": b""}).items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    server.files["cifar.tar.gz"] = packed.getvalue()
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", md5(packed.getvalue()))
    assert len(datasets.CIFAR10(tmp_path, download=True)) == 20
    assert sorted(os.listdir(tmp_path)) == ["cifar-10-batches-py", "cifar.tar.gz"]
    shutil.rmtree(tmp_path / "cifar-10-batches-py")
    assert len(datasets.CIFAR10(tmp_path, train=False)) == 4
    assert len(server.asked) == 1
