"""Writes a model as an ONNX graph.

`recorder` runs the model on tensors without values, and `rules` turn each operation into nodes.
With dynamic axes, `probing` does that at many sizes. `merging` makes one graph of the recordings,
in which each number that differs between them is one of the `formulas`. `program` writes it.
"""

from rushlight.onnx._export.axes import Dim
from rushlight.onnx._export.entry import TrainingMode, export, is_in_onnx_export
from rushlight.onnx._export.nodes import ExportError
from rushlight.onnx._export.program import ONNXProgram
