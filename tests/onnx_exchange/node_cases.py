"""ONNX's own cases for single operators, and the means to run them."""

import functools
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import rushlight


def as_array(value):
    """Sequences stay lists, and absent values None."""
    if isinstance(value, list):
        return [as_array(each) for each in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, rushlight.Tensor):
        return value.detach().numpy()
    return value if value is None else np.asarray(value)


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases divide by zero on purpose
        return load_model_tests(kind="node")


def accepted(model):
    try:
        return rushlight.onnx.load(model)
    except NotImplementedError:
        return None


def is_random(case):
    """Bernoulli, its expansion, and dropout that is asked to drop."""
    kinds = {node.op_type for node in case.model.graph.node}
    inputs = case.data_sets[0][0]
    drops = kinds == {"Dropout"} and len(inputs) == 3 and inputs[1] and inputs[2]
    return bool(drops or kinds & {"Bernoulli", "RandomUniformLike"})


def outputs_of(module, inputs):
    results = module(*inputs)
    return list(results) if isinstance(results, tuple) else [results]


def assert_same(found, expected, rtol, atol):
    """The comparison of ONNX's test runner, which cannot take a 0-d tensor in a sequence."""
    if isinstance(expected, list):
        assert isinstance(found, list)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rtol, atol)
        return
    found, expected = as_array(found), as_array(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if found.dtype.name == "bfloat16":
        found, expected = found.astype(np.float32), expected.astype(np.float32)
        rtol = max(rtol, 2**-6)
    np.testing.assert_allclose(found, expected, rtol, atol)


def assert_all_pass(cases, check):
    """`check` returns whether it applied to a case. Returns to how many it did."""
    count, failures = 0, []
    for case in cases:
        try:
            count += bool(check(case))
        except Exception as error:
            failures.append(
                f"{case.name}: {type(error).__name__} {' '.join(str(error).split())[:200]}"
            )
    assert not failures, "\n".join(failures)
    return count
