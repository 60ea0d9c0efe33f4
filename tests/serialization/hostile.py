"""Hostile and mutated files, read under a cap on memory and processor time.

    python tests/serialization/hostile.py SEED COUNT     # COUNT mutations of each kind of file

It fails if a reader raises what it does not promise, runs out of memory, or runs a file's code.
"""

import gzip
import io
import pickle
import random
import resource
import struct
import sys
import tempfile
import zipfile
from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np

import rushlight as rl
from rushlight.vision.idx import IdxError, read_idx

HEADROOM = 256 << 20
TERABYTE = b"\x8a\x06\0\0\0\0\0\1"
STORAGE = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nK\1tQ"
ENDLESS = b"ctorch._utils\n_rebuild_tensor_v2\n(%sK\0%s\x85K\0\x85\x89NtR" % (STORAGE, TERABYTE)
DOUBLING = b"K\0" + b"2\x86" * 80  # a tuple with 2**80 leaves
PAGE = b"B" + struct.pack("<I", 50_000) + bytes(50_000)
PROGRAMS = {
    **{
        f"calls {name}": b"c%s\n(Vexit(9)\ntR" % name.replace(".", "\n").encode()
        for name in ("os.system", "builtins.eval", "builtins.getattr", "torch.load", "this.s")
    },
    "calls by INST": b"(Vexit(9)\nibuiltins\neval\n",
    "calls by OBJ": b"(cbuiltins\nbytearray\n" + TERABYTE + b"o",
    **{
        f"{name} of {what}": b"c%s\n%s" % (name.replace(":", "\n").encode(), call)
        for name in (
            *("builtins:bytes", "builtins:bytearray", "builtins:set", "collections:Counter"),
            *("torch:Tensor", "torch:Size", "torch.storage:UntypedStorage", "torch:device"),
        )
        for what, call in {
            "a terabyte": TERABYTE + b"\x85R",
            "a terabyte, by NEWOBJ": TERABYTE + b"\x85\x81",
            "an endless tensor": ENDLESS + b"\x85R",
        }.items()
    },
    "large bytearray": b"\x96" + struct.pack("<Q", 1 << 31),
    "large bytes": b"\x8e" + struct.pack("<Q", 1 << 40),
    "large storage": STORAGE.replace(b"K\1", TERABYTE),
    "writes to a tensor": ENDLESS + b"K\0K\0s",
    "pairs from a tensor": b"ccollections\nOrderedDict\n]" + ENDLESS + b"a\x85R",
    "many copies": b"cbuiltins\nbytearray\nq\0" + PAGE + b"\x85q\1(" + b"h\0h\1R" * 20_000 + b"l",
    "doubling key": b"}" + DOUBLING + b"Ns",
    "doubling member": b"cbuiltins\nset\n]" + DOUBLING + b"a\x85R",
    "doubling storage key": STORAGE.replace(b"V0\n", DOUBLING),
    "doubling dtype": b"cnumpy\ndtype\n" + DOUBLING + b"\x85R",
    "deep key": b"})" + b"\x85" * 200_000 + b"Ns",
    "method replaced": b"ccollections\nOrderedDict\n)R}V__setstate__\ncbuiltins\nbytearray\nsb"
    + TERABYTE
    + b"b",
}


def archive(entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as target:
        for name, content in entries.items():
            target.writestr(name, content)
    return file.getvalue()


def saved(obj, **options):
    rl.save(obj, file := io.BytesIO(), **options)
    return file.getvalue()


def hostile_files():
    older = saved(None, _use_new_zipfile_serialization=False).partition(b"\x80\2N.")[0]
    for name, program in PROGRAMS.items():
        yield name, archive({"a/data.pkl": program + b".", "a/data/0": bytes(4)})
        yield f"{name}, older", older + program + b".](V0\ne." + struct.pack("<Qf", 1, 0)
    large = STORAGE.replace(b"K\1", b"J" + struct.pack("<I", 1 << 22)) + b"."
    entries = {"a/data.pkl": large, "a/data/0": bytes(1 << 24)}
    yield "compressed zeros", archive(entries, zipfile.ZIP_DEFLATED)
    content = bytearray(archive({"a/data.pkl": large, "a/data/0": bytes(4)}))
    struct.pack_into("<II", content, content.rindex(b"PK\1\2") + 20, 1 << 24, 1 << 24)
    yield "false size", bytes(content)


def load(content):
    """Whether the file loads. It may only be refused, and not for want of memory."""
    try:
        rl.load(io.BytesIO(content))
    except (RuntimeError, pickle.UnpicklingError) as error:
        if isinstance(error.__cause__, MemoryError | RecursionError | rl.OutOfMemoryError):
            raise
        return False
    return True


def samples(folder):
    """For each kind of file, valid bytes and a function that reads such bytes."""
    weight = rl.nn.Parameter(rl.ones(2, 3))
    weight.note, state = "tied", OrderedDict(w=weight, row=weight.detach()[1], n=rl.arange(2))
    state._metadata = {"": {"version": 1}}
    plain = [{1, (2, 3)}, Counter("aab"), bytearray(b"ab"), 1j, rl.Size([2]), rl.device("cpu")]
    obj = {"state": state, "plain": plain, "arrays": [np.ones((2, 2)), np.int8(3)]}
    rl.save(dict(state), folder / "sample.safetensors")

    def inside_archive(protocol):  # with right checksums, or nothing would reach the unpickler
        with zipfile.ZipFile(io.BytesIO(saved(obj, pickle_protocol=protocol))) as source:
            entries = {name: source.read(name) for name in source.namelist()}
        return entries["archive/data.pkl"], lambda x: load(
            archive(entries | {"archive/data.pkl": x})
        )

    def idx(content):
        (folder / "idx").write_bytes(content)
        try:
            return read_idx(folder / "idx") is not None
        except IdxError:
            return False

    digits = struct.pack(">xxBB3I", 8, 3, 2, 2, 3) + bytes(range(12))
    return {
        "zip": (saved(obj), load),
        "pickle 2": inside_archive(2),
        "pickle 5": inside_archive(5),
        "older": (saved(obj, _use_new_zipfile_serialization=False), load),
        "safetensors": ((folder / "sample.safetensors").read_bytes(), load),
        "idx": (digits, idx),
        "idx.gz": (gzip.compress(digits, mtime=0), idx),
    }


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(content)), rng.randrange(len(content))
        flipped = bytes([content[at] ^ 1 << rng.randrange(8)])
        new = rng.choice([flipped, rng.randbytes(1), b"\xff" * 4, content[other : other + 9]])
        content[at : at + rng.choice([0, len(new), len(new), 5])] = new
    return bytes(content)


def limit_resources(seconds):
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + HEADROOM,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)


def main(seed, count):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        kinds = samples(Path(folder))
        assert all(read(content) for content, read in kinds.values())
        limit_resources(60 + count // 20)
        for name, content in hostile_files():
            print(name, file=sys.stderr)
            assert not load(content)
        assert "this" not in sys.modules
        for name, (content, read) in kinds.items():
            loaded = sum(read(mutated(content, rng)) for _ in range(count))
            print(f"{name}: {loaded} loaded, {count - loaded} refused")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
