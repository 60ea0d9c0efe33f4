"""What cuBLAS and cuDNN are told: strides, transposes, descriptors and precision."""

import contextlib
import inspect
import itertools

import pytest
from cuda import simulated_cublas, simulated_cudnn, simulated_cupy
from cuda.machine import IS_REAL, LIBRARIES, simulated_only

import rushlight as rl
import rushlight.nn.functional as F
from rushlight._engine.devices.cuda.blas import Matrices
from rushlight._engine.kernels.expressions import Buffer, View


@contextlib.contextmanager
def switched(owner, **values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            before = getattr(owner, name)
            patch.setattr(owner, name, value)
            assert before != value
        yield


def test_matrices_are_described_element_for_element_or_not_at_all():
    described = 0
    for shape in itertools.product((1, 2), (1, 2, 3), (1, 2, 3)):
        for strides in itertools.product((0, 1, 2, 3, 7), repeat=3):
            if not (found := Matrices.of(View(Buffer(), rl.float32, 0, shape, strides))):
                continue
            described += 1
            assert found.leading >= shape[1 if found.transposed else 2]
            for index in itertools.product(*map(range, shape)):
                column, row = index[1:][:: -1 if found.transposed else 1]
                theirs = index[0] * found.batch_stride + row + column * found.leading
                assert theirs == sum(at * stride for at, stride in zip(index, strides, strict=True))
    assert described > 900


ARRANGEMENTS = [
    lambda x: x,
    lambda x: x.mT.contiguous().mT,
    lambda x: x.repeat_interleave(2, -1)[..., ::2],
    lambda x: F.pad(x, (1, 2))[..., 1:-2],
    lambda x: x[:1, :1].expand(x.shape),
    lambda x: x[..., :1, :].expand(x.shape),
    lambda x: x.transpose(1, 2).contiguous().transpose(1, 2),
]


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64, rl.float16, rl.bfloat16, rl.int64])
def test_products_of_any_strides_are_exact(dtype):
    for rows, depth, columns in [(3, 4, 5), (1, 4, 5), (3, 1, 1)]:
        a, b = (
            rl.randint(4, (2, 3, *shape)).to(dtype) for shape in [(rows, depth), (depth, columns)]
        )
        for left, right in itertools.product(ARRANGEMENTS, repeat=2):
            assert rl.equal((left(a.cuda()) @ right(b.cuda())).cpu(), left(a) @ right(b))


@simulated_only
def test_tf32_is_used_only_when_it_is_allowed():
    x, images = rl.ones(8, 8, device="cuda"), rl.ones(1, 1, 3, 3, device="cuda")

    def chosen():
        x @ x, F.conv2d(images, images)
        return simulated_cublas.compute_types[-1], simulated_cudnn.executed[-1][1]

    assert chosen() == (68, 2)
    with switched(rl.backends.cuda.matmul, allow_tf32=True):
        assert chosen() == (77, 2) and rl.get_float32_matmul_precision() == "high"
    with switched(rl.backends.cudnn, allow_tf32=True):
        assert chosen() == (68, 1)
    with switched(rl.backends.cudnn, deterministic=True):
        assert chosen() == (68, 3)
    with switched(rl.backends.cudnn, benchmark=True):
        assert chosen() == (68, 3)


def with_gradients(function, tensors, device, order=1):
    tensors = [x.to(device).requires_grad_() for x in map(rl.detach, tensors)]
    results = latest = [function(*tensors)]
    for _ in range(order):
        total = sum(each.float().square().sum() for each in latest)
        latest = rl.autograd.grad(total, tensors, create_graph=order > 1)
        results = [*results, *latest]
    return [each.cpu() for each in results]


def assert_alike(function, *tensors, methods, tolerance=1e-4, order=1):
    simulated_cudnn.executed.clear()
    found = with_gradients(function, tensors, "cuda", order)
    assert IS_REAL or {method for method, _ in simulated_cudnn.executed} == set(methods)
    for ours, theirs in zip(found, with_gradients(function, tensors, "cpu", order), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max()


CONVOLUTIONS = ["conv_fprop", "conv_dgrad", "conv_wgrad"]


@pytest.mark.parametrize(
    ("function", "x", "weight"),
    [
        (lambda x, w: F.conv2d(x, w, None, (2, 1), (1, 2), (1, 2), 2), (2, 4, 8, 7), (6, 2, 3, 2)),
        (lambda x, w: F.conv2d(x, w), (1, 1, 1, 1), (1, 1, 1, 1)),
        (lambda x, w: F.conv2d(x[1:].view(1, 3, 5, 5), w), (76,), (4, 3, 3, 3)),
        (lambda x, w: F.conv1d(x, w, None, 3, 1), (2, 3, 11), (4, 3, 5)),
        (lambda x, w: F.conv3d(x, w, padding=1), (1, 2, 3, 4, 5), (3, 2, 2, 3, 3)),
        (lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1), (2, 3, 4, 5), (3, 2, 3, 3)),
    ],
)
def test_convolutions_go_to_cudnn(function, x, weight):
    assert_alike(function, rl.randn(x), rl.randn(weight), methods=CONVOLUTIONS)


def test_convolutions_take_their_plain_form_where_cudnn_cannot():
    x, weight = rl.randn(2, 16, 9, 9), rl.randn(16, 16, 3, 3)
    assert_alike(F.conv2d, x.bfloat16(), weight.bfloat16(), methods=CONVOLUTIONS, tolerance=2e-2)
    assert_alike(F.conv2d, x.double(), weight.double(), methods=[])
    assert_alike(rl.vmap(F.conv2d, (0, None)), x, weight, methods=[])
    with switched(rl.backends.cudnn, enabled=False):
        assert_alike(F.conv2d, x, weight, methods=[])


@pytest.mark.parametrize(
    ("queries", "keys", "options", "order", "methods"),
    [
        (6, 6, {"is_causal": True}, 1, ["sdpa", "sdpa_backward"]),
        (5, 9, {"scale": 0.2}, 1, ["sdpa", "sdpa_backward"]),
        (5, 9, {}, 2, ["sdpa"]),
        (1, 1, {}, 1, []),
    ],
)
def test_attention_in_halves_goes_to_cudnn(queries, keys, options, order, methods):
    def attend(*packed):
        heads = [each.unflatten(-1, (3, 8)).transpose(1, 2) for each in packed]
        return F.scaled_dot_product_attention(*heads, **options) + heads[0] + heads[1][:, :, :1]

    tensors = [rl.randn(2, length, 24).half() for length in (queries, keys, keys)]
    assert_alike(attend, *tensors, methods=methods, tolerance=1e-2, order=order)


@simulated_only
def test_attention_takes_its_plain_form_if_the_front_end_fails(monkeypatch):
    def fail(graph):
        raise RuntimeError("Multiple libcudart libraries found")

    monkeypatch.setattr(simulated_cudnn.pygraph, "validate", fail)
    tensors = [rl.randn(1, 1, 3, 8).half() for _ in range(3)]
    with pytest.warns(UserWarning, match="Multiple libcudart"):
        assert_alike(F.scaled_dot_product_attention, *tensors, methods=[], tolerance=1e-2)


def _members(owner):
    return [name for name in vars(owner) if not name.startswith("_")]


def test_the_simulators_have_no_name_that_the_libraries_lack():
    """This needs the libraries, but no GPU."""
    if not LIBRARIES:
        pytest.skip("the cuda extra is not installed")
    cupy, cudnn = LIBRARIES
    pairs = [
        (simulated_cupy.cuda, cupy.cuda),
        (simulated_cupy.Function, cupy.cuda.function.Function),
    ]
    pairs += [(getattr(simulated_cudnn, x), getattr(cudnn, x)) for x in ("pygraph", "tensor")]
    pairs += [
        (simulated_cupy.Module, cupy.cuda.function.Module),
        (simulated_cupy.Graph, cupy.cuda.Graph),
    ]
    for ours, theirs in pairs:
        for name in _members(ours):
            member = getattr(ours, name)
            assert hasattr(theirs, name), name
            if not inspect.isroutine(member) and name not in ("null", "CUDARuntimeError"):
                pairs += [(member, getattr(theirs, name))] * hasattr(member, "__dict__")
    for name in ("data_type", "heur_mode", "numerical_note"):
        assert (
            getattr(simulated_cudnn, name).__members__.keys()
            <= getattr(cudnn, name).__members__.keys()
        )
