"""Round trips through `save` and `load`, and exchange with PyTorch."""

import gzip
import io
import os
import subprocess
import sys
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch

import rushlight as rl

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905


ROUTES = {
    "ours": (rl, rl, "zip"),
    "to-torch": (rl, torch, "zip"),
    "from-torch": (torch, rl, "zip"),
    "from-torch-mapped": (torch, rl, "mapped"),
    "to-torch-older": (rl, torch, "older"),
    "from-torch-older": (torch, rl, "older"),
}


@pytest.fixture(params=ROUTES)
def route(request, tmp_path):
    """The framework that writes, the one that reads, and a function that does both."""
    writer, reader, form = ROUTES[request.param]

    def carry(obj):
        writer.save(obj, tmp_path / "file.pt", _use_new_zipfile_serialization=form != "older")
        return reader.load(tmp_path / "file.pt", mmap=form == "mapped")

    return writer, reader, carry


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_and_layout(route, name):
    writer, reader, carry = route
    x = (writer.arange(24) % 5).to(getattr(writer, name)).view(2, 3, 4)
    sent = [x, x.permute(2, 0, 1), x[1, :, 1::2], x[:, :1].expand(2, 5, 4), x[1, 2, 3], x[:0]]
    for got, want in zip(carry(sent), sent, strict=True):
        assert got.dtype == getattr(reader, name)
        assert tuple(got.shape) == tuple(want.shape)
        assert (got.stride(), got.storage_offset()) == (want.stride(), want.storage_offset())
        assert got.tolist() == want.tolist()


def test_plain_data(route):
    _, _, carry = route
    sent = {"a": [1, 2.5, None, (True, "é")], 3: {4}, "b": b"\xff\0", "c": 1j, "d": 2**70}
    assert carry(sent) == sent


def test_large_plain_data_is_within_the_safe_loaders_allowance(route):
    _, _, carry = route
    keys = [(n, "a name that is shared" * 5) for n in range(30)]
    sent = [bytearray(1 << 20), set(range(40_000)), [dict.fromkeys(keys) for _ in range(500)]]
    assert carry(sent) == sent


def test_empty_bytes_pass_pytorchs_safe_loader(tmp_path):
    rl.save([b""], tmp_path / "file.pt")
    assert torch.load(tmp_path / "file.pt") == [b""]


def test_sizes_dtypes_and_devices(route):
    writer, reader, carry = route
    size, dtype, device = carry([writer.Size([2, 3]), writer.bfloat16, writer.device("cpu")])
    assert isinstance(size, reader.Size) and size == (2, 3)
    assert dtype is reader.bfloat16
    assert device == reader.device("cpu")


def test_shared_memory_stays_shared(route):
    writer, _, carry = route
    base = writer.zeros(2, 3)
    whole, row, again, other = carry([base, base[1], base, writer.zeros(2, 3)])
    row.add_(1)
    assert whole is again
    assert whole.tolist() == [[0, 0, 0], [1, 1, 1]]
    assert other.sum().item() == 0


def test_parameters_gradient_flags_and_attributes(route):
    writer, reader, carry = route
    tagged = writer.nn.Parameter(writer.ones(2), requires_grad=False)
    noted = writer.ones(2, requires_grad=True)
    tagged.role, noted.role = "frozen", "input"
    weight, tagged, noted = carry([writer.nn.Parameter(writer.ones(2)), tagged, noted])
    assert [type(t) for t in (weight, tagged, noted)] == [reader.nn.Parameter] * 2 + [reader.Tensor]
    assert [t.requires_grad for t in (weight, tagged, noted)] == [True, False, True]
    assert (tagged.role, noted.role) == ("frozen", "input")


def test_state_dict_restores_a_model(route):
    writer, reader, carry = route
    source, target = (
        fw.nn.Sequential(fw.nn.Linear(3, 2), fw.nn.BatchNorm1d(2)) for fw in (writer, reader)
    )
    state = carry(source.state_dict())
    assert type(state) is OrderedDict
    assert state._metadata == source.state_dict()._metadata
    target.load_state_dict(state)
    assert target[0].weight.tolist() == source[0].weight.tolist()


def test_convolution_output_is_saved_in_logical_order(route):
    writer, _, carry = route
    y = writer.nn.functional.conv2d(writer.randn(2, 16, 5, 5), writer.randn(32, 16, 3, 3))
    assert carry(y).tolist() == y.tolist()


def test_storage_larger_than_one_read(route):
    writer, _, carry = route
    values = np.arange(1_100_000, dtype=np.int32)
    np.testing.assert_array_equal(carry(writer.tensor(values)).numpy(), values)


def test_pytorch_can_map_our_file(tmp_path):
    rl.save([rl.ones(3), rl.arange(5)], tmp_path / "file.pt")
    mapped = torch.load(tmp_path / "file.pt", mmap=True)
    assert [t.tolist() for t in mapped] == [[1, 1, 1], [0, 1, 2, 3, 4]]
    assert [t.data_ptr() % 64 for t in mapped] == [0, 0]


@pytest.mark.parametrize("protocol", [2, 5])
def test_file_object_after_a_prefix(protocol):
    file = io.BytesIO()
    file.write(b"head")
    rl.save({"x": rl.arange(3)}, file, pickle_protocol=protocol)
    file.seek(4)
    assert rl.load(file)["x"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("reader", [rl, torch])
def test_streams_that_cannot_go_back(tmp_path, reader):
    for opener, mode in ((gzip.open, "wb"), (open, "ab")):
        with opener(tmp_path / mode, mode) as file:
            rl.save(rl.arange(3), file)
        with opener(tmp_path / mode, "rb") as file:
            assert reader.load(io.BytesIO(file.read())).tolist() == [0, 1, 2]


def test_stream_that_takes_a_little_at_a_time():
    class Slow(io.BytesIO):
        def write(self, content):
            return super().write(content[:7])

    rl.save(rl.arange(30), file := Slow())
    assert rl.load(io.BytesIO(file.getvalue())).tolist() == list(range(30))


@pytest.mark.parametrize("weights_only", [True, False])
def test_older_format_holds_one_checkpoint_after_another(tmp_path, weights_only):
    with open(tmp_path / "file.pt", "w+b") as file:
        for count in (2, 3):
            torch.save(torch.arange(count), file, _use_new_zipfile_serialization=False)
        file.seek(0)
        loaded = [rl.load(file, weights_only=weights_only).tolist() for _ in range(2)]
    assert loaded == [[0, 1], [0, 1, 2]]
    with pytest.raises(RuntimeError, match="mmap=True needs the zip format"):
        rl.load(tmp_path / "file.pt", mmap=True)


def test_pytorchs_version_and_files_without_checksums(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save([torch.__version__, torch.arange(3)], tmp_path / "file.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    version, values = rl.load(tmp_path / "file.pt")
    assert (version, values.tolist()) == (str(torch.__version__), [0, 1, 2])


def test_checkpoint_that_was_compressed_afterwards(tmp_path):
    rl.save(rl.arange(5000), tmp_path / "file.pt")
    with (
        zipfile.ZipFile(tmp_path / "file.pt") as source,
        zipfile.ZipFile(tmp_path / "small.pt", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name))
    assert rl.load(tmp_path / "small.pt").tolist() == list(range(5000))
    with pytest.raises(RuntimeError, match="compressed, so mmap"):
        rl.load(tmp_path / "small.pt", mmap=True)


@pytest.mark.parametrize("name", ["file.pt", "file.safetensors"])
def test_mapped_tensors_are_read_late_and_never_written_back(tmp_path, name):
    path = tmp_path / name
    rl.save({"x": rl.ones(100_000), "y": rl.zeros(3)}, path)
    loaded = rl.load(path, mmap=True)
    with open(path, "r+b") as file:  # a change after `load` shows that it had not read the values
        file.seek(file.read().index(np.float32(1).tobytes() * 9) + 4 * 50_000)
        file.write(np.float32(7).tobytes())
    assert loaded["x"].max().item() == 7
    before = path.read_bytes()
    rl.compile(lambda: loaded["y"].add_(2))()
    assert path.read_bytes() == before
    rl.save(loaded, path)  # over the file that the tensors are on
    for result in (loaded, rl.load(path)):
        assert (result["x"].sum().item(), result["y"].tolist()) == (100_006, [2, 2, 2])


def test_map_location(tmp_path):
    rl.save(rl.arange(3), tmp_path / "cpu.pt")
    path = tmp_path / "gpu.pt"
    with zipfile.ZipFile(tmp_path / "cpu.pt") as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:1"))
    for where in ("cpu", rl.device("cpu"), {"cuda:1": "cpu"}, lambda storage, device: storage):
        assert rl.load(path, where).tolist() == [0, 1, 2]
    for where in (None, {"cuda:0": "cpu"}, lambda storage, device: None):
        with pytest.raises(RuntimeError, match=r"cuda:1.*map_location='cpu'"):
            rl.load(path, where)
    with pytest.raises(TypeError, match="map_location=3"):
        rl.load(path, 3)


def test_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "file.pt"
    rl.save(1, path)
    with pytest.raises(TypeError, match="generator"):
        rl.save([rl.ones(3), (n for n in ())], path)
    assert rl.load(path) == 1
    assert os.listdir(tmp_path) == ["file.pt"]


def test_save_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.pt", tmp_path / "link.pt"
    real.touch(0o640)
    link.symlink_to(real)
    rl.save(2, link)
    assert link.is_symlink() and rl.load(real) == 2
    assert real.stat().st_mode & 0o777 == 0o640


def test_bad_arguments(tmp_path):
    with pytest.raises(RuntimeError, match="does not exist"):
        rl.save(1, tmp_path / "missing" / "file.pt")
    with pytest.raises(FileNotFoundError):
        rl.load(tmp_path / "missing.pt")
    with pytest.raises(AttributeError, match="must be a path"):
        rl.save("file.pt", {})
    with pytest.raises(ValueError, match="mmap=True needs a path"):
        rl.load(io.BytesIO(), mmap=True)
    with pytest.raises(NotImplementedError, match="pickle_module"):
        rl.load(io.BytesIO(), pickle_module=os)


@pytest.mark.parametrize("name", DTYPES)
def test_safetensors(tmp_path, name):
    path = tmp_path / "weights.safetensors"
    x = (rl.arange(6) % 4).to(getattr(rl, name)).view(2, 3)
    sent = {"whole": x, "transposed": x.t(), "strided": x[:, ::2], "scalar": x[1, 0], "none": x[:0]}
    rl.save(sent, path)
    ours = rl.load(path), rl.load(path, mmap=True), rl.load(io.BytesIO(path.read_bytes()))
    for reader, loaded in (*((rl, x) for x in ours), (torch, safetensors.torch.load_file(path))):
        assert {k: t.tolist() for k, t in loaded.items()} == {
            k: t.tolist() for k, t in sent.items()
        }
        assert {t.dtype for t in loaded.values()} == {getattr(reader, name)}


def test_safetensors_of_bfloat16_in_a_new_process_under_any_name(tmp_path):
    safetensors.torch.save_file({"x": torch.ones(2, dtype=torch.bfloat16)}, tmp_path / "blob")
    program = "import sys, rushlight; print(rushlight.load(sys.argv[1])['x'].tolist())"
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "blob"])
    assert printed == b"[1.0, 1.0]\n"


@pytest.mark.parametrize("obj", [[], {"epoch": 3}, {"model": {}}])
def test_safetensors_holds_only_a_flat_dict(tmp_path, obj):
    with pytest.raises(TypeError, match="flat dict"):
        rl.save(obj, tmp_path / "weights.safetensors")
    assert not os.listdir(tmp_path)
