"""ONNX's node cases: as they are, and varied. `--thorough` runs every one."""

import copy
import functools
import re
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_exchange.node_cases import (
    accepted,
    all_cases,
    as_array,
    assert_all_pass,
    assert_same,
    is_random,
    outputs_of,
)

import rushlight
from rushlight.onnx._import.table import Slot, find

PAGE = (Path(__file__).parents[2] / "docs" / "onnx-import.md").read_text()


@pytest.fixture
def share(pytestconfig):
    """Takes the same few cases on every run, or all of them with `--thorough`."""

    def take(cases, one_in, seed):
        one_in = 1 if pytestconfig.getoption("--thorough") else one_in
        return [x for x in cases if zlib.crc32(f"{seed} {x.name}".encode()) % one_in == 0]

    return take


@functools.cache
def supported():
    return [case for case in all_cases() if accepted(case.model)]


@functools.cache
def determined():
    return [case for case in supported() if not is_random(case)]


def single_nodes():
    return [case for case in determined() if len(case.model.graph.node) == 1]


def inputs_of(case):
    return as_array(list(case.data_sets[0][0]))


def passes(case, module, given=True):
    for inputs, expected in case.data_sets:
        found = outputs_of(module, as_array(list(inputs)) if given else [])
        assert_same(found, list(expected), case.rtol, case.atol)
    return True


def test_the_page_gives_the_true_counts():
    names = rushlight.onnx.supported_operators()
    standard = {each.name for each in onnx.defs.get_all_schemas() if not each.domain}
    text = " ".join(PAGE.split())
    assert len(names) >= 120 and set(names) <= standard
    assert f"{len(names)} of the {len(standard)} operators" in text
    assert f"{len(supported()):,} of the {len(all_cases()):,} cases" in text
    assert f"{len(supported()) - len(determined())} of those are random" in text
    listed = re.search(r"The others are (.*?)\.", text)[1]
    assert set(re.findall(r"`(\w+)`", listed)) == standard - set(names)


def test_cases_pass(share):
    """Some at random, and the first for each operator."""
    firsts = {case.model.graph.node[0].op_type: case for case in reversed(single_nodes())}
    chosen = {case.name: case for case in (*firsts.values(), *share(determined(), 12, "plain"))}
    assert assert_all_pass(chosen.values(), lambda case: passes(case, accepted(case.model))) > 250


def test_random_cases_have_the_right_distribution():
    def check(case):
        module, inputs = accepted(case.model), inputs_of(case)
        draws = [as_array(outputs_of(module, inputs)) for _ in range(200)]
        for found, expected in zip(draws[0], case.data_sets[0][1], strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        values = np.array([each[0] for each in draws])
        is_dropout = len(inputs) == 3
        chances = 1 - inputs[1] if is_dropout else inputs[0]
        if any(node.op_type == "Greater" for node in case.model.graph.node):
            chances = 1 - chances  # ONNX's expansion of Bernoulli compares the wrong way round
        kept = inputs[0] / chances if is_dropout else 1
        np.testing.assert_allclose(values, kept * (values != 0), rtol=1e-6)
        np.testing.assert_allclose((values != 0).mean(0), chances, atol=0.16)  # 4.5 deviations
        assert all((each[1] == (each[0] != 0)).all() for each in draws if len(each) > 1)
        return True

    rushlight.manual_seed(0)
    assert assert_all_pass(filter(is_random, supported()), check) >= 10


def test_cases_pass_compiled(share):
    def check(case):
        return passes(case, rushlight.compile(accepted(case.model)))

    assert assert_all_pass(share(determined(), 40, "compiled"), check) > 20


def test_cases_pass_when_the_inputs_are_constants(share):
    """Such values are worked out on the host, or become parameters."""

    def check(case):
        model, inputs = copy.deepcopy(case.model), inputs_of(case)
        if not all(each.type.HasField("tensor_type") for each in model.graph.input):
            return False
        for each, value in zip(model.graph.input, inputs, strict=True):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, each.name))
        return passes(case, rushlight.onnx.load(model), given=False)

    assert assert_all_pass(share(determined(), 20, "constants"), check) > 50


def retyped(case, of):
    """The case with `of` for float32, if its operator allows that."""
    model, number = copy.deepcopy(case.model), onnx.helper.np_dtype_to_tensor_dtype(np.dtype(of))
    floats = [x.type.tensor_type for x in model.graph.input if x.type.tensor_type.elem_type == 1]
    for each in floats:
        each.elem_type = number
    for each in model.graph.output:
        each.ClearField("type")
    try:
        model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return None, None
    inputs = [
        x.astype(of) if getattr(x, "dtype", None) == np.float32 else x for x in inputs_of(case)
    ]
    return model if floats else None, inputs


@pytest.mark.parametrize("of", [np.float64, np.float16, ml_dtypes.bfloat16, np.int64, np.int8])
def test_other_types_give_the_types_that_onnx_infers(share, of):
    def check(case):
        with np.errstate(all="ignore"):
            model, inputs = retyped(case, of)
        if model is None or (model.graph.node[0].op_type == "Mod" and not inputs[1].all()):
            return False  # an integer remainder by zero is an error
        found = outputs_of(rushlight.onnx.load(model), inputs)
        for value, port in zip(found, model.graph.output, strict=True):
            if number := port.type.tensor_type.elem_type:
                assert as_array(value).dtype == onnx.helper.tensor_dtype_to_np_dtype(number)
        return True

    assert assert_all_pass(share(single_nodes(), 40, np.dtype(of).name), check)


def test_under_autocast_any_input_may_have_been_lowered(share):
    def check(case):
        module, inputs = accepted(case.model), inputs_of(case)
        places = [at for at, x in enumerate(inputs) if getattr(x, "dtype", None) == np.float32]
        if case.model.graph.node[0].op_type == "BitCast":
            return False
        for at in places:
            lowered = [*inputs[:at], inputs[at].astype(ml_dtypes.bfloat16), *inputs[at + 1 :]]
            with rushlight.autocast("cpu"):
                found = outputs_of(module, lowered)
            assert len(found) == len(case.model.graph.output)
        return places

    assert assert_all_pass(share(single_nodes(), 60, "autocast"), check)


def test_gradients_match_finite_differences(share):
    """Along one random direction, in float64."""

    def check(case):
        model, inputs = retyped(case, np.float64)
        if model is None or not all(
            isinstance(x, np.ndarray) and np.isfinite(x).all() for x in inputs
        ):
            return False
        node, draw = model.graph.node[0], np.random.default_rng(0)
        operator = find(node.op_type, max(each.version for each in model.opset_import))
        slots = {name: operator.slot(at) for at, name in enumerate(node.input) if operator}
        varied = [
            x.dtype == np.float64
            and slots.get(port.name) in (Slot.TENSOR, Slot.WEIGHT, Slot.OPERAND)
            for x, port in zip(inputs, model.graph.input, strict=True)
        ]
        # The noise moves the point off ties and kinks.
        point = [
            x + 1e-3 * draw.random(x.shape) if v else x for x, v in zip(inputs, varied, strict=True)
        ]
        way = [draw.standard_normal(x.shape) for x in inputs]
        module = rushlight.onnx.load(model)

        def score(step):
            values = [rushlight.tensor(x) for x in point]
            values = [
                x + step * rushlight.tensor(d) if v else x
                for x, d, v in zip(values, way, varied, strict=True)
            ]
            results = [x for x in outputs_of(module, values)[:1] if isinstance(x, rushlight.Tensor)]
            return sum(
                (x * rushlight.arange(x.numel()).double().cos().view(x.shape)).sum()
                for x in results
            )

        step = rushlight.zeros((), dtype=rushlight.float64, requires_grad=True)
        total = score(step)
        slope = float(score(1e-7) - score(-1e-7)) / 2e-7
        if not np.isfinite(slope) or not any(varied):
            return False
        found = (
            float(rushlight.autograd.grad(total, step)[0])
            if getattr(total, "requires_grad", 0)
            else 0
        )
        assert found == pytest.approx(slope, rel=1e-4, abs=1e-6 * (1 + abs(float(total))))
        return True

    assert assert_all_pass(share(single_nodes(), 30, "gradients"), check) > 10
