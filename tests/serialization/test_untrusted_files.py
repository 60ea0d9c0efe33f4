"""`load` on files that are damaged, or that name code."""

import argparse
import io
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.serialization import get_safe_globals, safe_globals


class MakesFolder:
    """Creates a folder when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def edited(obj, entry, edit):
    """A valid archive of `obj`, but with `edit` applied to one entry's bytes."""
    original, result = io.BytesIO(), io.BytesIO()
    rl.save(obj, original)
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, edit(content) if name.endswith(entry) else content)
    result.seek(0)
    return result


def test_code_runs_only_when_asked(tmp_path):
    path, evidence = tmp_path / "file.pt", tmp_path / "ran"
    rl.save(MakesFolder(evidence), path)
    with pytest.raises(pickle.UnpicklingError, match=r"file\.pt.*mkdir.*weights_only=False"):
        rl.load(path)
    assert not evidence.exists()
    rl.load(path, weights_only=False)
    assert evidence.exists()


def test_safe_globals_last_for_one_block(tmp_path):
    path, settings = tmp_path / "file.pt", argparse.Namespace(lr=0.1)
    rl.save(settings, path)
    for entry in (argparse.Namespace, (argparse.Namespace, "argparse.Namespace")):
        with safe_globals([entry]):
            assert rl.load(path) == settings
    assert get_safe_globals() == []
    with pytest.raises(pickle.UnpicklingError, match=r"argparse\.Namespace"):
        rl.load(path)
    with pytest.raises(TypeError, match="needs a class"), safe_globals(["argparse.Namespace"]):
        pass


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("writer", [rl, torch])
def test_numpy_numbers_load_by_default(tmp_path, writer, protocol):
    grid = np.arange(6.0).reshape(2, 3)
    values = [grid, grid.T, grid[:, ::2], grid.astype(">i2"), grid > 2, grid[:0], np.array(1.5)]
    values += [np.float32(0.5), np.int64(-3), np.bool_(True)]
    writer.save([*values, grid], tmp_path / "file.pt", pickle_protocol=protocol)
    loaded = rl.load(tmp_path / "file.pt")
    assert loaded.pop() is loaded[0] and loaded[0].flags.writeable
    for found, value in zip(loaded, values, strict=True):
        assert type(found) is type(value) and found.dtype.name == value.dtype.name
        assert np.array_equal(found, value)


def test_other_numpy_data_is_refused():
    pointers = edited(np.ones(2), "data.pkl", lambda content: content.replace(b"f8", b"O8"))
    flagged = edited(np.ones(2), "data.pkl", lambda x: x.replace(b"\xffK\x00t", b"\xffK\x3ft"))
    others = [np.array([None]), np.zeros(1, "f4,f4"), np.array(["a"])]
    for file in (pointers, flagged, *(edited(each, "data.pkl", bytes) for each in others)):
        with pytest.raises(pickle.UnpicklingError, match="only plain numbers"):
            rl.load(file)


@pytest.mark.parametrize("weights_only", [True, False])
def test_pytorch_objects_without_a_counterpart(tmp_path, weights_only):
    for obj in (torch.ones(2, dtype=torch.complex64), torch.eye(2).to_sparse()):
        torch.save(obj, tmp_path / "file.pt")
        with pytest.raises(pickle.UnpicklingError, match="cannot rebuild"):
            rl.load(tmp_path / "file.pt", weights_only=weights_only)


@pytest.mark.parametrize("target", [b"torch\nTensor", b"torch._utils\n_rebuild_tensor_v2"])
def test_file_cannot_set_attributes_of_our_code(target):
    program = b"\x80\2c" + target + b"\nN}Vplanted\nK\1s\x86b."
    with pytest.raises(pickle.UnpicklingError, match="sets the state"):
        rl.load(edited(None, "data.pkl", lambda _: program))


def test_view_outside_its_storage():
    file = edited(rl.ones(7), "data.pkl", lambda data: data.replace(b"K\7\x85", b"K\x70\x85"))
    with pytest.raises(RuntimeError, match="cannot read"):
        rl.load(file)


def test_storage_of_the_wrong_size():
    with pytest.raises(RuntimeError, match="has 8 bytes, but needs 28"):
        rl.load(edited(rl.ones(7), "data/0", lambda data: data[:8]))


def test_other_byte_order():
    with pytest.raises(RuntimeError, match="byte order"):
        rl.load(edited(rl.ones(7), "byteorder", lambda _: b"big"))


def test_two_checkpoints_in_one_stream():
    file = io.BytesIO()
    rl.save("first", file)
    rl.save("second", file)
    file.seek(0)
    with pytest.raises(RuntimeError, match="several checkpoints"):
        rl.load(file)


@pytest.mark.parametrize("name", ["weights.pt", "weights.safetensors"])
def test_cut_off_file_is_named(tmp_path, name):
    path = tmp_path / name
    rl.save({"a": rl.ones(40, 40), "b": rl.zeros(40, 40)}, path)
    size = path.stat().st_size
    for keep in (size - 1, size // 2, 10, 0):
        os.truncate(path, keep)
        with pytest.raises(RuntimeError, match=name):
            rl.load(path)


def test_no_changed_byte_gives_other_values():
    file = io.BytesIO()
    rl.save({"x": rl.arange(4)}, file)
    refused = 0
    for position in range(file.tell()):
        content = bytearray(file.getvalue())
        content[position] ^= 0x11
        try:
            loaded = rl.load(io.BytesIO(content))
        except RuntimeError:
            refused += 1
        else:
            assert {name: t.tolist() for name, t in loaded.items()} == {"x": [0, 1, 2, 3]}
    assert refused > 100


def test_files_of_other_kinds_are_told_apart(tmp_path):
    np.savez(tmp_path / "arrays.npz", np.ones(2))
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "page").write_text("<!DOCTYPE html>")
    for name, cause in ("arrays.npz", "no data.pkl"), ("pointer", "Git LFS"), ("page", "<!DOC"):
        with pytest.raises(RuntimeError, match=cause):
            rl.load(tmp_path / name)


def test_older_format_is_noticed_wherever_it_is_cut_off():
    rl.save({"x": rl.arange(4)}, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    for keep in range(file.tell()):
        with pytest.raises((RuntimeError, pickle.UnpicklingError), match="cannot read"):
            rl.load(io.BytesIO(file.getvalue()[:keep]))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_hostile_and_mutated_files_under_a_memory_cap():
    command = [sys.executable, Path(__file__).with_name("hostile.py"), "0", "400"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    assert ended.stdout.count("refused") == 7
