"""The benchmarks' six training steps on a GPU."""

import pytest
from cuda import simulated_cublas, simulated_cudnn, simulated_cupy
from cuda.machine import IS_REAL, assemble_all

import rushlight as rl
import rushlight.nn.functional as F
from benchmarks import workloads
from rushlight._engine.devices.cuda.gpu import Gpu

NAMES = ["mlp", "cnn", "resnet18", "mobilenet", "gpt", "lstm"]


def losses(name, device, wrap, samples=None, steps=1, autocast=None):
    rl.manual_seed(0)
    model, optimizer, inputs, labels = getattr(workloads, name)(rl)
    model.to(device)
    if samples:
        inputs, labels = inputs[:samples], labels[: len(labels) // len(inputs) * samples]
    inputs, labels = inputs.to(device), labels.to(device)

    @wrap
    def step():
        optimizer.zero_grad()
        with rl.autocast(device, autocast, enabled=bool(autocast)):
            loss = F.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss

    return rl.stack([step() for _ in range(steps)]).cpu(), model


def among(*quick):
    cases = [pytest.param(x, marks=[pytest.mark.thorough] * (x not in quick)) for x in NAMES]
    return pytest.mark.parametrize("name", cases)


@among("mlp", "cnn", "lstm")
def test_steps_match_the_cpu(name):
    samples = None if IS_REAL or name == "mlp" else 2
    (found, there), (expected, here) = (
        losses(name, x, rl.compile, samples, 2) for x in ("cuda", "cpu")
    )
    rl.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
    ours, theirs = (
        rl.cat([each.grad.flatten().cpu() for each in x.parameters()]) for x in (there, here)
    )
    assert (ours - theirs).norm() < 5e-2 * theirs.norm()


@among(*NAMES)
@pytest.mark.parametrize(
    ("wrap", "autocast"),
    [
        pytest.param(rl.compile, None, id="compiled"),
        pytest.param(lambda step: step, None, id="eager", marks=pytest.mark.thorough),
        pytest.param(rl.compile, rl.bfloat16, id="bfloat16", marks=pytest.mark.thorough),
    ],
)
def test_the_kernels_of_a_full_step_assemble(name, wrap, autocast, monkeypatch):
    """The simulator would take hours to run them, so here it does not."""
    if not IS_REAL:
        for module in (simulated_cupy, simulated_cudnn, simulated_cublas):
            monkeypatch.setattr(module, "submit", lambda stream, work: None)
        monkeypatch.setattr(simulated_cupy.Event, "record", lambda self, stream: None)
        monkeypatch.setattr(Gpu, "await_fault", lambda self: (0, 0))
    _, model = losses(name, "cuda", wrap, autocast=autocast)
    assert all(each.grad.is_cuda for each in model.parameters())
    assemble_all()
