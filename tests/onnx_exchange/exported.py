"""Runs exported models in onnxruntime."""

import io

import numpy as np
import onnx
import onnxruntime

import rushlight as rl
from rushlight._engine.core.trees import leaves


def session_for(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options)


class Exported:
    """A model that has passed ONNX's full check. Calling it runs it in onnxruntime."""

    def __init__(self, model, *args, **options):
        self.model, stream = model, io.BytesIO()
        rl.onnx.export(model, args, stream, **options)
        self.proto = onnx.load_from_string(stream.getvalue())
        onnx.checker.check_model(self.proto, full_check=True)
        self.kinds = [node.op_type for node in self.proto.graph.node if node.op_type != "Constant"]
        self.session = session_for(stream.getvalue())

    def __call__(self, *args):
        arrays = [each.numpy(force=True) for each in leaves(args) if rl.is_tensor(each)]
        names = [each.name for each in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, arrays, strict=True)))

    def assert_agrees(self, *args, tolerance=1e-5):
        """Against the model itself, relative to the largest element of each result."""
        found = self(*args)
        with rl.no_grad():
            expected = [rl.as_tensor(x) for x in leaves(self.model(*args)) if x is not None]
        for ours, theirs in zip(found, map(rl.Tensor.numpy, map(rl.detach, expected)), strict=True):
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, strict=True)
