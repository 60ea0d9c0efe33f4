"""The public names resolve and are documented, and those that are absent say why."""

import functools
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import rushlight
from rushlight._lazy import ABSENT


def _listed():
    text = (Path(__file__).parent / "api_names.txt").read_text()
    for word in text.partition("\n")[2].split():
        if word.endswith(":"):
            owner = word[:-1]
        else:
            yield f"{owner}.{word}"


NAMES = list(_listed())


def resolve(name, package=rushlight):
    return functools.reduce(getattr, name.split(".")[1:], package)


def _lacking(check):
    return [name for name in NAMES if not check(name)]


def test_every_name_resolves():
    def resolves(name):
        owner, _, member = name.rpartition(".")
        return hasattr(rushlight.float32 if owner == "rushlight.dtype" else resolve(owner), member)

    assert len(NAMES) > 600 and not _lacking(resolves)


def test_every_function_and_class_has_a_docstring():
    def documented(name):
        found = None if name.startswith("rushlight.dtype.") else resolve(name)
        return not (callable(found) or isinstance(found, property)) or inspect.getdoc(found)

    assert not _lacking(documented)


def test_pytorchs_keywords_are_accepted():
    """Wherever PyTorch's signature can be read, that is, for what it writes in Python."""
    importlib.import_module("torch.utils.tensorboard")
    missing = {}
    for name in NAMES:
        if name.startswith("rushlight.profiler."):  # it lacks the options of PyTorch's tracer
            continue
        try:
            theirs, ours = (inspect.signature(resolve(name, lib)) for lib in (torch, rushlight))
        except (AttributeError, TypeError, ValueError):
            continue
        if any(each.kind is each.VAR_KEYWORD for each in ours.parameters.values()):
            continue
        named = [
            each.name
            for each in theirs.parameters.values()
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and each.name != "self"
            and not each.name.startswith("_")
        ]
        if absent := [each for each in named if each not in ours.parameters]:
            missing[name] = absent
    assert not missing


@pytest.mark.parametrize("name", ABSENT)
def test_an_absent_name_says_why(name):
    reason = "left out of rushlight on purpose|not in this version"
    owner, _, member = name.rpartition(".")
    with pytest.raises(AttributeError, match=reason):
        resolve(name)
    for statement in (f"import {name}", f"from {owner} import {member}"):
        with pytest.raises(ImportError, match=reason):
            exec(statement)


def test_a_misspelt_name_is_an_ordinary_error():
    with pytest.raises(AttributeError, match="has no attribute 'zeroes'"):
        rushlight.zeroes  # noqa: B018


def test_optional_parts_load_on_first_use():
    heavy = ["torch", "tqdm", "tensorboard", "safetensors", "multiprocessing", "ml_dtypes"]
    heavy += ["rushlight.distributions", "rushlight.profiler", "rushlight.utils.data"]
    heavy += ["rushlight.train", "rushlight.vision", "matplotlib", "PIL"]
    script = (
        f"import sys, rushlight; print([name for name in {heavy} if name in sys.modules]); "
        f"print(rushlight.distributions.__name__, rushlight.linalg.__name__)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert output == "[]\nrushlight.distributions rushlight.linalg\n"


@pytest.mark.parametrize(
    "source",
    [
        "cuda.is_available(), cuda.device_count(), cuda.is_bf16_supported(), version.cuda",
        "cuda.memory_allocated(), cuda.max_memory_allocated(), cuda.memory_reserved()",
        "cuda.manual_seed(1), cuda.manual_seed_all(1), cuda.empty_cache(), cuda.set_device(-1)",
        "cuda.device(-1).__enter__(), cuda.get_rng_state_all(), backends.mps.is_available()",
        "accelerator.is_available(), accelerator.device_count(), accelerator.current_accelerator()",
        "backends.cudnn.benchmark, backends.cudnn.deterministic",
        "backends.cuda.matmul.allow_tf32, isinstance(ones(1), cuda.FloatTensor)",
    ],
)
@pytest.mark.skipif(torch.version.cuda or torch.accelerator.is_available(), reason="needs no GPU")
def test_device_probes_answer_as_pytorch_does_without_a_gpu(source):
    assert eval(source, dict(vars(rushlight))) == eval(source, dict(vars(torch)))


@pytest.mark.parametrize(
    "source",
    [
        "cuda.current_device()",
        "cuda.set_device(0)",
        "cuda.device('cuda:0').__enter__()",
        "cuda.get_device_name()",
        "cuda.get_device_capability()",
        "cuda.get_device_properties(0)",
        "cuda.synchronize()",
        "cuda.Event()",
        "cuda.FloatTensor(2)",
        "accelerator.set_device_index(0)",
    ],
)
def test_what_needs_a_gpu_raises(source):
    with pytest.raises(RuntimeError, match=r"CPU only|not available"):
        eval(source, dict(vars(rushlight)))


@pytest.mark.parametrize(("module", "name"), [("cudnn", "benchmark"), ("cpu", "winograd")])
def test_backend_switches_reach_the_engine(module, name):
    from rushlight._engine.core import options

    backend = importlib.import_module(f"rushlight.backends.{module}")
    before = getattr(backend, name)
    try:
        setattr(backend, name, not before)
        assert getattr(options, name) == getattr(backend, name) == (not before)
    finally:
        setattr(backend, name, before)
    assert before == (name == "winograd")
