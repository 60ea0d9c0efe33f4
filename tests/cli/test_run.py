"""`rushlight run`: a script gets rushlight for torch, and otherwise runs as under python."""

import signal
import subprocess
import sys
import textwrap

import pytest

RUN = [sys.executable, "-m", "rushlight", "run"]


@pytest.fixture
def start(tmp_path):
    def start(code, *words, command=RUN):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        words = words or ["script.py"]
        done = subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return start


@pytest.mark.parametrize(
    ("code", "words", "status"),
    [
        (
            "print(__name__, __file__, sys.argv, sys.path[0])",
            ["script.py", "-h", "--", "-m", ""],
            0,
        ),
        ("print(__name__, sys.argv); sys.exit(3)", ["-m", "script", "--version"], 3),
        ("open('absent')", [], 1),
        ("raise KeyboardInterrupt", [], -signal.SIGINT),
        ("", ["absent.py"], 2),
    ],
)
def test_a_script_runs_as_under_python(start, code, words, status):
    code = f"import sys\n{code}"
    result = start(code, *words)
    assert result == start(code, *words, command=[sys.executable])
    assert result[0] == status


def test_a_script_is_needed():
    done = subprocess.run(RUN, capture_output=True, text=True)
    assert (done.returncode, "name a script" in done.stderr) == (1, True)


def test_pytorch_s_names_are_rushlight_s_modules(start):
    code = """
        import torchvision.transforms.functional as TF
        from torch.autograd.gradcheck import gradcheck
        from torch.distributions.kl import kl_divergence
        import io, sys, pytest, torch, torch.nn.functional as F, torchvision, rushlight

        assert torch is rushlight and torchvision is rushlight.vision
        assert F is rushlight.nn.functional and TF is rushlight.vision.transforms.functional
        assert torch.autograd.gradcheck is gradcheck
        assert "torch._C" not in sys.modules
        assert torch.__version__ >= "2.8" and torch.__version__.split(".")[:2] == ["2", "13"]
        with pytest.raises(ModuleNotFoundError, match="torch.nonsense"):
            import torch.nonsense
        with pytest.raises(ImportError, match="left out"):
            import torch.fx

        import torch.onnx, torch.distributed as dist, torch.multiprocessing as mp
        from torch.nn.parallel import DistributedDataParallel as DDP
        assert not dist.is_initialized() and not isinstance(torch.nn.ReLU(), DDP) and mp.cpu_count()
        with pytest.raises(NotImplementedError, match="rushlight.distributed.send is not in"):
            dist.send(torch.ones(1), 1)
        from torch.multiprocessing import Queue, anything
        with pytest.raises(NotImplementedError, match="load: rushlight.hub is left out"):
            torch.hub.load("a/b", "c")
        from torch.export import Dim
        assert Dim is torch.export.Dim is rushlight.onnx.Dim
        with pytest.raises(NotImplementedError, match="export: rushlight.export is left out"):
            torch.export.export(torch.nn.ReLU(), (torch.ones(1),))

        torch.save(torch.ones(1), file := io.BytesIO())
        print(torch.load(io.BytesIO(file.getvalue())).tolist())
    """
    assert start(code) == (0, "[1.0]\n", "")


def test_workers_get_rushlight_too(start):
    code = """
        import multiprocessing
        from torch.utils.data import DataLoader

        def where(batch):
            import torchvision
            return torchvision.__name__

        if __name__ == "__main__":
            for way in multiprocessing.get_all_start_methods():
                multiprocessing.set_start_method(way, force=True)
                print(*DataLoader([0], collate_fn=where, num_workers=1))
    """
    status, printed, errors = start(code)
    assert (status, set(printed.split()), errors) == (0, {"rushlight.vision"}, "")


def test_einops(start):
    pytest.importorskip("einops")
    code = """
        import einops, numpy, torch
        from einops.layers.torch import EinMix, Rearrange, Reduce

        array = numpy.arange(24.0, dtype="float32").reshape(2, 3, 4)
        x = torch.tensor(array, requires_grad=True)
        for call in [
            lambda x: einops.rearrange(x, "a b (c d) -> (b d) a c", d=2),
            lambda x: einops.rearrange([x, x], "n a b c -> a (n b) c"),
            lambda x: einops.repeat(x, "a b c -> a (r b) c", r=2),
            lambda x: einops.einsum(x, x, "a b c, a d c -> b d"),
            lambda x: einops.unpack(*einops.pack([x, x[:, 0]], "a * c"), "a * c")[1],
            *(
                lambda x, way=way: einops.reduce(x, "a b c -> b", way)
                for way in ("min", "max", "sum", "mean", "prod")
            ),
        ]:
            numpy.testing.assert_allclose(call(x).detach().numpy(), call(array), rtol=1e-6)
        model = torch.nn.Sequential(
            Rearrange("a b c -> a c b"),
            EinMix("a c b -> a c d", weight_shape="b d", b=3, d=5),
            Reduce("a c d ->", "sum"),
        )
        torch.compile(model)(x).backward()
        torch.testing.assert_close(x.grad[0, :, 0], model[1].weight.flatten(-1).sum(-1).flatten())
    """
    assert start(code) == (0, "", "")
