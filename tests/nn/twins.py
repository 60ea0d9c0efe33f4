"""Run one scenario on rushlight and on PyTorch, and compare whatever it returns."""

import numpy as np
import pytest
import torch

import rushlight


def noise(lib, *shape, seed=0, dtype=np.float32):
    """The same normal random tensor in either library."""
    return lib.tensor(np.random.default_rng(seed).standard_normal(shape).astype(dtype))


def evaluate(lib, source, **names):
    """Evaluate a table entry with `nn`'s names, `lib`, `optim` and `x(*shape)` in scope."""
    scope = {**vars(lib.nn), "lib": lib, "optim": lib.optim, **names}
    return eval(source, {"x": lambda *shape, seed=0: noise(lib, *shape, seed=seed), **scope})


def with_known_weights(lib, module):
    """Overwrite the random starting values, which differ between the libraries."""
    with lib.no_grad():
        for seed, param in enumerate(module.parameters(), 100):
            param.copy_(noise(lib, *param.shape, seed=seed) * 0.4)
    return module


def is_tensor(value):
    return isinstance(value, torch.Tensor | rushlight.Tensor)


def convert(lib, value):
    """Copy the tensors of a nested structure into `lib`."""
    if is_tensor(value):
        return lib.tensor(np.array(value.detach().numpy()))
    if type(value) in (list, tuple):
        return type(value)(convert(lib, item) for item in value)
    if isinstance(value, dict):
        return {key: convert(lib, item) for key, item in value.items()}
    return value


def assert_same(ours, theirs, rtol=1e-4, atol=1e-5, where="result"):
    if is_tensor(theirs):
        got, want = ours.detach().numpy(), theirs.detach().numpy()
        np.testing.assert_allclose(got, want, rtol, atol, err_msg=where, strict=True)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_same(ours[key], theirs[key], rtol, atol, f"{where}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), where
        for i, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, rtol, atol, f"{where}[{i}]")
    elif isinstance(theirs, float):
        assert ours == pytest.approx(theirs, rel=rtol, abs=atol), where
    else:
        assert ours == theirs, where


def assert_matches(scenario, **tolerance):
    assert_same(scenario(rushlight), scenario(torch), **tolerance)


def assert_same_error(source, **names):
    with pytest.raises(Exception) as expected:
        evaluate(torch, source, **names)
    assert expected.type not in (NameError, SyntaxError)
    with pytest.raises(expected.type):
        evaluate(rushlight, source, **names)


def floating_tensors(value):
    if is_tensor(value):
        return [value] if value.is_floating_point() else []
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in floating_tensors(item)]
    return []


def exercise(lib, layer, call):
    """Train-mode outputs and gradients of `layer` in `call`, its state after, and its repr."""
    module = with_known_weights(lib, evaluate(lib, layer))
    inputs = []

    def x(*shape):
        inputs.append(noise(lib, *shape, seed=len(inputs)).requires_grad_())
        return inputs[-1]

    def flags(*shape):  # hides every third position, but never a whole row
        return lib.tensor(np.arange(np.prod(shape)).reshape(shape) % 3 == 1)

    output = evaluate(lib, call, m=module, x=x, flags=flags, t=lib.tensor)
    terms = [y * noise(lib, *y.shape, seed=50) for y in floating_tensors(output)]
    sum(term.sum() for term in terms).backward()
    return {
        "repr": repr(module),
        "output": output,
        "input gradients": [tensor.grad for tensor in inputs],
        "gradients": {name: param.grad for name, param in module.named_parameters()},
        "state": module.state_dict(),
    }
