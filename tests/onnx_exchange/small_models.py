"""Small models in ONNX's text form, and onnxruntime as the judge of what they compute."""

import numpy as np
import onnx
import onnxruntime
from onnx_exchange.node_cases import assert_same, outputs_of

import rushlight


def parsed(text, opset=21, imports="", **initializers):
    header = f'<ir_version: 10, opset_import: ["": {opset}{imports}]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def runtime_outputs(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(given, options)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_like_the_runtime(model, *inputs, module=None):
    found = outputs_of(module or rushlight.onnx.load(model), inputs)
    assert_same(found, runtime_outputs(model, *inputs), 1e-4, 1e-5)


def one_node(kind, inputs, opset=21, outputs=1, **attributes):
    """A model of one node, and its inputs. An input that is None is left out."""
    names = ["" if value is None else f"x{at}" for at, value in enumerate(inputs)]
    results = [f"y{at}" for at in range(outputs)]
    ports = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), None
        )
        for name, x in zip(names, inputs, strict=True)
        if name
    ]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(kind, names, results, **attributes)],
        kind,
        ports,
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)
    return model, *[value for value in inputs if value is not None]
