"""Initialisation schemes, clipping and weight reparametrisations."""

import numpy as np
import pytest
import torch
from nn.twins import assert_matches, assert_same_error, evaluate, noise, with_known_weights

import rushlight
from rushlight import nn


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "call",
    [
        "constant_(w, 0.3)",
        "zeros_(w)",
        "ones_(w)",
        "uniform_(w, -1, 3)",
        "normal_(w, 1, 2)",
        "trunc_normal_(w, 0.5, 2.0, -1.0, 4.0)",
        "xavier_uniform_(w, 2.0)",
        "xavier_normal_(w)",
        "kaiming_uniform_(w, 0.5)",
        "kaiming_normal_(w, mode='fan_out', nonlinearity='tanh')",
        "orthogonal_(w, 2)",
        "kaiming_normal(w)",
        "xavier_uniform(w)",
    ],
)
def test_scheme_has_pytorchs_distribution(call):
    def draw(lib):
        lib.manual_seed(0)
        weight = lib.nn.Parameter(lib.empty(100, 60, 5))
        assert evaluate(lib, f"init.{call}", w=weight) is weight
        return weight.detach().numpy()

    got, want = draw(rushlight), draw(torch)
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    error = 0.07 * want.std()  # four standard errors of the difference at the outer levels
    np.testing.assert_allclose(np.quantile(got, levels), np.quantile(want, levels), atol=error)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal(shape):
    w = nn.init.orthogonal_(rushlight.empty(shape), 2).numpy()
    np.testing.assert_allclose(np.linalg.svd(w, compute_uv=False), 2, rtol=1e-5)


def test_a_generator_repeats_the_draw():
    draws = [
        nn.init.kaiming_normal_(
            rushlight.empty(2, 3), generator=rushlight.Generator().manual_seed(seed)
        )
        for seed in (1, 1, 2)
    ]
    assert draws[0].tolist() == draws[1].tolist() != draws[2].tolist()


@pytest.mark.parametrize(
    "call", ["eye_(x(3, 4))", "dirac_(x(6, 2, 3, 4), 2)", "dirac_(x(2, 3, 1))"]
)
def test_identities(call):
    assert_matches(lambda lib: evaluate(lib, f"init.{call}"))


def test_gains():
    names = ["linear", "conv_transpose2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
    assert_matches(lambda lib: [lib.nn.init.calculate_gain(name) for name in names])


@pytest.mark.parametrize(
    "call",
    [
        "clip_grad_norm_(ps, 0.5)",
        "clip_grad_norm_(iter(ps), 100)",
        "clip_grad_norm_(ps, 0.5, 'inf')",
        "clip_grad_norm_(ps[0], 0.5, 1)",
        "clip_grad_norm_(ps[2:], 0.5)",
        "clip_grad_value_(ps, 0.3)",
        "get_total_norm(ps, 3)",
        "parameters_to_vector(ps)",
        "vector_to_parameters(x(11), ps)",
    ],
)
def test_parameter_tools(call):
    def scenario(lib):
        params = [lib.nn.Parameter(noise(lib, *shape)) for shape in [(2, 3), (4,), ()]]
        for param in params[:2]:
            param.grad = noise(lib, *param.shape, seed=1)
        return evaluate(lib, f"utils.{call}", ps=params), params, [p.grad for p in params]

    assert_matches(scenario)


@pytest.mark.parametrize("layer", ["Conv1d(2, 3, 2)", "ConvTranspose1d(2, 3, 2)"])
def test_spectral_norm(layer):
    def scenario(lib):
        module = lib.nn.utils.spectral_norm(with_known_weights(lib, evaluate(lib, layer)))
        module.weight_u.copy_(noise(lib, 3))
        x = noise(lib, 2, 2, 4)
        outputs = [module(x), module(x), module.eval()(x)]
        sum(y.sum() for y in outputs).backward()
        seen = outputs, module.weight_orig.grad, module.state_dict()
        return seen, lib.nn.utils.remove_spectral_norm(module).state_dict(), module(x)

    assert_matches(scenario)


def test_weight_norm_keeps_the_weight_both_ways():
    layer = nn.Linear(3, 2)
    start = layer.weight.tolist()
    np.testing.assert_allclose(nn.utils.weight_norm(layer).weight.tolist(), start, rtol=1e-6)
    state = nn.utils.remove_weight_norm(layer).state_dict()
    assert sorted(state) == ["bias", "weight"]
    np.testing.assert_allclose(state["weight"].tolist(), start, rtol=1e-6)


def test_nonfinite_norm_is_an_error_on_request():
    param = nn.Parameter(rushlight.ones(2))
    param.grad = rushlight.tensor([1.0, float("nan")])
    with pytest.raises(RuntimeError, match="nan"):
        nn.utils.clip_grad_norm_(param, 1.0, error_if_nonfinite=True)


@pytest.mark.parametrize(
    "source",
    [
        "init.calculate_gain('gelu')",
        "init.xavier_normal_(x(3))",
        "init.orthogonal_(x(3))",
        "init.kaiming_normal_(x(3, 3), mode='both')",
        "utils.spectral_norm(utils.spectral_norm(Linear(2, 2)))",
        "utils.spectral_norm(Linear(2, 2), n_power_iterations=0)",
        "utils.remove_weight_norm(Linear(2, 2))",
    ],
)
def test_error_type(source):
    assert_same_error(source)
