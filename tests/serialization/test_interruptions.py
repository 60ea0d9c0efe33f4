"""A save that is killed, or runs out of room, leaves the earlier file whole."""

import os
import signal
import subprocess
import sys
import time

import pytest

import rushlight as rl
from rushlight.serialization import _atomic

# At the limit a write fails as it does on a full disk, or the kernel ends the process there.
SAVE_UNDER_A_LIMIT = """
import resource, signal, sys, numpy, rushlight
path, is_zip, on_limit = sys.argv[1:]
weights = {"x": rushlight.from_numpy(numpy.ones(1 << 20))}
signal.signal(signal.SIGXFSZ, getattr(signal, on_limit))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, 1 << 22))
rushlight.save(weights, path, _use_new_zipfile_serialization=is_zip == "True")
"""


@pytest.mark.parametrize("killed", [False, True], ids=["full", "killed"])
@pytest.mark.parametrize(
    ("name", "is_zip"),
    [
        ("a.pt", True),
        pytest.param("a.pt", False, marks=pytest.mark.thorough),
        pytest.param("a.safetensors", True, marks=pytest.mark.thorough),
    ],
)
def test_earlier_file_stays_whole(tmp_path, name, is_zip, killed):
    rl.save({"x": rl.arange(3)}, path := tmp_path / name)
    arguments = path, str(is_zip), "SIG_DFL" if killed else "SIG_IGN"
    ended = subprocess.run(
        [sys.executable, "-c", SAVE_UNDER_A_LIMIT, *arguments], capture_output=True
    )
    if killed:
        assert ended.returncode == -signal.SIGXFSZ
        (draft,) = tmp_path.glob(".*")
        (users_own := tmp_path / ".notes.partial").touch()
        for minutes, stays in ((59, True), (61, False)):
            for each in (draft, users_own):
                os.utime(each, (time.time() - 60 * minutes,) * 2)
            _atomic._sweep.cache_clear()  # as in a new process
            rl.save(1, tmp_path / "other.pt")
            assert draft.exists() == stays and users_own.exists()
    else:
        assert ended.stderr.splitlines()[-1].startswith(b"OSError")
        assert os.listdir(tmp_path) == [name]
    assert rl.load(path)["x"].tolist() == [0, 1, 2]


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    rl.save("kept", path := tmp_path / "a.pt")
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # root may write anywhere
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match=r"a\.pt: it is read-only"):
        rl.save("new", path)
    assert rl.load(path) == "kept"
