"""Parametrized tensors, and attention with weights from elsewhere, against PyTorch's."""

import copy
import pickle

import pytest
import torch
from nn.twins import assert_matches, assert_same, convert, evaluate, noise, with_known_weights

import rushlight
from rushlight import nn


@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ("weight_norm(Conv1d(3, 4, 2))", (2, 3, 5)),
        ("weight_norm(GRU(3, 4), 'weight_hh_l0', None)", (5, 2, 3)),
        ("spectral_norm(ConvTranspose1d(3, 4, 2), n_power_iterations=2)", (2, 3, 5)),
        ("spectral_norm(spectral_norm(Linear(3, 4)), 'bias')", (2, 3)),
    ],
)
def test_normalised_weights(source, shape):
    source = source.replace("weight_norm", "p.weight_norm").replace("spectral", "p.spectral")
    start = evaluate(torch, source, p=torch.nn.utils.parametrizations).state_dict()

    def scenario(lib):
        module = evaluate(lib, source, p=lib.nn.utils.parametrizations)
        module.load_state_dict(convert(lib, start))
        x = noise(lib, *shape)
        outputs = [with_known_weights(lib, module)(x)[0], module.eval()(x)[0]]
        outputs[0].square().sum().backward()
        grads = {name: param.grad for name, param in module.named_parameters()}
        return repr(module), outputs, grads, module.state_dict()

    assert_matches(scenario)


def test_weight_norm_loads_the_state_of_the_hook():
    older = nn.utils.weight_norm(nn.Linear(3, 4))
    newer = nn.utils.parametrizations.weight_norm(nn.Linear(3, 4))
    newer.load_state_dict(older.state_dict())
    assert_same(copy.deepcopy(newer).weight, older.weight)
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(newer)


@pytest.mark.parametrize("leave", [False, True])
def test_registering_assigning_caching_and_removing(leave):
    def scenario(lib):
        class Doubled(lib.nn.Module):
            def forward(self, x):
                return 2 * x

            def right_inverse(self, x):
                return x / 2

        p, layer = lib.nn.utils.parametrize, with_known_weights(lib, lib.nn.Linear(3, 2))
        first = layer.weight
        for _ in range(2):
            p.register_parametrization(layer, "weight", Doubled())
        facts = [layer.weight, layer.weight is layer.weight, list(layer.state_dict())]
        with p.cached():
            facts.append(layer.weight is layer.weight)
        layer.weight = noise(lib, 2, 3)
        facts += [layer.weight, p.is_parametrized(layer, "bias"), type(layer).__name__]
        p.remove_parametrizations(layer, "weight", leave)
        return facts, layer.weight is first, type(layer).__name__, layer.state_dict()

    assert_matches(scenario)


def test_a_parametrization_must_keep_the_shape():
    with pytest.raises(ValueError, match="must give"):
        rushlight.nn.utils.parametrize.register_parametrization(
            nn.Linear(3, 2), "weight", nn.Flatten(0)
        )


@pytest.mark.parametrize("separate", [False, True])
def test_multi_head_attention_as_a_function(separate):
    def scenario(lib):
        def x(*shape):
            return noise(lib, *shape, seed=sum(shape)) / 2

        inputs = x(1, 2, 4), x(5, 2, 4), x(5, 2, 4) + 1, 4, 2
        weights = x(12, 4), x(12), x(1, 1, 4), -x(1, 1, 4), True, 0.0, x(3, 4), x(3)
        projections = {f"{name}_proj_weight": x(4, 4) + at for at, name in enumerate("qkv")}
        return lib.nn.functional.multi_head_attention_forward(
            *inputs, *weights, use_separate_proj_weight=separate, **projections
        )

    assert_matches(scenario)
