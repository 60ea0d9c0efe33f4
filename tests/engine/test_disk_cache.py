"""Whatever happens to the kernel cache costs a recompilation at most."""

import concurrent.futures
import errno
import os
from pathlib import Path

import pytest
from engine.processes import python

from rushlight._engine.kernels import disk_cache

WORK = """
    from rushlight._engine.kernels import jit, language

    built, build = [], language.Kernel.__init__
    language.Kernel.__init__ = lambda *arguments: built.append(build(*arguments))
    assert (rl.ones(5, 7) @ rl.full((7, 3), 2.0)).sum().item() == 210
    print(len(built), jit.statistics.read_from_disk)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def built_and_read():
    return tuple(map(int, python(WORK).split()))


def test_a_warm_start_builds_nothing_and_a_damaged_cache_heals(folder):
    kernels, read = built_and_read()
    assert kernels >= 4 and read == 0
    assert built_and_read() == (0, kernels)

    cut_off, flipped, empty, swapped, *_ = sorted(folder.iterdir())
    swapped.write_bytes(flipped.read_bytes())
    cut_off.write_bytes(cut_off.read_bytes()[:-9])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    empty.write_bytes(b"")
    assert built_and_read() == (4, kernels - 4)
    assert built_and_read() == (0, kernels)


def test_work_goes_on_where_no_cache_can_be_made(folder):
    folder.write_text("a file, where the directory should be")
    assert built_and_read()[1] == 0


def test_work_goes_on_for_a_user_without_a_home(monkeypatch):
    for name in ("RUSHLIGHT_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    disk_cache.write("key", b"code")
    assert disk_cache.read("key") is None and not disk_cache.entries()


def test_a_read_only_cache_is_still_read(folder, monkeypatch):
    def refuse(path, *arguments, **options):
        raise PermissionError(errno.EROFS, "Read-only file system", path)

    disk_cache.write("old", b"code")
    for name in ("write_bytes", "unlink", "replace"):  # permissions would not stop root
        monkeypatch.setattr(Path, name, refuse)
    disk_cache.write("new", b"code")
    assert (disk_cache.read("old"), disk_cache.read("new")) == (b"code", None)


def test_a_full_disk_leaves_the_old_entry_and_no_litter(folder, monkeypatch):
    def write_half(path, content, write=Path.write_bytes):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    disk_cache.write("key", b"old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    disk_cache.write("key", b"new")
    assert disk_cache.read("key") == b"old" and len(list(folder.iterdir())) == 1


def test_readers_never_see_half_of_a_write(folder):
    payloads = [bytes([each]) * 200_000 for each in range(4)]

    def churn(payload):
        for _ in range(30):
            disk_cache.write("key", payload)
            assert disk_cache.read("key") in payloads

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, payloads))


def test_the_cache_stays_within_its_limit_in_one_long_process(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "LIMIT_BYTES", 50_000)
    for number in range(200):
        disk_cache.write(str(number), bytes(1000))
        assert sum(each.stat().st_size for each in folder.iterdir()) <= 50_000
    assert disk_cache.read("199") and len(list(folder.iterdir())) > 40


def test_trimming_takes_the_longest_unread_and_only_kernels(folder):
    for key in ("stale", "fresh"):
        disk_cache.write(key, bytes(1000))
        if key == "stale":
            os.utime(next(folder.iterdir()), (0, 0))
    (folder / "notes.txt").write_bytes(bytes(5000))
    disk_cache.trim(1500)
    assert disk_cache.read("fresh") and not disk_cache.read("stale")
    assert (folder / "notes.txt").exists()
